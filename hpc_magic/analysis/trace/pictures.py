"""Pictures of one event as grids of short texts, which read as plain text and which a notebook colours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from hpc_magic.analysis.observe.subject import WARP, Array, Subject, lanes_of
from hpc_magic.analysis.trace.counts import SECTOR_BYTES
from hpc_magic.analysis.trace.recording import BRANCH, LOAD, Recording

_LINE_BYTES, _WORD_BYTES, _BANKS = 128, 4, 32
_MAP_SIDE, _SHORT_ROWS = 32, 8

Role = Literal["label", "blank", "idle", "used", "other", "wasted", "clash"]


class Cell(NamedTuple):
    """`role` says how to colour it; its text alone must carry the meaning."""

    text: str
    role: Role = "label"


class Row(NamedTuple):
    """Cells, with a label on their left."""

    label: str
    cells: list[Cell]


@dataclass(frozen=True)
class Picture:
    """A grid. `group` cells belong together, and a gap follows them."""

    title: str
    legend: str
    rows: list[Row]
    group: int = 0

    def __str__(self) -> str:
        margin = max(len(row.label) for row in self.rows)
        width = max(len(cell.text) for row in self.rows for cell in row.cells)
        lines = [f"{self.title}. {self.legend}"]
        for row in self.rows:
            texts = [cell.text.rjust(width) + " " * self.ends_group(index) for index, cell in enumerate(row.cells)]
            lines.append(f"{row.label:>{margin}}  {' '.join(texts)}".rstrip())
        return "\n".join(lines)

    def ends_group(self, column: int) -> bool:
        """Whether a gap follows this column."""
        return self.group > 0 and (column + 1) % self.group == 0


_BLANK, _IDLE, _WASTED = Cell("", "blank"), Cell("·", "idle"), Cell("×", "wasted")


def draw(subject: Subject, recording: Recording, event: Any) -> tuple[Picture, ...]:
    """The lanes of an event, where they went in memory, and what the whole block touched."""
    if event["action"] == BRANCH:
        sides = {lane: event["taken"] >> lane & 1 for lane in lanes_of(event["mask"])}
        first = sides[min(sides)]
        cells = {lane: Cell("A", "used") if side == first else Cell("B", "clash") for lane, side in sides.items()}
        return (_lanes(subject, event, "side", cells),)
    array = recording.arrays[event["array"]]
    starts = {lane: int(event["phase"] + event["offsets"][lane]) for lane in lanes_of(event["mask"])}
    words: dict[int, list[int]] = defaultdict(list)
    for lane, start in starts.items():
        for word in range(start // _WORD_BYTES, (start + int(event["width"]) - 1) // _WORD_BYTES + 1):
            words[word].append(lane)
    if array.space == "shared":
        name, memory = "bank", _banks(words, event)
        targets = {lane: start // _WORD_BYTES % _BANKS for lane, start in starts.items()}
    else:
        name, memory = "sector", _sectors(words, array, int(event["phase"]))
        sectors = sorted({start // SECTOR_BYTES for start in starts.values()})
        targets = {lane: sectors.index(start // SECTOR_BYTES) for lane, start in starts.items()}
    lanes = _lanes(subject, event, name, {lane: Cell(str(target), "used") for lane, target in targets.items()})
    return lanes, memory, _elements(subject, recording, event, array)


def _numbers(values: Iterable[int]) -> list[Cell]:
    return [Cell(str(value)) for value in values]


def _lanes(subject: Subject, event: Any, name: str, cells: dict[int, Cell]) -> Picture:
    lanes = range(min(WARP, subject.threads - WARP * int(event["warp"])))
    rows = [Row("lane", _numbers(lanes)), Row(name, [cells.get(lane, _IDLE) for lane in lanes])]
    masked = len(lanes) - len(cells)
    return Picture("Lanes", f"A dot marks a masked lane: {masked} here." if masked else "No lane is masked.", rows, 8)


def _users(users: Sequence[int], role: Role = "used") -> Cell:
    return Cell(f"{min(users)}{'+' if len(set(users)) > 1 else ''}", role)


def _sectors(words: dict[int, list[int]], array: Array, phase: int) -> Picture:
    per_line, per_sector = _LINE_BYTES // _WORD_BYTES, SECTOR_BYTES // _WORD_BYTES
    moved = {word // per_sector for word in words}
    rows = []
    for line in sorted({word // per_line for word in words}):
        cells = [
            _users(words[word]) if word in words else _WASTED if word // per_sector in moved else _IDLE
            for word in range(line * per_line, (line + 1) * per_line)
        ]
        rows.append(Row(array.element((line * _LINE_BYTES - phase) // array.itemsize), cells))
    legend = "A cell is 4 bytes and shows its lane (+ for several); 8 make a sector. × is moved for nothing."
    return Picture("Sectors", legend, rows, per_sector)


def _banks(words: dict[int, list[int]], event: Any) -> Picture:
    queues: list[list[Cell]] = [[] for _ in range(_BANKS)]
    needed = int(event["cost"] - event["excess"])
    for word, lanes in sorted(words.items(), key=lambda item: item[1]):
        queue = queues[word % _BANKS]
        queue.append(_users(lanes, "clash" if event["excess"] and len(queue) >= needed else "used"))
    rows = [Row("bank", _numbers(range(_BANKS)))]
    for depth in range(max(map(len, queues))):
        rows.append(Row(f"word {depth + 1}", [queue[depth] if depth < len(queue) else _IDLE for queue in queues]))
    legend = "A bank serves one word a pass. A cell shows the lane that wants it (+ for several, which is free)."
    return Picture("Banks", legend, rows, 8)


def _elements(subject: Subject, recording: Recording, event: Any, array: Array) -> Picture:
    touches = recording.touches(array.name, line=event["line"], block=event["block"], action=event["action"])
    width = array.shape[-1] if len(array.shape) > 1 else min(array.size, _MAP_SIDE)
    mine = touches.element[touches.thread // WARP == event["warp"]]
    rows = _window(touches.element // width, mine // width, -(-array.size // width), _SHORT_ROWS)
    columns = _window(touches.element % width, mine % width, width, _MAP_SIDE)
    shown = touches[np.isin(touches.element // width, rows) & np.isin(touches.element % width, columns)]
    threads: dict[int, list[int]] = defaultdict(list)
    for element, thread in zip(shown["element"].tolist(), shown["thread"].tolist(), strict=True):
        threads[element].append(thread)

    def cell(element: int) -> Cell:
        if element not in threads:
            return _IDLE if element < array.size else _BLANK
        own = [thread for thread in threads[element] if thread // WARP == event["warp"]]
        several = "+" if len(set(threads[element])) > 1 else ""
        return Cell(f"{min(own or threads[element])}{several}", "used" if own else "other")

    is_matrix = len(array.shape) > 1
    grid = [Row("column" if is_matrix else "+", _numbers(columns))]
    for row in rows:
        label = f"row {row}" if is_matrix else array.element(row * width)
        grid.append(Row(label, [cell(row * width + column) for column in columns]))
    first = WARP * int(event["warp"])
    legend = (
        f"The thread that {'reads' if event['action'] == LOAD else 'writes'} each on this line (+ for several). "
        f"This warp has threads {first}-{min(first + WARP, subject.threads) - 1}."
    )
    if len(shown) < len(touches):
        legend += " The block touches more than is shown."
    return Picture(f"Elements of {array.name}", legend, grid)


def _window(touched: Any, preferred: Any, extent: int, short: int) -> list[int]:
    """The indices to show along one axis: all of a `short` one; else touched ones, the chosen warp's first."""
    if extent <= short:
        return list(range(extent))
    return sorted(list(dict.fromkeys([*np.unique(preferred).tolist(), *np.unique(touched).tolist()]))[:_MAP_SIDE])
