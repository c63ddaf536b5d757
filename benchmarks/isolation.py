"""What a worker process costs on each CPU OpenCL device, beside plain pyopencl in this process.

Run: python benchmarks/isolation.py
"""

import contextlib
import signal
import statistics
import subprocess
import sys
import threading
import time

import numpy as np

import hpc_magic as hpc

SOURCE = """
__kernel void scale(float a, __global float* x, int n) {
    int i = get_global_id(0);
    if (i < n) x[i] *= a;
}
__kernel void triad(__global float* a, __global const float* b, __global const float* c) {
    size_t i = get_global_id(0);
    a[i] = b[i] + 3 * c[i];
}
__kernel void poke(__global float* x, long i) { x[i] = 1; }
__kernel void spin(volatile __global const int* flag) { while (flag[0] == 0) {} }
"""
STREAMED = 1 << 25
ROUNDS = 15


def medians(calls, *functions):
    """Seconds a call. The functions take turns, so that noise hits all alike."""
    samples = [[] for _ in functions]
    for _ in range(ROUNDS):
        for function, times in zip(functions, samples, strict=True):
            for _ in range(calls):
                started = time.perf_counter()
                function()
                times.append(time.perf_counter() - started)
    return [statistics.median(times) for times in samples]


def show(what, ours, theirs, unit, target=""):
    print(f"  {what:<34} {ours:8.2f} against {theirs:8.2f} {unit:<4} {ours / theirs:5.2f}x  {target}")


def compare_with_pyopencl(device):
    import pyopencl as cl

    platform = next(each for each in cl.get_platforms() if each.name == device.info["platform"])
    context = cl.Context(platform.get_devices(cl.device_type.CPU)[:1])
    queue = cl.CommandQueue(context)
    program = cl.Program(context, SOURCE).build()
    module = hpc.compile(SOURCE, "opencl", device=device)

    def both(count):
        data, flags = np.ones(count, "f4"), cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return hpc.array(data, device=device), cl.Buffer(context, flags, hostbuf=data)

    x, plain_x = both(64)
    scale, plain_scale, one, count = module.scale.over(64), program.scale, np.float32(1), np.int32(64)
    ours, theirs = medians(
        200, lambda: scale(1.0, x, 64).wait(), lambda: plain_scale(queue, (64,), None, one, plain_x, count).wait()
    )
    show("launch and wait", ours * 1e6, theirs * 1e6, "us", "target <= 3")

    arrays, plain_arrays = zip(*(both(STREAMED) for _ in range(3)), strict=True)
    triad, plain_triad = module.triad.over(STREAMED), program.triad
    ours, theirs = medians(
        2, lambda: triad(*arrays).wait(), lambda: plain_triad(queue, (STREAMED,), None, *plain_arrays).wait()
    )
    show("streaming kernel", 12e-9 * STREAMED / ours, 12e-9 * STREAMED / theirs, "GB/s", "target >= 0.8")

    host = np.ones(STREAMED, "f4")
    ours, theirs = medians(1, lambda: arrays[0].write(host), lambda: cl.enqueue_copy(queue, plain_arrays[0], host))
    show("upload", 4e-9 * STREAMED / ours, 4e-9 * STREAMED / theirs, "GB/s", "target >= 0.8")
    ours, theirs = medians(1, lambda: arrays[0].read(host), lambda: cl.enqueue_copy(queue, host, plain_arrays[0]))
    show("download", 4e-9 * STREAMED / ours, 4e-9 * STREAMED / theirs, "GB/s", "target >= 0.8")


def start_and_recover(id):
    """Print the time to a first result, and the time from a crashing launch to the next result."""
    device = hpc.device(id)
    started = time.perf_counter()
    poke = hpc.compile(SOURCE, "opencl", device=device).poke.over(1)
    x = hpc.zeros(64, "f4", device=device)
    poke(x, 0).wait()
    crashed = time.perf_counter()
    with contextlib.suppress(hpc.KernelFault):
        poke(None, 0).wait()
        raise SystemExit("A write through a null pointer did not fault.")
    poke(x, 0).wait()
    print(crashed - started, time.perf_counter() - crashed)


def seconds_to_interrupt(device):
    """From the signal to the end of the wait for an endless kernel."""
    sent = []

    def interrupt():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    hpc.compile(SOURCE, "opencl", device=device).spin.over(1)(hpc.zeros(1, "i4"))
    threading.Timer(1, interrupt).start()
    with contextlib.suppress(KeyboardInterrupt):
        device.synchronize()
    return time.perf_counter() - sent[0]


def main():
    for device in hpc.devices("opencl", "cpu"):
        print(f"{device.id}: {device.name}")
        compare_with_pyopencl(device)
        runs = [subprocess.check_output([sys.executable, __file__, device.id], text=True).split() for _ in range(5)]
        first, recovery = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
        show("crash and recovery / first start", recovery, first, "s", "target <= 1.5")
        slowest = max(seconds_to_interrupt(device) for _ in range(3))
        print(f"  {'interrupt, slowest of 3':<34} {slowest:8.2f} s  target <= 1")


if __name__ == "__main__":
    start_and_recover(sys.argv[1]) if sys.argv[1:] else main()
