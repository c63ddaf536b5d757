"""Ten everyday kernels, written once for CUDA and OpenCL C, with their launches."""

from dataclasses import dataclass

import numpy as np

DIALECTS = {
    "cuda": """
#define KERNEL __global__ void
#define GLOBAL
#define SHARED __shared__
#define SYNC __syncthreads()
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)
#define TX threadIdx.x
#define TY threadIdx.y
#define BLOCK blockIdx.x
#define THREADS (gridDim.x * blockDim.x)
#define ATOMIC_ADD atomicAdd
#define RSQRT rsqrtf
""",
    "opencl": """
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define X get_global_id(0)
#define Y get_global_id(1)
#define TX get_local_id(0)
#define TY get_local_id(1)
#define BLOCK get_group_id(0)
#define THREADS get_global_size(0)
#define ATOMIC_ADD atomic_add
#define RSQRT rsqrt
""",
}

SOURCES = {
    "saxpy": """
KERNEL saxpy(GLOBAL float* y, GLOBAL const float* x, float a, int n) {
    int i = X;
    if (i < n) y[i] = a * x[i] + y[i];
}""",
    "matmul": """
KERNEL matmul(GLOBAL float* c, GLOBAL const float* a, GLOBAL const float* b, int n) {
    int column = X, row = Y;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}""",
    "tiled": """
KERNEL tiled(GLOBAL float* c, GLOBAL const float* a, GLOBAL const float* b, int n) {
    SHARED float left[16][16], right[16][16];
    int column = X, row = Y, x = TX, y = TY;
    float sum = 0;
    for (int t = 0; t < n; t += 16) {
        left[y][x] = a[row * n + t + x];
        right[y][x] = b[(t + y) * n + column];
        SYNC;
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        SYNC;
    }
    c[row * n + column] = sum;
}""",
    "transpose": """
KERNEL transpose(GLOBAL float* out, GLOBAL const float* in, int n) {
    SHARED float tile[16][17];
    int column = X, row = Y, x = TX, y = TY;
    tile[y][x] = in[row * n + column];
    SYNC;
    out[(column - x + y) * n + row - y + x] = tile[x][y];
}""",
    "stencil": """
KERNEL stencil(GLOBAL float* out, GLOBAL const float* in, int n) {
    int x = X, y = Y, i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}""",
    "reduction": """
KERNEL reduction(GLOBAL float* out, GLOBAL const float* in, int n) {
    SHARED float sums[256];
    int i = X, t = TX;
    sums[t] = i < n ? in[i] : 0;
    SYNC;
    for (int step = 128; step > 0; step >>= 1) {
        if (t < step) sums[t] += sums[t + step];
        SYNC;
    }
    if (t == 0) out[BLOCK] = sums[0];
}""",
    "scan": """
KERNEL scan(GLOBAL float* out, GLOBAL const float* in, int n) {
    SHARED float sums[256];
    int i = X, t = TX;
    sums[t] = i < n ? in[i] : 0;
    SYNC;
    for (int step = 1; step < 256; step *= 2) {
        float earlier = t >= step ? sums[t - step] : 0;
        SYNC;
        sums[t] += earlier;
        SYNC;
    }
    if (i < n) out[i] = sums[t];
}""",
    "histogram": """
KERNEL histogram(GLOBAL int* counts, GLOBAL const int* values, int n) {
    SHARED int bins[256];
    bins[TX] = 0;
    SYNC;
    for (int i = X; i < n; i += THREADS) ATOMIC_ADD(&bins[values[i] & 255], 1);
    SYNC;
    ATOMIC_ADD(&counts[TX], bins[TX]);
}""",
    "nbody": """
KERNEL nbody(GLOBAL float4* pull, GLOBAL const float4* bodies, int n) {
    int i = X;
    float4 own = bodies[i], sum = own;
    sum.x = sum.y = sum.z = sum.w = 0;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float x = other.x - own.x, y = other.y - own.y, z = other.z - own.z;
        float inverse = RSQRT(x * x + y * y + z * z + 0.01f), scale = other.w * inverse * inverse * inverse;
        sum.x += x * scale, sum.y += y * scale, sum.z += z * scale;
    }
    pull[i] = sum;
}""",
    "mandelbrot": """
KERNEL mandelbrot(GLOBAL int* steps, int n) {
    int column = X, row = Y, count = 0;
    float cx = 3.0f * column / n - 2, cy = 3.0f * row / n - 1.5f, x = 0, y = 0;
    while (count < 256 && x * x + y * y < 4) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy, x = next, count++;
    }
    steps[row * n + column] = count;
}""",
}
SIZES = {"matmul": 512, "tiled": 512, "transpose": 2048, "stencil": 2048, "nbody": 4096, "mandelbrot": 1024}


@dataclass
class Case:
    """The first argument is the output. `work` grows as the time should."""

    size: tuple
    block: tuple
    arguments: list
    work: int


def case(name, n=None):
    n = n or SIZES.get(name, 1 << 22)
    random = np.random.default_rng(0)

    def values(*shape):
        return random.random(shape, "f4")

    if name == "saxpy":
        return Case((n,), (256,), [values(n), values(n), 2.0, n], n)
    if name in ("matmul", "tiled"):
        return Case((n, n), (16, 16), [values(n, n), values(n, n), values(n, n), n], n**3)
    if name in ("transpose", "stencil"):
        return Case((n, n), (16, 16), [values(n, n), values(n, n), n], n**2)
    if name in ("reduction", "scan"):
        return Case((n,), (256,), [values(n if name == "scan" else n // 256), values(n), n], n)
    if name == "histogram":
        return Case((max(n // 64, 256),), (256,), [np.zeros(256, "i4"), random.integers(0, 256, n, "i4"), n], n)
    if name == "nbody":
        return Case((n,), (min(n, 256),), [values(n, 4), values(n, 4), n], n**2)
    return Case((n, n), (16, 16), [np.zeros((n, n), "i4"), n], n**2)


def agree(first, second):
    """Fused multiply-adds move a few of the Mandelbrot set's edge points."""
    return np.isclose(first, second, rtol=1e-3, atol=1e-2).mean() > 0.99
