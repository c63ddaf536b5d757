"""Pictures of a whole launch: which thread touched each element of each array."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.analysis.observe.subject import Array, Subject
from hpc_magic.analysis.trace import Trace
from hpc_magic.analysis.trace.pictures import Cell, Picture, Row

LEGEND = (
    "A number is a thread's index in the grid (x,y in two dimensions), and neighbouring blocks differ in shade. "
    "×3 is three threads, · is none, and ! marks a wrong value."
)
_ROWS, _COLUMNS = 8, 20
_Window = list[tuple[str, range]]


def touches(trace: Trace, name: str) -> np.recarray[Any, Any]:
    """The accesses to an array that fall inside it."""
    touched = trace.touches(name)
    inside = (touched["element"] >= 0) & (touched["element"] < trace.arrays[name].size)
    return touched[inside].view(np.recarray)


def draw(trace: Trace, wrong: Mapping[str, NDArray[np.intp]]) -> list[Picture]:
    """Every array's reads and writes. A large one is cut to the part around the first `wrong` element's writer."""
    focus = _writer_of_first(trace, wrong)
    pictures = []
    for array in sorted(trace.arrays.values(), key=lambda array: (array.name not in wrong, array.space == "shared")):
        touched, marked = touches(trace, array.name), wrong.get(array.name, np.zeros(0, np.intp))
        place = ""
        if array.space == "shared":
            touched, place = touched[touched["block"] == focus[0]], f" in {trace.subject.block_name(focus[0])}"
        for writes, verb in ((False, "reads"), (True, "writes")):
            chosen = touched[touched["writes"] == writes]
            flawed = marked if writes else marked[:0]
            if len(chosen) or len(flawed):
                own = chosen[(chosen["block"] == focus[0]) & (chosen["thread"] == focus[1])]["element"]
                window = _window(array, int([*flawed[:1], *own[:1], 0][0]))
                whole = sum(len(elements) for _, elements in window) == array.size
                extent = " × ".join(map(str, array.shape or (1,)))
                rows = _rows(trace.subject, array, chosen, set(flawed.tolist()), window)
                legend = f"{'' if whole else 'part of '}{extent} elements"
                pictures.append(Picture(f"Who {verb} {array.name}{place}", legend, rows))
    return pictures


def _writer_of_first(trace: Trace, wrong: Mapping[str, NDArray[np.intp]]) -> tuple[int, int]:
    for name, elements in wrong.items():
        touched = touches(trace, name)
        for writer in touched[touched["writes"] & (touched["element"] == elements[0])]:
            return int(writer["block"]), int(writer["thread"])
    return 0, 0


def _window(array: Array, centre: int) -> _Window:
    """The label and the elements of each row that is shown."""
    is_matrix = len(array.shape) > 1
    width = array.shape[-1] if is_matrix else 16
    rows = _around(centre // width, -(-array.size // width), _ROWS)
    columns = _around(centre % width, width, _COLUMNS)
    return [
        (
            f"row {row}" if is_matrix else f"[{row * width}]",
            range(row * width + columns.start, min(row * width + columns.stop, array.size)),
        )
        for row in rows
    ]


def _around(centre: int, extent: int, most: int) -> range:
    start = max(min(centre - most // 2, extent - most), 0)
    return range(start, min(start + most, extent))


def _rows(subject: Subject, array: Array, touched: NDArray[Any], wrong: set[int], window: _Window) -> list[Row]:
    shown = touched[np.isin(touched["element"], [element for _, elements in window for element in elements])]
    visitors: dict[int, set[tuple[int, int]]] = {}
    for element, block, thread in shown[["element", "block", "thread"]].tolist():
        visitors.setdefault(element, set()).add((block, thread))
    rows = [
        Row(label, [_cell(subject, visitors.get(element, set()), element in wrong) for element in elements])
        for label, elements in window
    ]
    if len(array.shape) > 1:
        rows.insert(0, Row("column", [Cell(str(element % array.shape[-1])) for element in window[0][1]]))
    return rows


def _cell(subject: Subject, visitors: set[tuple[int, int]], is_wrong: bool) -> Cell:
    if not visitors:
        cell = Cell("·", "idle")
    elif len(visitors) > 1:
        cell = Cell(f"×{len(visitors)}", "clash")
    else:
        ((block, thread),) = visitors
        corner = np.unravel_index(block, subject.grid, order="F")
        index = np.multiply(corner, subject.block) + np.unravel_index(thread, subject.block, order="F")
        axes = max((axis for axis in range(3) if subject.grid[axis] * subject.block[axis] > 1), default=0) + 1
        cell = Cell(",".join(map(str, index[:axes])), "other" if sum(corner) % 2 else "used")
    return Cell(f"!{cell.text}", "wasted") if is_wrong else cell
