"""Real CUDA C++: calls, memory spaces, the math library and printf."""

import math

import numpy as np
import pytest

import hpc_magic as hpc


def test_recursion_keeps_each_call_s_local_array(build, options):
    kernel = build(
        """
        __device__ int odd(int n, int* outer);
        __device__ int even(int n, int* outer) {
            int own[3] = {n, 2 * n, 3 * n};
            return n ? odd(n - 1, own) + own[n % 3] + outer[1] : 0;
        }
        __device__ int odd(int n, int* outer) { return n ? even(n - 1, outer) * 2 + (outer[n % 3]++ > 4) : 1; }
        __global__ void k(int* out) { int start[3] = {1, 2, 3}; out[threadIdx.x] = even(threadIdx.x, start); }
        """,
        options,
    ).k

    def even(n, outer):
        own = [n, 2 * n, 3 * n]
        return odd(n - 1, own) + own[n % 3] + outer[1] if n else 0

    def odd(n, outer):
        if not n:
            return 1
        result = even(n - 1, outer) * 2 + (outer[n % 3] > 4)
        outer[n % 3] += 1
        return result

    out = np.zeros(40, "i4")
    kernel[1, 40](out)
    assert out.tolist() == [even(n, [1, 2, 3]) for n in range(40)]


def test_function_pointers_virtual_calls_and_structs_by_value(build, options):
    kernel = build(
        """
        struct Odd { char tag; double weight; short parts[3]; };
        __device__ __noinline__ Odd turn(Odd o, int i) { o.parts[i % 3] += o.tag; o.weight *= 2; return o; }
        __device__ int twice(int x) { return 2 * x; }
        __device__ int square(int x) { return x * x; }
        __device__ int (*table[2])(int) = {twice, square};
        struct Shape { __device__ virtual int sides() { return 3; } };
        struct Square : Shape { __device__ int sides() override { return 4; } };
        struct Table { int values[8]; };
        __global__ void k(int* out, Table given) {
            int i = threadIdx.x;
            Odd o = turn(Odd{char(i), 1.5, {10, 20, 30}}, i);
            Shape* shape = i % 3 ? new Shape : new Square;
            out[i] = table[i & 1](i) + o.parts[i % 3] + o.weight + 1000 * shape->sides() + given.values[i % 8];
            delete shape;
        }
        """,
        options,
    ).k
    out, i = np.zeros(48, "i4"), np.arange(48)
    kernel[1, 48](out, np.arange(8, dtype="i4").view([("values", "i4", 8)])[0])
    assert np.array_equal(
        out, np.where(i & 1, i * i, 2 * i) + 10 * (i % 3 + 1) + i + 3 + np.where(i % 3, 3000, 4000) + i % 8
    )


def test_one_pointer_reaches_every_space(build, options):
    module = build(
        """
        __constant__ int fixed[2] = {7, 8};
        __device__ int variable[2] = {50, 60};
        __device__ int* indirect = variable + 1;
        __global__ void k(int* out, const int* given) {
            __shared__ int own[32];
            extern __shared__ int sized[];
            int t = threadIdx.x, mine[2] = {t, -t};
            own[t] = 100 + t, sized[t] = 200 + t;
            __syncthreads();
            const int* choices[] = {fixed + 1, indirect, own + 3, sized + 4, mine + (t & 1), given + 2};
            const int* p = choices[t % 6];
            out[t] = *p + 1000 * __isShared(p) + 2000 * __isLocal(p);
        }
        """,
        options,
    )
    out = np.zeros(32, "i4")
    module.k[1, 32, 128](out, np.array([1, 2, 3], "i4"))
    assert out.tolist() == [[8, 60, 1103, 1204, 2000 + t, 3][t % 6] for t in range(32)]


@pytest.mark.parametrize(
    ("name", "dtype", "lanes"),
    [("char", "i1", 1), ("uchar4", "u1", 4), ("short2", "i2", 2), ("float3", "f4", 3), ("double2", "f8", 2)],
)
def test_every_access_pattern_for_every_width(build, name, dtype, lanes):
    kernel = build(
        f"""
        __global__ void k({name}* out, const {name}* in, int n, int stride) {{
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            {name} own[3] = {{in[0], in[1], in[2]}};
            if (i >= n) return;
            own[stride] = in[i];
            out[i] = in[n - 1 - i];
            out[2 * n - 1 - i] = in[3 * i];
            out[2 * n + 2 * i] = in[9 * i + 1];
            out[2 * n + 2 * i + 1] = in[i * stride];
            if (i % 3) out[4 * n + i] = own[i % 3];
            if (i == 40) out[4 * n] = in[i];
        }}"""
    ).k
    n, i = 77, np.arange(77)
    data = np.arange(9 * n * lanes).astype(dtype).reshape(-1, lanes)
    out, wanted = np.zeros((2, 5 * n, lanes), dtype)
    kernel[2, 64](out, data, n, 2)
    wanted[i], wanted[2 * n - 1 - i] = data[n - 1 - i], data[3 * i]
    wanted[2 * n + 2 * i], wanted[2 * n + 2 * i + 1] = data[9 * i + 1], data[2 * i]
    wanted[4 * n + i[1::3]], wanted[4 * n + i[2::3]], wanted[4 * n] = data[1], data[i[2::3]], data[40]
    assert np.array_equal(out, wanted)


def test_an_index_that_wraps_between_lanes(build):
    kernel = build(
        """
        __global__ void k(int* x, long long* wide, unsigned start) {
            unsigned i = threadIdx.x - start;
            if (i < 31) x[i] += threadIdx.x;
            wide[threadIdx.x] = (long long)i * 3 + (long long)(int)(i + 0x7FFFFFF0);
        }"""
    ).k
    x, wide, i = np.ones(31, "i4"), np.zeros(32, "i8"), np.arange(32, dtype="u4") - np.uint32(1)
    kernel[1, 32](x, wide, 1)
    assert x.tolist() == list(range(2, 33))
    assert np.array_equal(wide, i.astype("i8") * 3 + (i + np.uint32(0x7FFFFFF0)).view("i4"))


@pytest.mark.parametrize("block", [(1, 1, 1), (3, 5, 2), (8, 3, 1), (12, 2, 2), (20, 3, 1), (33, 2, 1), (64, 1, 2)])
def test_every_thread_runs_once_and_knows_its_place(build, block):
    kernel = build(
        """
        __global__ void k(int* out) {
            int b = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
            out[((b * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] += 1 + b;
        }"""
    ).k
    out = np.zeros((24, math.prod(block)), "i4")
    kernel[(4, 3, 2), block](out)
    assert np.array_equal(out, np.broadcast_to(np.arange(1, 25)[:, None], out.shape))


def test_jumps_into_a_loop_and_a_switch(build, options):
    kernel = build(
        """
        __global__ void k(int* out) {
            int n = threadIdx.x, sum = 0;
            if (n & 1) goto middle;
            while (n > 0) {
                sum += 100;
            middle:
                switch (n-- % 6) { case 0: sum += 1; case 1: sum += 2; break; case 2: continue; case 4: sum *= 2; }
                if (sum > 3000) break;
            }
            out[threadIdx.x] = sum;
        }""",
        options,
    ).k

    def expected(n):
        total, skip = 0, n & 1
        while n > 0:
            total, skip, case, n = total + 100 * (not skip), 0, n % 6, n - 1
            total = total * (2 if case == 4 else 1) + {0: 3, 1: 2}.get(case, 0)
            if case != 2 and total > 3000:
                break
        return total

    out = np.zeros(40, "i4")
    kernel[1, 40](out)
    assert out.tolist() == [expected(n) for n in range(40)]


# Each function with its domain, and the error in ulp that CUDA's programming guide allows in float and in double.
MATH = {
    "exp": (-80, 80, 2, 1), "exp2": (-140, 127, 2, 1), "log": (1e-3, 1e6, 1, 1), "log2": (1e-3, 1e6, 1, 1),
    "sin": (-2e5, 2e5, 2, 2), "cos": (-10, 10, 2, 2), "tan": (-10, 10, 4, 2), "tanh": (-5, 5, 2, 1),
    "atan": (-50, 50, 2, 2), "asin": (-1, 1, 2, 2), "cbrt": (-1e9, 1e9, 1, 1), "erf": (-3, 3, 2, 2),
    "expm1": (-2, 2, 1, 1), "sinh": (-20, 20, 3, 2),
}  # fmt: skip


@pytest.mark.parametrize(("name", "dtype"), [("float", "f4"), ("double", "f8")])
def test_the_math_library_is_within_its_documented_error(build, name, dtype):
    calls = "".join(f"x[{row * 512} + t] = {function}(x[{row * 512} + t]);" for row, function in enumerate(MATH))
    kernel = build(f"__global__ void k({name}* x) {{ int t = threadIdx.x; {calls} }}").k
    given = np.array([np.linspace(low, high, 512) for low, high, *_ in MATH.values()], dtype)
    found = given.copy()
    kernel[1, 512](found)
    for (function, limits), x, y in zip(MATH.items(), given, found, strict=True):
        wanted = np.array([getattr(math, function)(value) for value in x.tolist()], dtype)
        allowed = limits[2] if dtype == "f4" else limits[3] + 3  # The host's own doubles are not exact either.
        assert np.max(abs(y - wanted) / np.spacing(abs(wanted))) <= allowed, function


def test_fast_intrinsics_and_their_special_values(build):
    kernel = build(
        """
        __global__ void k(float* y, const float* x) {
            float v = x[threadIdx.x], *out = y + 7 * threadIdx.x;
            out[0] = __sinf(v), out[1] = __cosf(v), out[2] = __log2f(v), out[3] = exp2f(v), out[4] = rsqrtf(v);
            out[5] = powf(v, 2.5f);
            asm("tanh.approx.f32 %0, %1;" : "=f"(out[6]) : "f"(v));
        }"""
    ).k
    x = np.array([*np.linspace(-3.2, 3.2, 200), 0, 1, 1e-40, 0.01, np.inf, np.nan, 128, -150], "f4")
    y, wide = np.zeros((x.size, 7), "f4"), x.astype("f8")
    kernel[1, x.size](y, x)
    with np.errstate(all="ignore"):
        functions = np.sin, np.cos, np.log2, np.exp2, lambda v: v**-0.5, lambda v: v**2.5, np.tanh
        wanted = np.stack([function(wide) for function in functions], axis=1).astype("f4")
    np.testing.assert_allclose(y, wanted, rtol=5e-7, atol=2e-7)


def test_half_and_bfloat16_through_their_headers(build):
    kernel = build(
        """
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        __global__ void k(float* out, half* sum, const half* x) {
            half v = x[threadIdx.x];
            half2 pair = __hfma2(__halves2half2(v, v), __floats2half2_rn(2, 3), __float2half2_rn(1));
            nv_bfloat16 b = __float2bfloat16(v);
            float* mine = out + 4 * threadIdx.x;
            mine[0] = __high2float(pair), mine[1] = hexp(v) / (v + half(1)), mine[2] = b * b + b, mine[3] = v > half(1);
            atomicAdd(sum, half(0.5));
        }"""
    ).k
    x, out, total = np.linspace(0, 4, 33, dtype="f2"), np.zeros((33, 4), "f4"), np.zeros(1, "f2")
    kernel[1, 33](out, total, x)
    v = x.astype("f4")
    np.testing.assert_allclose(out, np.stack([3 * v + 1, np.exp(v) / (v + 1), v * v + v, v > 1], axis=1), rtol=1e-2)
    assert total[0] == 16.5


def test_packed_differences(build):
    kernel = build(
        """
        __global__ void k(unsigned* out, const unsigned* x) {
            unsigned a = x[threadIdx.x], b = x[threadIdx.x + 32], *mine = out + 3 * threadIdx.x;
            mine[0] = __vabsdiffu4(a, b), mine[1] = __vsadu4(a, b), mine[2] = __vabsdiffs4(a, b);
        }"""
    ).k
    x, out = np.random.default_rng(0).integers(0, 256, (2, 32, 4), "u1"), np.zeros((32, 3), "u4")
    kernel[1, 32](out, x.view("u4"))
    plain, signed = (abs(np.subtract(*x.view(kind).astype(int))).astype("u1") for kind in ("u1", "i1"))
    assert np.array_equal(out, np.hstack([plain.view("u4"), plain.sum(1, keepdims=True), signed.view("u4")]))


def test_carries_in_wide_integers(build):
    kernel = build(
        """
        __global__ void k(unsigned long long* x) {
            unsigned __int128 a = (unsigned __int128)x[0] << 64 | x[1], b = a * x[threadIdx.x] + a - x[2];
            b += b / (x[2] + threadIdx.x);
            __syncthreads();
            x[2 * threadIdx.x] = b, x[2 * threadIdx.x + 1] = b >> 64;
        }""",
        ["--device-int128"],
    ).k
    x = np.random.default_rng(0).integers(0, 2**64 - 9, 8, "u8")
    given = x.tolist()
    kernel[1, 4](x)
    for thread in range(4):
        b = ((given[0] << 64 | given[1]) * (given[thread] + 1) - given[2]) % 2**128
        assert int(x[2 * thread + 1]) << 64 | int(x[2 * thread]) == (b + b // (given[2] + thread)) % 2**128


def test_printf_formats_as_c_does(build, capsys):
    build(
        r"""
        __global__ void k() {
            char name[4] = {'o', 'k', char('0' + threadIdx.x)};
            printf("%s|%-5d|%+05d|%#x|%llu|%hd|%c|%5.1f|%e|%g|%.3s|%*d|%%|%a|%f\n", name, -3, 42, 255, ~0ull, 70000,
                   'z', 2.25f, 1e10, 1e-5, "abcdef", 4, 7, 1.5, 0.0f / threadIdx.y);
        }"""
    ).k[1, 2]().wait()
    rest = "|-3   |+0042|0xff|18446744073709551615|4464|z|  2.2|1.000000e+10|1e-05|abc|   7|%|0x1.8p+0|nan\n"
    assert capsys.readouterr().out == f"ok0{rest}ok1{rest}"


def test_output_is_in_block_order_and_a_flood_is_counted(build, capsys):
    kernel = build(r'__global__ void k() { printf("%d\n", blockIdx.x * blockDim.x + threadIdx.x); }').k
    kernel[50, 40]().wait()
    assert capsys.readouterr().out.split() == [str(n) for n in range(2000)]
    kernel[4000, 250]().wait()
    *lines, notice = capsys.readouterr().out.splitlines()
    assert notice == f"[printf output cut off: {10**6 - len(lines)} more lines dropped]"


def test_the_clock_advances(build):
    kernel = build("__global__ void k(long long* t) { auto s = clock64(); while ((*t = clock64() - s) < 9999); }").k
    elapsed = np.zeros(1, "i8")
    kernel[1, 1](elapsed)
    assert elapsed[0] >= 9999


def test_a_stored_pointer_serves_a_later_launch(build):
    module = build(
        """
        __device__ float* kept;
        __global__ void keep(float* x) { kept = x; }
        __global__ void use(float* also) { kept[threadIdx.x] = 5; }"""
    )
    x = hpc.zeros(8, "f4", device="cuda:sim")
    module.keep[1, 1](x[2:5])
    module.use[1, 3](x)
    assert x.read().tolist() == [0, 0, 5, 5, 5, 0, 0, 0]
