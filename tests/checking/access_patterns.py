"""Kernels with one access pattern each, whose counters were recorded with Nsight Compute.

Every kernel is launched as one block of `THREADS` threads, with two zeroed arrays of `BYTES` bytes.
"""

THREADS = 64
BYTES = 1 << 16

_TYPES = ("char", "short", "float", "double", "float4")
_INDICES = {
    "unit": "t",
    "offset1": "t + 1",
    "reversed": "63 - t",
    "stride2": "2 * t",
    "stride3": "3 * t",
    "stride8": "8 * t",
    "stride32": "32 * t",
    "stride33": "33 * t",
    "same": "t / 64",
    "pairs": "t / 2",
    "pairs_apart": "t / 2 * 16",
    "alternate": "t / 4 * 2 + t % 2",
    "repeat8": "t % 8",
    "repeat16": "t % 16",
    "columns": "t % 16 * 16 + t / 16",
    "scattered": "(t * 2654435761u >> 13) % 512",
}
_GUARDS = {"all": "true", "first5": "t % 32 < 5", "odd": "t % 2", "ends": "t % 32 < 3 || t % 32 > 28"}
_GUARDED = ("unit", "stride8", "scattered")

_GLOBAL = """extern "C" __global__ void {name}(const {type}* x, {type}* y) {{
    unsigned t = threadIdx.x;
    if ({guard}) y[{index}] = x[{index}];
}}
"""
_SHARED = """extern "C" __global__ void {name}(const {type}* x, {type}* y) {{
    __shared__ {type} s[2112];
    unsigned t = threadIdx.x;
    if ({guard}) s[{index}] = x[t];
    __syncthreads();
    if ({guard}) y[t] = s[{index}];
}}
"""
_TRANSPOSE = """extern "C" __global__ void {name}(const float* x, float* y) {{
    __shared__ float tile[32][{width}];
    int column = threadIdx.x % 32;
    for (int row = threadIdx.x / 32; row < 32; row += 2) tile[row][column] = x[row * 32 + column];
    __syncthreads();
    for (int row = threadIdx.x / 32; row < 32; row += 2) y[row * 32 + column] = tile[column][row];
}}
"""


def _patterns():
    for space, template in (("global", _GLOBAL), ("shared", _SHARED)):
        for type in _TYPES:
            for pattern, index in _INDICES.items():
                for lanes, guard in _GUARDS.items():
                    if lanes == "all" or (pattern in _GUARDED and type not in ("char", "short")):
                        name = f"{space}_{type}_{pattern}_{lanes}"
                        yield name, type, template.format(name=name, type=type, index=index, guard=guard)
    for width in (32, 33):
        yield f"transpose_{width}", "float", _TRANSPOSE.format(name=f"transpose_{width}", width=width)


PATTERNS = {name: (type, source) for name, type, source in _patterns()}
