"""Finds out whether llvmpipe has cut a kernel's loops short.

llvmpipe allows an invocation 65,535 iterations over all of its loops. After that it leaves every loop after one
pass, and reports nothing. So the kernel is followed by a loop of two passes, which raises a flag if it made one.
"""

from __future__ import annotations

from hpc_magic.compilers.wgsl.declarations import parse, used_by
from hpc_magic.compilers.wgsl.tokens import spell

ENTRY = "hpc_magic_watched"
FLAG_BYTES = 8
"""The flag is an array of two words, since its length is a 2 that the compiler cannot see."""

_WRAPPER = """
@group(0) @binding({binding}) var<storage, read_write> hpc_magic_flag: array<u32>;
fn hpc_magic_kernel({plain}) {{ {body} }}
@compute @workgroup_size({size}) fn {entry}({builtins}) {{
    hpc_magic_kernel({names});
    var hpc_magic_passes = 0u;
    while hpc_magic_passes < arrayLength(&hpc_magic_flag) {{ hpc_magic_passes++; }}
    if hpc_magic_passes < 2u {{ hpc_magic_flag[0] = 1u; }}
}}
"""


def with_canary(code: str, kernel: str, binding: int) -> str | None:
    """`code` with `ENTRY`, a twin of `kernel` whose flag is this binding of group 0. None if it has no loop."""
    declarations = parse(code)
    function = declarations[kernel]
    bodies = [each.value for each in (function, *used_by(function, declarations))]
    if not any(token.text in ("for", "while", "loop") for body in bodies for token in body):
        return None
    names, plain, builtins = [], [], []
    for index, parameter in enumerate(function.members):
        builtin = "".join(f"@builtin({spell(name)}) " for name in parameter.attributes.get("builtin", ()))
        names.append(f"hpc_magic_{index}")
        plain.append(f"{parameter.name.text}: {spell(parameter.type)}")
        builtins.append(f"{builtin}{names[-1]}: {spell(parameter.type)}")
    return code + _WRAPPER.format(
        binding=binding,
        entry=ENTRY,
        size=", ".join(map(spell, function.attributes["workgroup_size"])),
        body=spell(function.value),
        names=", ".join(names),
        plain=", ".join(plain),
        builtins=", ".join(builtins),
    )
