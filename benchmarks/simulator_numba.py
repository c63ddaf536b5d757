"""The kernels of simulator_kernels.py for Numba's CUDA simulator, which NUMBA_ENABLE_CUDASIM must select first."""

import math

from numba import cuda, float32, int32

SIZES = {"matmul": 32, "tiled": 32, "transpose": 32, "stencil": 32, "nbody": 128, "mandelbrot": 32, "histogram": 16384}
"""It starts a Python thread for each GPU thread, so it gets small inputs. The other kernels get 1024 elements."""


@cuda.jit
def saxpy(y, x, a, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


@cuda.jit
def matmul(c, a, b, n):
    column, row = cuda.grid(2)
    if row < n and column < n:
        total = 0.0
        for k in range(n):
            total += a[row, k] * b[k, column]
        c[row, column] = total


@cuda.jit
def tiled(c, a, b, n):
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    column, row = cuda.grid(2)
    x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, 0.0
    for t in range(0, n, 16):
        left[y, x], right[y, x] = a[row, t + x], b[t + y, column]
        cuda.syncthreads()
        for k in range(16):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def transpose(out, source, n):
    tile = cuda.shared.array((16, 17), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    tile[y, x] = source[row, column]
    cuda.syncthreads()
    out[column - x + y, row - y + x] = tile[x, y]


@cuda.jit
def stencil(out, a, n):
    x, y = cuda.grid(2)
    if 0 < x < n - 1 and 0 < y < n - 1:
        out[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y - 1, x] + a[y + 1, x])


@cuda.jit
def reduction(out, source, n):
    sums = cuda.shared.array(256, float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    sums[t] = source[i] if i < n else 0
    cuda.syncthreads()
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        if t < step:
            sums[t] += sums[t + step]
        cuda.syncthreads()
    if t == 0:
        out[cuda.blockIdx.x] = sums[0]


@cuda.jit
def scan(out, source, n):
    sums = cuda.shared.array(256, float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    sums[t] = source[i] if i < n else 0
    cuda.syncthreads()
    for step in (1, 2, 4, 8, 16, 32, 64, 128):
        earlier = sums[t - step] if t >= step else 0
        cuda.syncthreads()
        sums[t] += earlier
        cuda.syncthreads()
    if i < n:
        out[i] = sums[t]


@cuda.jit
def histogram(counts, values, n):
    bins = cuda.shared.array(256, int32)
    t = cuda.threadIdx.x
    bins[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), n, cuda.gridsize(1)):
        cuda.atomic.add(bins, values[i] & 255, 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, t, bins[t])


@cuda.jit
def nbody(pull, bodies, n):
    i, sum_x, sum_y, sum_z = cuda.grid(1), 0.0, 0.0, 0.0
    own_x, own_y, own_z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
    for j in range(n):
        x, y, z = bodies[j, 0] - own_x, bodies[j, 1] - own_y, bodies[j, 2] - own_z
        scale = bodies[j, 3] / math.sqrt(x * x + y * y + z * z + 0.01) ** 3
        sum_x, sum_y, sum_z = sum_x + x * scale, sum_y + y * scale, sum_z + z * scale
    pull[i, 0], pull[i, 1], pull[i, 2], pull[i, 3] = sum_x, sum_y, sum_z, 0


@cuda.jit
def mandelbrot(steps, n):
    column, row = cuda.grid(2)
    cx, cy, x, y, count = 3 * column / n - 2, 3 * row / n - 1.5, 0.0, 0.0, 0
    while count < 256 and x * x + y * y < 4:
        x, y, count = x * x - y * y + cx, 2 * x * y + cy, count + 1
    steps[row, column] = count
