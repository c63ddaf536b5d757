"""The kernels that exercise a device: they copy, read, multiply, wait or do nothing.

A store that depends on a kernel's result, and never happens, keeps the compiler from dropping the work.
"""

from __future__ import annotations

import functools

from hpc_magic.core import registry
from hpc_magic.core.device import Device
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.module import Module
from hpc_magic.source import make_source

BLOCK = 256
READS_PER_THREAD = 4
_CHAINS, _STEPS = 8, 128
_UNROLLED = 4

_DIALECTS = {
    "cuda": """
#define KERNEL __global__ void
#define GLOBAL
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
""",
    "opencl": """
#define KERNEL __kernel void
#define GLOBAL __global
#define INDEX ((int)get_global_id(0))
""",
}

_C_DELAY = """
KERNEL delay(GLOBAL float* sink, int steps) {
    float x = steps;
    for (int i = 0; i < steps; i++) x = x * 0.5f + 1.0f;
    if (x < 0) sink[0] = x;
}
"""

_WGSL_ENTRY = "@compute @workgroup_size({block}) fn {name}(@builtin(global_invocation_id) id: vec3<u32>)"
_WGSL_SOURCE = "@group(0) @binding(0) var<storage, read> source: array<vec4<f32>>;"


def flops_per_thread(device: Device) -> int:
    """What one thread of `multiply` does."""
    return 2 * _CHAINS * _STEPS * _UNROLLED * _lanes(device)


def vector_bytes(device: Device) -> int:
    """What one thread of `copy` moves, and one of `scan` reads `READS_PER_THREAD` times."""
    return 4 * max(_lanes(device), 4)


def _lanes(device: Device) -> int:
    # A CPU runtime reaches its peak only with explicit vectors.
    return 16 if (device.framework, device.kind) == ("opencl", "cpu") else 1


def _multiply_step() -> str:
    """Independent chains hide the latency of each multiply-add."""
    return " ".join(f"x{chain} = x{chain} * a + b;" for chain in range(_CHAINS)) * _UNROLLED


def _total() -> str:
    return " + ".join(f"x{chain}" for chain in range(_CHAINS))


def _c_memory_kernels(lanes: int) -> str:
    vector = f"float{max(lanes, 4)}"
    members = "xyzw" if lanes == 1 else [f"s{lane:x}" for lane in range(lanes)]
    # Without the hint, Intel's runtime vectorises across threads too, with gathers, at a tenth of the speed.
    hint = "" if lanes == 1 else f"__attribute__((vec_type_hint({vector})))"
    add = " ".join(f"sum.{member} += v.{member};" for member in members) if lanes == 1 else "sum += v;"
    return f"""
{hint} KERNEL copy(GLOBAL const {vector}* source, GLOBAL {vector}* target) {{ target[INDEX] = source[INDEX]; }}

{hint} KERNEL scan(GLOBAL const {vector}* source, GLOBAL float* sink) {{
    int first = INDEX / {BLOCK} * {BLOCK * READS_PER_THREAD} + INDEX % {BLOCK};
    {vector} sum = source[first];
    #pragma unroll
    for (int i = 1; i < {READS_PER_THREAD}; i++) {{ {vector} v = source[first + i * {BLOCK}]; {add} }}
    if ({" + ".join(f"sum.{member}" for member in members)} < 0) sink[0] = 0;
}}

KERNEL nothing(GLOBAL float* sink) {{}}
"""


def _c_multiply(lanes: int) -> str:
    real = "float" if lanes == 1 else f"float{lanes}"
    spread = "" if lanes == 1 else f" + ({real})({', '.join(f'{lane}.0f' for lane in range(lanes))})"
    chains = ", ".join(f"x{chain} = seed + {chain}.0f" for chain in range(_CHAINS))
    total = "total" if lanes == 1 else " + ".join(f"total.s{lane:x}" for lane in range(lanes))
    return f"""
KERNEL multiply(GLOBAL float* sink) {{
    {real} a = sink[0] * 0.5f, b = sink[1], seed = (float)INDEX{spread}, {chains};
    #pragma unroll 4
    for (int i = 0; i < {_STEPS}; i++) {{ {_multiply_step()} }}
    {real} total = {_total()};
    float sum = {total};
    if (sum < 0) sink[0] = sum;
}}
"""


def _wgsl(name: str) -> str:
    entry = _WGSL_ENTRY.format(block=BLOCK, name=name)
    sink = f"@group(0) @binding({int(name == 'scan')}) var<storage, read_write> sink: array<f32>;"
    chains = " ".join(f"var x{chain} = f32(id.x) + {chain}.0;" for chain in range(_CHAINS))
    return {
        "copy": f"""{_WGSL_SOURCE} @group(0) @binding(1) var<storage, read_write> copied: array<vec4<f32>>;
            {entry} {{ copied[id.x] = source[id.x]; }}""",
        "scan": f"""{_WGSL_SOURCE} {sink} {entry} {{
            let first = id.x / {BLOCK}u * {BLOCK * READS_PER_THREAD}u + id.x % {BLOCK}u;
            var sum = vec4<f32>();
            for (var i = 0u; i < {READS_PER_THREAD}u; i++) {{ sum += source[first + i * {BLOCK}u]; }}
            if (sum.x + sum.y + sum.z + sum.w < 0.0) {{ sink[0] = sum.x; }} }}""",
        "multiply": f"""{sink} {entry} {{
            let a = sink[0] * 0.5; let b = sink[1]; {chains}
            for (var i = 0; i < {_STEPS}; i++) {{ {_multiply_step()} }}
            let sum = {_total()};
            if (sum < 0.0) {{ sink[0] = sum; }} }}""",
        "nothing": f"{sink} {entry} {{ if (id.x > {BLOCK}u) {{ sink[0] = 0.0; }} }}",
    }[name]


def kernel(device: Device, name: str) -> Kernel:
    """One of `copy(source, target)`, `scan(source, sink)`, `multiply(sink)`, `nothing(sink)`, `delay(sink, steps)`.

    `sink` is two floats of 1. WGSL has no `delay`.
    """
    language = registry.LANGUAGE_OF[device.framework]
    if language == "wgsl":
        text = _wgsl(name)
    else:
        # Every timing needs `delay`, so it compiles alone.
        lanes = _lanes(device)
        text = _DIALECTS[language] + (_C_DELAY if name == "delay" else _c_memory_kernels(lanes) + _c_multiply(lanes))
    return _module(text, language, device)[name]


@functools.cache
def _module(text: str, language: str, device: Device) -> Module:
    return Module(make_source(text, language), device)
