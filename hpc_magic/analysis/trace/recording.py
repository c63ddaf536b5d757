"""The individual requests and branches that a trace kept, for pictures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.analysis.observe.subject import WARP, Array

ACTIONS = ("load", "store", "atomic", "branch")
LOAD, STORE, ATOMIC, BRANCH = range(len(ACTIONS))
EVENT = np.dtype(
    [
        ("block", "i8"),
        *((name, "i4") for name in ("warp", "line", "action", "array", "width", "cost", "excess", "phase")),
        ("mask", "u4"),
        ("taken", "u4"),
        ("offsets", "i8", WARP),
    ]
)
"""A `callbacks.Event` with its site looked up: `action` indexes `ACTIONS`, and `width` is one lane's bytes."""


@dataclass(frozen=True, eq=False)
class Recording:
    """Events in the order in which they ran. Once half its room is used, it keeps only first and costliest ones."""

    events: NDArray[Any]
    arrays: tuple[Array, ...]
    complete: bool

    def lines(self) -> list[int]:
        """The lines that have events."""
        return [line for line in self.choices("line") if line]

    def choices(self, field: str, **fixed: int) -> list[int]:
        """The values that `field` has among the events that match `fixed`."""
        return [int(value) for value in np.unique(self.events[field][self._matching(fixed)])]

    def select(self, **fixed: int) -> NDArray[Any]:
        """The events whose fields have these values."""
        return self.events[self._matching(fixed)]

    def touches(self, name: str, **fixed: int) -> np.recarray[Any, Any]:
        """One record for each element that a thread touched, among the events that match `fixed`."""
        index = next(index for index, array in enumerate(self.arrays) if array.name == name and array.space != "local")
        events, itemsize = self.select(array=index, **fixed), self.arrays[index].itemsize
        rows, lanes = np.nonzero(events["mask"][:, None] >> np.arange(WARP, dtype="u4") & 1)
        # A vector access covers several elements.
        spans = np.maximum(events["width"][rows] // itemsize, 1).astype(np.intp)
        rows, lanes = np.repeat(rows, spans), np.repeat(lanes, spans)
        within = np.arange(len(rows)) - np.repeat(np.cumsum(spans) - spans, spans)
        columns = {
            "block": events["block"][rows].astype(np.int64),
            "thread": events["warp"][rows].astype(np.int64) * WARP + lanes,
            "element": events["offsets"][rows, lanes] // itemsize + within,
            "line": events["line"][rows],
            "writes": events["action"][rows] != LOAD,
        }
        records = np.empty(len(rows), [(field, values.dtype) for field, values in columns.items()])
        for field, values in columns.items():
            records[field] = values
        return records.view(np.recarray)

    def _matching(self, fixed: dict[str, int]) -> NDArray[np.bool_]:
        matches = np.ones(len(self.events), bool)
        for field, value in fixed.items():
            matches &= self.events[field] == value
        return matches
