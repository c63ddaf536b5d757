"""Gives each local array of `-G` PTX a variable of its own, so that an overrun of one is not just the next.

A compiler packs a function's locals into one `__local_depot`, addressed from `%SP`. The debug information says
where each array is in it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from hpc_magic.compilers import dwarf, dwarf_types
from hpc_magic.compilers.dwarf import Attribute, Entry, Tag

_LOCAL_SPACE, _ADDRESS_CLASS = 6, 0x33
_ADDRESS_BYTES = 9  # DW_OP_addr and its operand. DW_OP_plus_uconst and the offset follow, unless that is 0.
_DEPOT = re.compile(r"\.local\s+\.align\s+(\d+)\s+\.b8\s+(__local_depot\d+)\[\d+\];")
_HEADING = re.compile(r"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")
_POINTER = re.compile(r"add\.u64\s+(%\w+), %SP(L?), (\d+);")
_ACCESS = re.compile(r"\[%SP(L?)(?:\+(\d+))?\]")
_SET_UP = re.compile(r"mov\.u64\s+%SPL, __local_depot\d+;")
_DECLARATIONS = re.compile(r"\.reg\s+\.b64\s+%SPL?;|cvta\.local\.u64\s+%SP, %SPL;")
_SYMBOL = re.compile(r"__local_depot\d+_at\d+_(\w+)")


class _Slot(NamedTuple):
    name: str
    start: int
    stop: int


def split(ptx: str) -> str:
    """The same code, with local arrays moved out of their depots."""
    if "__local_depot" not in ptx:
        return ptx
    functions = [entry for entry in dwarf.read(ptx) if entry.tag == Tag.FUNCTION]
    slots = {each.linkage_name: arrays for each in functions if (arrays := _apart(list(_arrays_in(each))))}
    parts = re.split(r"(?m)^(?=[.\w \t]*\.(?:entry|func)\b)", ptx)
    names = [heading[1] if (heading := _HEADING.search(part)) else "" for part in parts]
    return "".join(
        _split(part, slots[name]) if name in slots else part for name, part in zip(names, parts, strict=True)
    )


def source_name(symbol: str) -> str | None:
    """The name of the array behind a variable that `split` made, or None for any other."""
    match = _SYMBOL.search(symbol)
    return match[1] if match else None


def _arrays_in(scope: Entry) -> Iterator[_Slot]:
    for entry in scope.children:
        location = entry.attributes.get(Attribute.LOCATION)
        if entry.tag not in (Tag.VARIABLE, Tag.FUNCTION):
            yield from _arrays_in(entry)
        elif isinstance(location, bytes) and entry.attributes.get(_ADDRESS_CLASS) == _LOCAL_SPACE:
            element, shape, _ = dwarf_types.array_of(entry.type)
            start = dwarf.Reader(location, _ADDRESS_BYTES + 1).leb128() if len(location) > _ADDRESS_BYTES else 0
            if shape and (size := math.prod(shape) * dwarf_types.c_type(element).size):
                yield _Slot(re.sub(r"\W", "_", entry.name, flags=re.ASCII), start, start + size)


def _apart(slots: list[_Slot]) -> list[_Slot]:
    """Arrays that share their place, since they are never alive together, stay in the depot."""
    distinct = set(slots)
    return sorted(a for a in distinct if not any(a != b and a.start < b.stop and b.start < a.stop for b in distinct))


def _split(function: str, slots: list[_Slot]) -> str:
    depot, understood = _DEPOT.search(function), function
    for pattern in (_POINTER, _ACCESS, _SET_UP, _DECLARATIONS):
        understood = pattern.sub("", understood)
    if depot is None or "%SP" in understood or not _SET_UP.search(function):
        return function

    def rebased(local: str, offset: int) -> tuple[str, int]:
        slot = next((slot for slot in slots if slot.start <= offset < slot.stop), None)
        return (f"%SP{local}_{slot.start}", offset - slot.start) if slot else (f"%SP{local}", offset)

    declarations, set_up = [], []
    for slot in slots:
        name, align = f"{depot[2]}_at{slot.start}_{slot.name}", math.gcd(int(depot[1]), slot.start)
        generic, local = f"%SP_{slot.start}", f"%SPL_{slot.start}"
        declarations += [f".local .align {align} .b8 {name}[{slot.stop - slot.start}];"]
        declarations += [f".reg .b64 {generic};", f".reg .b64 {local};"]
        set_up += [f"mov.u64 {local}, {name};", f"cvta.local.u64 {generic}, {local};"]
    function = _POINTER.sub(lambda m: "add.u64 {}, {}, {};".format(m[1], *rebased(m[2], int(m[3]))), function)
    function = _ACCESS.sub(lambda m: "[{}+{}]".format(*rebased(m[1], int(m[2] or 0))), function)
    function = _SET_UP.sub(lambda match: "\n\t".join([match[0], *set_up]), function)
    return function.replace(depot[0], "\n\t".join([depot[0], *declarations]))
