"""WGSL launches and transfers beside plain wgpu calls, and Buffer.apply beside NumPy, on the current WGSL device."""

import statistics
import time

import numpy as np
import wgpu

import hpc_magic as hpc

SOURCE = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(64) fn more(@builtin(global_invocation_id) id: vec3u) { x[id.x] += 1; }
"""
LAUNCHES = 300
DATA = np.linspace(0, 1, 1 << 24, dtype="f4")


def median_seconds(function, repeats=5):
    function()
    samples = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def formula(x):
    return np.sqrt(x) * 2 + 1


def plain_wgpu(device):
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
    small, large = (device.create_buffer(size=size, usage=usage) for size in (256, DATA.nbytes))
    module = device.create_shader_module(code=SOURCE)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": 0, "resource": small}]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def launches():
        for _ in range(LAUNCHES):
            encoder = device.create_command_encoder()
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, group)
            compute.dispatch_workgroups(1)
            compute.end()
            device.queue.submit([encoder.finish()])
        device.queue.read_buffer(small)

    def upload():
        device.queue.write_buffer(large, 0, DATA)
        device.queue.read_buffer(small)

    return {
        "launch": median_seconds(launches) / LAUNCHES,
        "upload 64 MiB": median_seconds(upload),
        "download 64 MiB": median_seconds(lambda: device.queue.read_buffer(large)),
        "apply, 16M (peer: NumPy)": median_seconds(lambda: formula(DATA)),
    }


def ours(device):
    launch = hpc.compile(SOURCE, "wgsl").more[1]
    small, large = hpc.zeros(64, "f4", device), hpc.array(DATA, device=device)

    def launches():
        for _ in range(LAUNCHES):
            launch(small)
        small.read()

    return {
        "launch": median_seconds(launches) / LAUNCHES,
        "upload 64 MiB": median_seconds(lambda: large.write(DATA)),
        "download 64 MiB": median_seconds(large.read),
        "apply, 16M (peer: NumPy)": median_seconds(lambda: large.apply(formula)[0]),
    }


def main():
    device = hpc.current("wgsl")
    isolated = ours(hpc.device(device, isolate=True))
    in_process = ours(hpc.device(device, isolate=False))
    print(f"{device.name}\n{'ms':<26}{'peer':>9}{'in-process':>20}{'isolated':>20}")
    for name, peer in plain_wgpu(device.handle).items():
        cells = "".join(f"{times[name] * 1e3:>11.3f} ({times[name] / peer:5.2f}x)" for times in (in_process, isolated))
        print(f"{name:<26}{peer * 1e3:>9.3f}{cells}")


if __name__ == "__main__":
    main()
