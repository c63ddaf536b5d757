"""What a device on an engine costs, beside ipyparallel's own calls to the same engine on loopback.

Run: python benchmarks/cluster.py [device on the engine, by default its first that runs OpenCL]
"""

import statistics
import sys
import time

import ipyparallel
import numpy as np

import hpc_magic as hpc

SOURCES = {
    "opencl": "__kernel void scale(float a, __global float* x) { x[get_global_id(0)] *= a; }",
    "cuda": "__global__ void scale(float a, float* x) { x[threadIdx.x] *= a; }",
}


def medians(rounds, *functions):
    """Seconds a call. The functions take turns, so that noise hits all alike."""
    samples = [[] for _ in functions]
    for _ in range(rounds):
        for function, times in zip(functions, samples, strict=True):
            started = time.perf_counter()
            function()
            times.append(time.perf_counter() - started)
    return [statistics.median(times) for times in samples]


def show(what, ours, theirs, peer):
    print(f"{what:<18} {ours * 1e3:8.2f} ms, {peer} {theirs * 1e3:8.2f} ms: {ours / theirs:.2f}x  target <= 1.5")


def main():
    with ipyparallel.Cluster(n=1, log_level=40) as client:
        added, view = hpc.connect(client), client[0]
        first = next(each for each in added if each.framework == "opencl")
        device = hpc.device(f"e0/{sys.argv[1]}") if sys.argv[1:] else first
        print(f"{device.id}: {device.name}")
        scale = hpc.compile(SOURCES[device.framework], device.framework, device=device).scale.over(64, block=64)
        x = hpc.zeros(64, "f4", device=device)
        times = medians(300, lambda: scale(1.0, x).wait(), lambda: view.apply_sync(int))
        show("launch and wait", *times, "apply_sync")

        data = np.ones(256 << 20, np.uint8)

        def upload():
            buffer = hpc.array(data, device=device)
            device.synchronize()
            buffer.free()

        show("upload of 256 MiB", *medians(5, upload, lambda: view.push({"data": data}, block=True)), "push")


if __name__ == "__main__":
    main()
