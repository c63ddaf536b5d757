"""Moves what only the debug information of `-G` PTX says into the code, where the simulator reads it."""

from __future__ import annotations

import re
from collections import defaultdict

from hpc_magic.compilers import dwarf, local_arrays

_INLINED_SUBROUTINE, _LOW_PC, _HIGH_PC, _CALL_FILE, _CALL_LINE = 0x1D, 0x11, 0x12, 0x58, 0x59
_LABEL_REFERENCE = re.compile(r"(\.b64\s+)\$L__tmp(\d+)")
_LABEL_OR_PLACE = re.compile(r"^\$L__tmp(\d+):|^\s*\.loc\s+\d+ \d+ \d+$", re.MULTILINE)
_ASKS_IF_CONSTANT = re.compile(r"\bisspacep\.(?:const|param)\s+(%?\w+),\s*(%?\w+);")


def for_checking(ptx: str) -> str:
    """The same code, with a variable for each local array and a calling line for each inlined function."""
    # Unoptimised, libcu++'s atomics hold these tests in branches that they never take.
    ptx = _ASKS_IF_CONSTANT.sub(r"setp.ne.u64 \1, \2, \2;", ptx)
    return _with_inlined_calls(local_arrays.split(ptx))


def _with_inlined_calls(ptx: str) -> str:
    """Optimised PTX says `inlined_at`. Debug PTX has only pairs of labels around each `__forceinline__` body."""
    if "inlined_at" in ptx:
        return ptx
    # Labels are read as numbers, counted from 1 so that 0 stays any other label.
    numbered = _LABEL_REFERENCE.sub(lambda match: f"{match[1]}{int(match[2]) + 1}", ptx)
    starting: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for entry in dwarf.read(numbered):
        start, stop, file, line = map(entry.attributes.get, (_LOW_PC, _HIGH_PC, _CALL_FILE, _CALL_LINE))
        if entry.tag == _INLINED_SUBROUTINE and start and stop and file and line and start != stop:
            starting[start].append((stop, f"{file} {line} 0"))
    calls: list[tuple[int, str]] = []

    def inlined(place: str) -> str:
        return f"{place}, function_name inlined, inlined_at {calls[-1][1]}" if calls else place

    def annotated(match: re.Match[str]) -> str:
        if match[1] is None:
            return inlined(match[0])
        label, lines = int(match[1]) + 1, [match[0]]
        calls[:] = [call for call in calls if call[0] != label]
        for call in starting[label]:
            lines.append(inlined(f"\t.loc\t{call[1]}"))
            calls.append(call)
        return "\n".join(lines)

    return _LABEL_OR_PLACE.sub(annotated, ptx)
