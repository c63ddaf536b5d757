"""Wraps a kernel in an entry point that makes up for two silent departures from WGSL.

WGSL's workgroup memory starts as zeros, but wgpu-native leaves in it what was there. So the wrapper clears it.

llvmpipe allows an invocation 65,535 iterations over all of its loops. After that it leaves every loop after one
pass, and reports nothing. So the wrapper can end with a loop of two passes, and raise a flag if it made one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from hpc_magic.compilers.wgsl.interface import EntryPoint
from hpc_magic.compilers.wgsl.layout import Layout
from hpc_magic.compilers.wgsl.tokens import spell

ENTRY = "hpc_magic_wrapper"
FLAG_BYTES = 8
"""The flag is an array of two words, since its length is a 2 that the compiler cannot see."""

_INDEX = "local_invocation_index"
_WRAPPER = """
fn hpc_magic_kernel({plain}) {{ {body} }}
@compute @workgroup_size({size}) fn {entry}({inputs}) {{
    {before}
    hpc_magic_kernel({arguments});
    {after}
}}
"""
_FLAG = "@group(0) @binding({}) var<storage, read_write> hpc_magic_flag: array<u32>;"
_CANARY = """var hpc_magic_passes = 0u;
    while hpc_magic_passes < arrayLength(&hpc_magic_flag) { hpc_magic_passes++; }
    if hpc_magic_passes < 2u { hpc_magic_flag[0] = 1u; }"""


def wrap(kernel: EntryPoint, flag_binding: int | None) -> str:
    """Declarations to append to the kernel's module: `ENTRY`, and its flag in group 0 if a binding is given."""
    plain, inputs, arguments, thread = [], [], [], None
    for index, parameter in enumerate(kernel.function.members):
        name, builtin = f"hpc_magic_{index}", parameter.attributes.get("builtin")
        plain.append(f"{parameter.name.text}: {spell(parameter.type)}")
        inputs.append(f"{f'@builtin({spell(builtin[0])})' if builtin else ''} {name}: {spell(parameter.type)}")
        arguments.append(name)
        # A built-in may be asked for only once, and it may be a member of a struct.
        members = kernel.struct_members.get(parameter.name.text, ())
        for path, each in [(name, parameter), *((f"{name}.{member.name.text}", member) for member in members)]:
            if [spell(word) for word in each.attributes.get("builtin", ())] == [_INDEX]:
                thread = path
    if thread is None:
        thread = "hpc_magic_thread"
        inputs.append(f"@builtin({_INDEX}) {thread}: u32")
    block = kernel.signature.required_block or (1, 1, 1)
    clearing = [line for name, layout in kernel.shared for line in _clear(name, layout, thread, math.prod(block))]
    wrapper = _WRAPPER.format(
        entry=ENTRY,
        size=", ".join(map(str, block)),
        body=spell(kernel.function.value),
        plain=", ".join(plain),
        inputs=", ".join(inputs),
        arguments=", ".join(arguments),
        before="\n".join([*clearing, "workgroupBarrier();"] if clearing else []),
        after="" if flag_binding is None else _CANARY,
    )
    return wrapper if flag_binding is None else wrapper + _FLAG.format(flag_binding)


def _clear(path: str, layout: Layout, thread: str, threads: int) -> Iterator[str]:
    """Statements that zero a variable. The threads share out the elements of its arrays, however nested."""
    if layout.kind == "struct":
        for name, _, member in layout.members:
            yield from _clear(f"{path}.{name}", member, thread, threads)
        return
    index, counts = f"hpc_magic_at{path.count('[')}", []
    while layout.kind == "array" and layout.element is not None:
        counts.append(layout.count)
        layout = layout.element
    path += "".join(f"[{index} / {math.prod(counts[axis + 1 :])}u % {count}u]" for axis, count in enumerate(counts))
    yield f"for (var {index} = {thread}; {index} < {math.prod(counts)}u; {index} += {threads}u) {{"
    if layout.kind == "struct":
        yield from _clear(path, layout, "0u", 1)
    else:
        yield f"atomicStore(&{path}, {layout.name}());" if layout.atomic else f"{path} = {layout.name}();"
    yield "}"
