"""bench beside Nsight Compute, measure beside the driver's copy, and tune beside Kernel Tuner.

    python benchmarks/tuning.py [bench] [measure] [tune]

It needs an NVIDIA GPU; `bench` also needs `ncu` on the PATH, and `tune` needs `pip install kernel_tuner`.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import hpc_magic as hpc

SMALL_KERNELS = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
extern "C" __global__ void iterate(float* out, int steps) {
    float x = threadIdx.x;
    for (int i = 0; i < steps; i++) x = x * x * 0.25f + 0.5f;
    out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}
extern "C" __global__ void product(const float* A, const float* B, float* C, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += A[row * n + k] * B[k * n + column];
    C[row * n + column] = sum;
}
"""

MATMUL = """
extern "C" __global__ void matmul(float* C, const float* A, const float* B, int n) {
    __shared__ float a[BY * TY][DEPTH], b[DEPTH][BX * TX];
    int top = blockIdx.y * BY * TY, left = blockIdx.x * BX * TX, thread = threadIdx.y * BX + threadIdx.x;
    float sums[TY][TX] = {};
    for (int start = 0; start < n; start += DEPTH) {
        for (int i = thread; i < BY * TY * DEPTH; i += BX * BY)
            a[i / DEPTH][i % DEPTH] = A[(top + i / DEPTH) * n + start + i % DEPTH];
        for (int i = thread; i < DEPTH * BX * TX; i += BX * BY)
            b[i / (BX * TX)][i % (BX * TX)] = B[(start + i / (BX * TX)) * n + left + i % (BX * TX)];
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < DEPTH; k++)
            #pragma unroll
            for (int y = 0; y < TY; y++)
                #pragma unroll
                for (int x = 0; x < TX; x++) sums[y][x] += a[threadIdx.y + y * BY][k] * b[k][threadIdx.x + x * BX];
        __syncthreads();
    }
    for (int y = 0; y < TY; y++)
        for (int x = 0; x < TX; x++) C[(top + threadIdx.y + y * BY) * n + left + threadIdx.x + x * BX] = sums[y][x];
}
"""
CHOICES = {"BX": [16, 32], "BY": [8, 16], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8], "DEPTH": [8, 16]}
SIDE = 2048
PROFILED_RUNS = 7


def report(what, ratio, target, met):
    print(f"{what}: {ratio:.3f} (target {target}: {'met' if met else 'MISSED'})", flush=True)


def cases():
    module = hpc.compile(SMALL_KERNELS, "cuda", device="cuda:0")
    for steps in (700, 1500, 8000):
        yield f"iterate {steps}", module.iterate[1024, 256], (hpc.zeros(1 << 18, "f4", "cuda:0"), steps)
    for n in (5 << 20, 1 << 24, 1 << 27):
        x, y = (hpc.full(n, 1, "f4", "cuda:0") for _ in range(2))
        yield f"saxpy {n >> 20}M", module.saxpy[n // 256, 256], (2.0, x, y, n)
    for n in (384, 512, 1024):
        matrices = [hpc.full((n, n), 1, "f4", "cuda:0") for _ in range(3)]
        yield f"product {n}", module.product.over((n, n), block=(16, 16)), (*matrices, n)


def profiled():
    """What Nsight Compute watches: plain launches, with none of bench's machinery."""
    for _, launch, args in cases():
        for _ in range(PROFILED_RUNS):
            launch(*args).wait()


def nsight_times(cache_control):
    command = ["ncu", "--csv", "--print-units", "base", "--metrics", "gpu__time_duration.sum"]
    command += ["--clock-control", "none", "--cache-control", cache_control, "-k", "regex:saxpy|iterate|product"]
    output = subprocess.run([*command, sys.executable, __file__, "profiled"], capture_output=True, text=True).stdout
    rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    times = [float(row["Metric Value"].replace(",", "")) * 1e-9 for row in rows]
    if not times:
        sys.exit(f"ncu reported nothing:\n{output}")
    return [statistics.median(times[start : start + PROFILED_RUNS]) for start in range(0, len(times), PROFILED_RUNS)]


def bench():
    for cold in (False, True):
        for (name, launch, args), theirs in zip(cases(), nsight_times("all" if cold else "none"), strict=True):
            ours = launch.timing(bytes=0, flops=0, cold=cold).bench(*args).median
            what = f"{name}, {'cold' if cold else 'warm'}: bench {ours * 1e6:.1f} µs / ncu {theirs * 1e6:.1f} µs"
            if theirs < 20e-6:
                print(f"{what}: {ours / theirs:.3f} (under 20 µs: no target)")
            else:
                report(what, ours / theirs, "0.95 to 1.05", abs(ours / theirs - 1) <= 0.05)


def measure():
    device = hpc.device("cuda:0")
    started = time.perf_counter()
    measured = device.measure()
    print(f"{measured!r}\nin {time.perf_counter() - started:.2f} s")
    source, target = (hpc.full(1 << 30, 1, "f4", device) for _ in range(2))
    queue = device.queue(timed=True)
    copies = [target.write(source, queue=queue, blocking=False) for _ in range(10)]
    theirs = 2 * source.nbytes / min(event.elapsed for event in copies)
    ratio = measured.bandwidth / theirs
    report(f"bandwidth / the driver's fastest 4 GiB copy ({theirs / 1e9:.0f} GB/s)", ratio, "≥ 0.9", ratio >= 0.9)


def matmul_launch(kernel, p):
    return kernel.over((SIDE // p["TX"], SIDE // p["TY"]), block=(p["BX"], p["BY"]))


def kernel_tuner_best(args, answer):
    import kernel_tuner

    results, _ = kernel_tuner.tune_kernel(
        "matmul", MATMUL, (SIDE, SIDE), args, CHOICES, lang="nvcuda", quiet=True, block_size_names=["BX", "BY"],
        grid_div_x=["BX", "TX"], grid_div_y=["BY", "TY"], answer=[answer, None, None, None], atol=1e-2,
    )  # fmt: skip
    timed = [result for result in results if isinstance(result.get("time"), float)]
    best = min(timed, key=lambda result: result["time"])
    return {name: best[name] for name in CHOICES}, len(timed)


def tune():
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    args, answer = [np.zeros_like(a), a, b, np.int32(SIDE)], a @ b
    first = {name: values[0] for name, values in CHOICES.items()}
    matmul = hpc.compile(MATMUL, "cuda", device="cuda:0", defines=first).matmul
    started = time.perf_counter()
    tuning = hpc.tune(matmul, CHOICES, launch=matmul_launch, args=args, expect={"C": answer})
    ours = time.perf_counter() - started
    print(tuning, flush=True)
    started = time.perf_counter()
    their_best, count = kernel_tuner_best(args, answer)
    theirs = time.perf_counter() - started
    what = f"tune {ours:.1f} s for {len(tuning.trials)} / Kernel Tuner {theirs:.1f} s for {count}"
    report(what, ours / theirs, "≤ 0.5", ours / theirs <= 0.5)
    ours, theirs = (
        matmul_launch(matmul.define(**p), p).timing(bytes=0, flops=0).bench(*args).median
        for p in (tuning.best, their_best)
    )
    report(f"our best {tuning.best} / its best {their_best}", ours / theirs, "≤ 1.03", ours / theirs <= 1.03)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # Both tuners start with empty caches.
        os.environ.update(HPC_MAGIC_CACHE=f"{folder}/ours", CUDA_CACHE_PATH=f"{folder}/driver")
        if not hpc.devices("cuda", "gpu"):
            sys.exit("Skipped: this benchmark needs an NVIDIA GPU.")
        parts = {"bench": bench, "measure": measure, "tune": tune, "profiled": profiled}
        for part in sys.argv[1:] or ["bench", "measure", "tune"]:
            parts[part]()
