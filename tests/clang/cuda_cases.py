"""CUDA kernels whose results should not depend on the compiler. Each case returns arrays by name."""

import numpy as np
from clang.harness import COUNT, evaluate, integers, reals

import hpc_magic as hpc

SIM = "cuda:sim"
MODES = ("rn", "rz", "ru", "rd")
VECTORS = ("char3", "uchar4", "short2", "float3", "float4", "double2")


def exact_intrinsics():
    variables = {name: ("int", integers("int", position)) for position, name in enumerate("abc")}
    variables |= {name: ("long", integers("long", position)) for position, name in enumerate("pq")}
    variables |= {name: ("float", reals("float", position)) for position, name in enumerate("xyz")}
    variables |= {name: ("double", reals("double", position)) for position, name in enumerate("uv")}
    whole = [
        *(f"{name}(a)" for name in ("__popc", "__clz", "__ffs", "__brev", "abs")),
        *(f"{name}(p)" for name in ("__popcll", "__clzll", "__ffsll", "__brevll", "llabs")),
        *(f"__{name}(a, b)" for name in ["mul24", "umul24", "mulhi", "umulhi", "hadd", "rhadd", "uhadd", "urhadd"]),
        *(f"__{name}(a, b, c)" for name in ["sad", "usad", "byte_perm", "dp4a"]),
        *(f"__funnelshift_{name}(a, b, c & 63)" for name in ("l", "lc", "r", "rc")),
        *("__mul64hi(p, q)", "__umul64hi(p, q)", "min(a, (uint)b)", "max(a, b)", "ullmin(p, q)"),
        *(f"__float2{to}_{mode}(x)" for to in ("int", "uint") for mode in MODES),
        *(f"__double2{to}_{mode}(fmax(u, -1e300))" for to in ("ll", "ull") for mode in MODES),
        *("isnan(x)", "isinf(u)", "isfinite(x)", "signbit(fmin(u, 1.0))", "ilogbf(x)", "lroundf(fminf(x, 1e9f))"),
        *("__double2hiint(1.5 + a)", "__double2loint(0.1 * a)", "__float_as_int(0.5f * a)"),
        *("sizeof(pow(x, y))", "sizeof(min(x, u))", "sizeof(abs(x))"),
        *(f"sizeof({name}) * 100 + alignof({name})" for name in VECTORS),
    ]
    real = [
        *(f"__f{name}_{mode}(x, y)" for name in ("add", "sub", "mul", "div") for mode in MODES),
        *(f"__d{name}_{mode}(u, v)" for name in ("add", "mul") for mode in MODES),
        *(f"__{name}_{mode}({of})" for mode in MODES for name, of in [("int2float", "a"), ("ull2double", "p")]),
        *(f"__{name}_{mode}({of})" for mode in MODES for name, of in [("double2float", "u"), ("fmaf", "x, y, z")]),
        *("__saturatef(x)", "__fsqrt_rn(x)", "__frcp_rn(x)", "fminf(x, y)", "max(x, y)", "roundf(x)", "rint(u)"),
        *("fmodf(x, y)", "remainder(u, v)", "fdimf(x, y)", "ldexpf(x, a % 300)", "nextafterf(x, y)", "round(u)"),
        *("__hiloint2double(a, b)", "__ldg(&((const float*)in)[i])", "make_float3(x, y, z).y"),
    ]
    return evaluate(SIM, variables, dict.fromkeys(whole, "long") | dict.fromkeys(real, "double"))


def mathematics():
    variables = {"x": ("float", np.linspace(0.01, 0.99, COUNT)), "u": ("double", np.linspace(0.01, 0.99, COUNT))}
    single = [
        *(f"{name}f(x)" for name in ("exp", "log", "sin", "tanh", "rsqrt", "rcbrt")),
        *(f"{name}f(x)" for name in ("erfinv", "erfcinv", "erfcx", "normcdf", "normcdfinv")),
        *(f"__{name}f(x)" for name in ["exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan"]),
        *("__powf(x, 3)", "__fdividef(1, x)", "std::pow(x, 2)", "norm3df(x, 1, 2)", "rhypotf(x, 2)", "atan2f(x, -1)"),
        *("[&] { float s, c; sincosf(x, &s, &c); return s + 2 * c; }()", "std::numeric_limits<float>::epsilon() * x"),
    ]
    double = ["erfinv(u)", "erfcinv(u * 1e-200)", "normcdfinv(u)", "normcdf(-30 * u)", "erfcx(9 * u - 4)"]
    double += ["pow(2, u)", "sqrt((double)i) + M_PI", "std::lgamma(3 * u)"]
    expressions = dict.fromkeys(single, "float") | dict.fromkeys(double, "double")
    return evaluate(SIM, variables, expressions, "#include <cmath>\n#include <limits>")


def warps():
    variables = {"a": ("int", integers("int", 2) % 7), "u": ("double", np.arange(COUNT) / 3)}
    whole = [
        *(f"__{name}_sync(~0u, a > 0)" for name in ("all", "any", "uni", "ballot")),
        *(f"__reduce_{name}_sync(~0u, a - 3)" for name in ("add", "min", "max")),
        *(f"__reduce_{name}_sync(~0u, a - 3u)" for name in ("min", "max", "and", "or", "xor")),
        *(f"__syncthreads_{name}(a)" for name in ("count", "and", "or")),
        *("__match_any_sync(~0u, a)", "__match_any_sync(~0u, floor(u))", "(__syncwarp(), __activemask())", "warpSize"),
        "[&] { int same; unsigned lanes = __match_all_sync(~0u, i / 40, &same); return lanes + same; }()",
        "[&] { dim3 b = blockDim; uint3 t = threadIdx; return b.x + b.y + t.x + gridDim.x + blockIdx.y; }()",
    ]
    moved = [
        f"__shfl{kind}_sync(~0u, {value}, {lane}{width})"
        for kind, lane in [("", "a * 5"), ("_up", 3), ("_down", 3), ("_xor", 5)]
        for value, width in [("u", ""), ("(float)u", ", 8"), ("i", ", 16"), ("(long long)i << 30", "")]
    ]
    return evaluate(SIM, variables, dict.fromkeys(whole, "long") | dict.fromkeys(moved, "double"))


ATOMICS = """
#include <stdint.h>
template <class T> __global__ void integers(T* p) {
    T x = (T(blockIdx.x * blockDim.x + threadIdx.x) - 40) * 1001;
    atomicAdd(p, x); atomicMin(p + 1, x); atomicMax(p + 2, x); atomicAnd(p + 3, x | 5); atomicOr(p + 4, x & 0xf0);
    atomicXor(p + 5, x); atomicAdd_system(p + 7, atomicExch(p + 6, T(7)));
    for (T seen = 0, old; (old = atomicCAS(p + 8, seen, seen + x)) != seen;) seen = old;
}
__global__ void others(uint32_t* u, float* f, double* d) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd_block(&total, 0.5f);
    atomicSub(u, 3); atomicInc(u + 1, 9); atomicDec(u + 2, 9); atomicExch(f, 2.5f); atomicAdd(d, 0.25);
    __threadfence();
    __syncthreads();
    atomicAdd(f + 1, total);
}"""


def atomics():
    module, results = hpc.compile(ATOMICS, "cuda", device=SIM), {}
    for dtype in ("i4", "u4", "u8"):
        results[dtype] = np.arange(3, 12).astype(dtype)
        module.integers[2, 64](results[dtype])
    others = {name: np.arange(3).astype(dtype) for name, dtype in [("u", "u4"), ("f", "f4"), ("d", "f8")]}
    module.others[2, 64](**others)
    return results | others


def halves():
    variables = {"x": ("float", np.linspace(-9, 9, COUNT)), "y": ("float", np.linspace(70, 0.001, COUNT))}
    a, b, pair = "__float2half(x)", "half(y)", "__floats2half2_rn(x, y)"
    calls = [f"{a} {operator} {b}" for operator in "+-*"] + [f"__hfma({a}, {b}, {a})", f"__hmax(-{a}, {b})"]
    calls += [
        f"__high2half(__hmul2({pair}, {pair}))",
        f"__shfl_xor_sync(~0u, {a}, 1)",
        f"{a} < {b} ? {a} : __habs({a})",
    ]
    return evaluate(SIM, variables, {f"__half2float({call})": "float" for call in calls}, "#include <cuda_fp16.h>")


LANGUAGE = """
#include <assert.h>
#include <cfloat>
#include <cstdint>
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>
__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int launches;
const int kOffset = 100;
struct Shape { float2 corner; __device__ float area() const { return corner.x * corner.y; } };
int unannotated(int n) { return n < 2 ? n : unannotated(n - 1) + unannotated(n - 2); }
__device__ __noinline__ float apart(float x) { return x + kOffset; }
namespace ns {
template <class T, int N> __global__ void reverse(const T* __restrict__ in, T* out, Shape shape) {
    extern __shared__ float staged[];
    auto weighted = [&](int i) { return in[i] * weights[i % N]; };
    staged[threadIdx.x] = weighted(threadIdx.x);
    __syncthreads();
    assert(FLT_MAX > 1);
    T value = staged[blockDim.x - 1 - threadIdx.x] + shape.area() + apart(unannotated(threadIdx.x));
    memcpy(out + threadIdx.x, &value, sizeof value);
    if (threadIdx.x == 0) launches += 1;
}
}"""


def language():
    results = {}
    for options in ("", "-G"):
        module = hpc.compile(LANGUAGE, "cuda", device=SIM, options=options)
        module.symbol("weights")[1] = 20
        results[f"out{options}"] = np.zeros(8)
        module.reverse.of("double", 4)[1, 8, 32](np.arange(8.0), results[f"out{options}"], ((2, 3),))
        results[f"launches{options}"] = module.symbol("launches").read()
    return results


CASES = [exact_intrinsics, mathematics, warps, atomics, halves, language]
