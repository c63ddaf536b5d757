"""A class's marks as CSV, in which whatever a student wrote stays text in a spreadsheet."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TextIO

_REMARK_LENGTH = 400
# Where lists are separated by semicolons, a spreadsheet starts a new cell after one, even inside quotes.
_BEFORE_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER_OR_DATE = re.compile(r"[\d\s.,:/%$€£eE+-]+|true|false", re.IGNORECASE)


class Mark(NamedTuple):
    """What became of one puzzle in one notebook. `timeout` and `error` mean that there is no verdict."""

    status: Literal["passed", "failed", "missing", "timeout", "error"]
    remark: str = ""


class Marksheet:
    """One row for each notebook, written at once, so that an interrupted run keeps what it has."""

    def __init__(self, file: TextIO, puzzles: Sequence[str]) -> None:
        self._file, self._puzzles = file, puzzles
        self._writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        self._write(["notebook", "score", "out_of", *puzzles, "remarks"])

    def add(self, notebook: str, marks: Mapping[str, Mark]) -> None:
        """Write a notebook's row."""
        statuses = [marks[name].status for name in self._puzzles]
        sharing: dict[str, list[str]] = {}
        for name in self._puzzles:
            if marks[name].remark:
                sharing.setdefault(_shortened(marks[name].remark), []).append(name)
        remarks = [
            remark if len(names) == len(self._puzzles) else f"[{', '.join(names)}] {remark}"
            for remark, names in sharing.items()
        ]
        self._write([notebook, statuses.count("passed"), len(statuses), *statuses, " ".join(remarks)])

    def _write(self, cells: list[str | int]) -> None:
        self._writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
        self._file.flush()


def printable(text: str) -> str:
    """`text` on one line, with control and undecodable characters spelled as escapes."""
    return "".join(ascii(each)[1:-1] if unicodedata.category(each)[0] == "C" else each for each in text)


def as_text(text: str) -> str:
    """`text`, with an apostrophe wherever a spreadsheet would see a formula or a number begin."""
    text = printable(text)
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _BEFORE_FORMULA.sub(r"\1'", text)


def _shortened(remark: str) -> str:
    remark = " ".join(remark.split())
    return remark if len(remark) <= _REMARK_LENGTH else f"{remark[:_REMARK_LENGTH]}..."
