"""PTX or SASS beside the source lines that it came from."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hpc_magic.notebook import html
from hpc_magic.notebook.html import Html
from hpc_magic.source import MAIN_FILE, Source

if TYPE_CHECKING:
    from hpc_magic.analysis.listing import Listing

_PTX_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_PTX_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")
_SASS_PLACE = re.compile(r'"([^"]*)", line (\d+)')
_FUNCTION = re.compile(r"(?:\.\w+\s+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)|\.text\.([\w$]+):")
_SASS_NOISE = re.compile(r"/\*[^*]*\*/")
_PREDICATE_AND_OPCODE = re.compile(r"(@!?[\w%]+\s+)?([A-Za-z][\w.:]*)(.*)")
_MEMORY = re.compile(r"(ld|st|atom|red|cp)\.(?!param)|(LD|ST)[GSL]?\b|ATOM|RED|LDGSTS")
_LINES_SHOWN = 3000

Place = tuple[str | None, int]
"""A header's name, or None for the source itself, and a line number."""


@dataclass
class Run:
    """Consecutive instructions that come from one source line, or with `function` the start of a function."""

    place: Place | None
    lines: list[str] = field(default_factory=list)
    function: str | None = None


def split_runs(assembly: str, source: Source) -> list[Run]:
    """Instructions and labels by source line. Inlined library code counts for the line that called it."""
    files = dict(_PTX_FILE.findall(assembly))
    runs: list[Run] = []
    place: Place | None = None
    for line in map(str.strip, assembly.split("\n")):
        if line.startswith(".loc") and not line.startswith(".local"):
            cited = [(files.get(index, ""), number) for index, number in _PTX_PLACE.findall(line)]
            place = _users_place(cited, source) or place
        elif line.startswith("//## File"):
            place = _users_place(_SASS_PLACE.findall(line), source) or place
        elif function := _FUNCTION.match(line):
            runs.append(Run(None, function=function[1] or function[2]))
            place = None
        elif runs and (instruction := _instruction(line)):
            if runs[-1].function or runs[-1].place != place:
                runs.append(Run(place))
            runs[-1].lines.append(instruction)
    # A function with no instructions was only declared.
    return [run for run, after in zip(runs, [*runs[1:], None], strict=False) if run.lines or (after and after.lines)]


def _users_place(cited: list[tuple[str, str]], source: Source) -> Place | None:
    for path, number in cited:
        name = path.replace("\\", "/").rpartition("/")[2]
        header = next((header.name for header in source.headers if header.key == name), None)
        if int(number) and (header or name.startswith(MAIN_FILE)):
            return header, int(number)
    return None


def _instruction(line: str) -> str | None:
    text = " ".join(_SASS_NOISE.sub("", line).partition("//")[0].split())
    if text.endswith(":"):
        return text if re.match(r"\$?L_*BB|\.L_x", text) else None
    return None if not text or text[0] in ".{})" or text.startswith("NOP") else text.removesuffix(";").rstrip()


def listing_html(listing: Listing) -> Html:
    """Each source line on the left, and the instructions that it became on the right."""
    source, runs = listing.source, split_runs(listing, listing.source)
    title = "PTX" if re.search(r"^\s*\.version\s", listing, re.MULTILINE) else "SASS"
    if not runs:
        return html.card(title, html.scrolling(html.preformatted(str.__str__(listing)[:100_000])))
    own, others = _split_off(runs, listing.kernel.entry)
    runs = own + others
    rows: list[tuple[object, ...]] = []
    tones: list[html.Tone | None] = []
    room = _LINES_SHOWN
    for run in runs:
        if room <= 0:
            rows.append((html.muted("The rest is left out: ", html.code("print()"), " shows all of it."),))
            break
        if run.function:
            is_own = run.function == listing.kernel.entry
            rows.append((html.code(html.strong(listing.kernel.name if is_own else run.function)),))
        else:
            instructions = html.preformatted(html.join(map(_marked, run.lines[:room]), "\n"))
            rows.append((*_source_cells(run.place, source), instructions))
        tones.append("info" if run.function else None)
        room -= len(run.lines)
    total = sum(not line.endswith(":") for run in own or runs for line in run.lines)
    return html.card(
        title,
        html.scrolling(html.table(rows, align="rll", tones=tones), height=520),
        subtitle=f"{html.count(total, 'instruction')} · memory accesses in bold",
    )


def _split_off(runs: list[Run], function: str) -> tuple[list[Run], list[Run]]:
    """The runs of one function, and all the others."""
    own: list[Run] = []
    others: list[Run] = []
    current = None
    for run in runs:
        current = run.function or current
        (own if current == function else others).append(run)
    return own, others


def _source_cells(place: Place | None, source: Source) -> tuple[object, object]:
    if place is None:
        return "", ""
    file, number = place
    text = (source.line(number, file) or "").strip()[:200]
    shown = html.tag("div", html.code(*html.highlighted(text, source.language)), style="max-width:400px")
    return html.nowrap(html.muted(html.code(f"{file}:{number}" if file else number))), shown


def _marked(instruction: str) -> object:
    parts = _PREDICATE_AND_OPCODE.fullmatch(instruction)
    if instruction.endswith(":") or parts is None:
        return html.muted(instruction)
    predicate, opcode, operands = parts.groups()
    return html.join(["  ", predicate, html.strong(opcode) if _MEMORY.match(opcode) else opcode, operands])
