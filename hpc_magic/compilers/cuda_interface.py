"""The kernels and variables of a CUDA source, from its PTX and the DWARF of a debug build."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Collection

from hpc_magic.compilers import dwarf, dwarf_types
from hpc_magic.compilers.dwarf import Attribute, Entry, Tag
from hpc_magic.compilers.templates import MARKER, namespaces
from hpc_magic.errors import Unsupported
from hpc_magic.signature import CType, Signature, Symbol
from hpc_magic.source import MAIN_FILE, Source

_KERNEL = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)([^{;]*)\{(.*?)^\}", re.MULTILINE | re.DOTALL)
_VARIABLE = re.compile(
    r"^(?:\.visible |\.weak )?\.(global|const) [^=;\n]*?([\w$]+)(?:\[\d*\])?\s*(=[^;]*)?;", re.MULTILINE
)
_SHARED = re.compile(r"^(\s*)(?:\.\w+ )?\.shared \.align \d+ \.[a-z]+(\d+) ([\w$]+)(?:\[(\d+)\])?;", re.MULTILINE)
_FUNCTIONS_VARIABLE = re.compile(r"^\.global \.align \d+ \.[a-z](\d+) (_ZZ[\w$]+)(?:\[(\d+)\])?", re.MULTILINE)
_FILE = re.compile(r'\.file\s+(\d+)\s+"(?:[^"]*[/\\])?([^"]*)"')


def kernel_bodies(ptx: str) -> dict[str, str]:
    """The PTX of each kernel, by entry."""
    return {match[1]: match[4] for match in _KERNEL.finditer(ptx)}


def read(
    source: Source, ptx: str, debug_ptx: str, instances: Collection[str]
) -> tuple[tuple[Signature, ...], tuple[Symbol, ...]]:
    """The user's own kernels and changeable variables in `ptx`, in source order. Libraries' are left out."""
    own_names = {MAIN_FILE, *(header.key for header in source.headers)}
    own_files = {int(index) for index, name in _FILE.findall(debug_ptx) if name in own_names}
    kernels = {match[1]: match for match in _KERNEL.finditer(ptx)}
    variables = {name: (space, initial) for space, name, initial in _VARIABLE.findall(ptx)}
    signatures, symbols = [], []
    for entry in sorted(dwarf.read(debug_ptx), key=lambda entry: entry.get(Attribute.LINE) or 0):
        if entry.tag not in (Tag.FUNCTION, Tag.VARIABLE):
            continue
        name, is_own = entry.linkage_name, entry.get(Attribute.FILE) in own_files
        if entry.tag == Tag.FUNCTION and name in kernels and (is_own or name in instances):
            signatures.append(_signature(entry, kernels.pop(name), ptx))
        elif entry.tag == Tag.VARIABLE and is_own and name in variables and MARKER not in name and "_ZZ" not in name:
            element, shape, is_const = dwarf_types.array_of(entry.type)
            space, initial = variables.pop(name)
            if not is_const:  # A const variable's value is folded into the code.
                qualified, digest = "::".join(namespaces(name)) or entry.name, hashlib.sha256(initial.encode())
                portable = not dwarf_types.holds_pointer(entry.type)
                ctype = dwarf_types.c_type(element)
                symbols.append(Symbol(qualified, name, ctype, shape, space == "const", digest.hexdigest(), portable))
    for bits, name, count in _FUNCTIONS_VARIABLE.findall(ptx):
        word = CType.scalar("static", f"u{int(bits) // 8}")
        symbols.append(Symbol(name, name, word, (int(count or 1),), const=False, portable=False))
    return tuple(signatures), tuple(symbols)


def _signature(function: Entry, kernel: re.Match[str], ptx: str) -> Signature:
    entry, declared, directives, body = kernel.groups()
    name = "::".join([*namespaces(entry)[:-1], function.name.replace(", ", ",").replace(",", ", ")])
    described = [child for child in function.children if child.tag == Tag.PARAMETER]
    if len(described) != declared.count(".param"):
        raise Unsupported(f"The compiler does not describe every parameter of {name}, so it cannot be launched.")
    parameters = tuple(dwarf_types.parameter(child, index) for index, child in enumerate(described))
    bounds = re.search(r"\.maxntid ([\d, ]+)", directives)
    max_threads = math.prod(map(int, bounds[1].split(","))) if bounds else None
    shared = {
        variable: int(bits) // 8 * int(count or 1)
        for _, bits, variable, count in _SHARED.findall(ptx)
        if re.search(rf"(?<![\w$]){re.escape(variable)}(?![\w$])", body)
    }
    return Signature(name, entry, parameters, max_threads, static_shared=sum(shared.values()))
