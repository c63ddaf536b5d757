"""Time from source to PTX with clang, uncached, beside NVRTC on the same CUDA kernel. The target is 0.2 s."""

import statistics
import time
import uuid

from hpc_magic.compilers import clang, nvrtc
from hpc_magic.source import make_source

TARGET = 0.2
OPENCL = "kernel void k(float a, global const float* x, global float* y) { int i = get_global_id(0); y[i] += %s; }"
CUDA = "__global__ void k(float a, const float* x, float* y) { int i = threadIdx.x; y[i] += %s; }"
CASES = [
    ("OpenCL saxpy", clang.compile_source, "opencl", OPENCL % "a * x[i]", ()),
    ("OpenCL with exp and sin", clang.compile_source, "opencl", OPENCL % "exp(a) * sin(x[i])", ()),
    ("OpenCL saxpy, -G", clang.compile_source, "opencl", OPENCL % "a * x[i]", ("-G",)),
    ("OpenCL signatures only", clang.signatures, "opencl", OPENCL % "a * x[i]", ()),
    ("CUDA saxpy, clang", clang.compile_source, "cuda", CUDA % "a * x[i]", ()),
    *([("CUDA saxpy, NVRTC", nvrtc.compile_source, "cuda", CUDA % "a * x[i]", ())] if nvrtc.available() else []),
]


def seconds(compile_source, language, text, options):
    source = make_source(f"{text} // {uuid.uuid4()}", language, options=options)
    start = time.perf_counter()
    compile_source(source)
    return time.perf_counter() - start


if __name__ == "__main__":
    for name, *case in CASES:
        median = statistics.median(seconds(*case) for _ in range(7))
        print(f"{name:26} {median * 1000:5.0f} ms   {median / TARGET:.2f} of the target")
