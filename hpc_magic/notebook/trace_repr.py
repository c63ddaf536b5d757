"""Draws a trace: the source as a heat map, and pictures of single requests."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from hpc_magic.analysis.trace.counts import Counts
from hpc_magic.analysis.trace.pictures import Cell, Picture
from hpc_magic.analysis.trace.result import Trace
from hpc_magic.analysis.trace.view import TraceView
from hpc_magic.notebook import html
from hpc_magic.notebook.html import Html, Tone
from hpc_magic.notebook.report_repr import lines_around

_FAINTEST, _STRONGEST = 0.08, 0.45
_CELL_STYLES = {
    "label": "opacity:.6",
    "blank": "",
    "idle": "opacity:.45",
    "used": f"background:{html.fill('info', 0.4)}",
    "other": f"background:{html.fill('plain', 0.16)}",
    "wasted": f"background:{html.fill('bad', 0.16)}",
    "clash": f"background:{html.fill('warn', 0.45)}",
}


class _Column(NamedTuple):
    """`amount` sets a cell's heat, and whether it is shown at all."""

    title: str
    meaning: str
    amount: Callable[[Counts], float]
    is_costly: Callable[[Counts], bool] = lambda counts: False
    text: Callable[[Counts], str] | None = None


_COLUMNS = (
    _Column("requests", "Global memory instructions, one for each warp", lambda c: c.requests),
    _Column("sectors", "Blocks of 32 bytes moved", lambda c: c.sectors, lambda c: c.wastes_sectors),
    _Column(
        "used",
        "The share of the bytes moved that threads asked for",
        lambda c: c.sectors,
        lambda c: c.wastes_sectors,
        lambda c: f"{c.efficiency:.0%}",
    ),
    _Column("shared", "Shared memory instructions, one for each warp", lambda c: c.shared_requests),
    _Column("conflicts", "Extra passes for bank conflicts", lambda c: c.conflicts, lambda c: True),
    _Column("divergent", "Branches that split a warp", lambda c: c.divergent_branches, lambda c: c.diverges),
    _Column(
        "lanes",
        "Active lanes of 32, on average",
        lambda c: c.instructions,
        text=lambda c: f"{c.active_lanes:.0f}",
    ),
    _Column("flops", "Floating-point operations; a fused multiply-add is two", lambda c: c.flops),
)


def trace_html(trace: Trace) -> Html:
    """The card of a `Trace`."""
    verdict = trace.judgement
    worst = None
    if verdict.line in trace.recording.lines():
        view = trace.view()
        worst = html.details(f"The costliest step: {view.title}", _view(view))
    return _card(
        trace, heat_map(trace), worst, html.paragraph(html.muted("Call .explore() to step through the warps."))
    )


def overview_html(trace: Trace, line: int | None) -> Html:
    """The verdict and the heat map, with `line` marked."""
    return _card(trace, heat_map(trace, line))


def view_html(view: TraceView) -> Html:
    """The card of a `TraceView`."""
    source = view.subject.source
    code = html.listing(source.text, source.language, source.first_line, only=[view.line])
    return html.card(html.code(view.subject.kernel), code, _view(view), subtitle=view.title)


def heat_map(trace: Trace, chosen: int | None = None) -> Html:
    """The source, with each line's counts tinted by their share of the largest."""
    source, columns = trace.subject.source, [column for column in _COLUMNS if column.amount(trace.total)]
    peaks = [max(map(column.amount, trace.lines.values()), default=0) for column in columns]
    beside = {
        line: [_heat(column, counts, peak) for column, peak in zip(columns, peaks, strict=True)]
        for line, counts in trace.lines.items()
    }
    marked = trace.judgement.line if chosen is None else chosen
    tone: Tone = "warn" if chosen is None else "info"
    header = [html.tag("div", column.title, title=column.meaning, style="text-align:right") for column in columns]
    listing = html.listing(
        source.text,
        source.language,
        source.first_line,
        only=lines_around(source, trace.lines),
        tones={} if marked is None else {marked: tone},
        beside=beside,
        header=header,
    )
    totals = [f"{column.amount(trace.total):,} {column.title}" for column in columns if column.text is None]
    return html.join([listing, html.paragraph(html.muted("In all: ", ", ".join(totals))) if totals else None])


def _card(trace: Trace, *body: object) -> Html:
    verdict = trace.judgement
    tone: Tone = "good" if verdict.kind == "good" else "warn"
    sentence = html.strong(verdict.text[0].upper(), verdict.text[1:], ". ")
    notes = [html.note(sentence, verdict.advice, tone=tone)]
    if trace.caveat:
        notes.append(html.note(html.badge("faulty", "bad"), " ", trace.caveat, tone="bad"))
    top = html.tag("div", *notes, style="max-width:760px")
    subtitle = f"traced {trace.extent} on the simulator"
    return html.card(html.code(trace.subject.kernel), top, *body, subtitle=subtitle, tone=tone)


def _heat(column: _Column, counts: Counts, peak: float) -> Html:
    amount = column.amount(counts)
    if not amount:
        return Html("")
    is_costly = column.is_costly(counts)
    style = "text-align:right;white-space:nowrap;line-height:17px;margin:0 -7px;padding:0 7px"
    if column.text is None or is_costly:
        strength = _FAINTEST + (_STRONGEST - _FAINTEST) * amount / peak
        style += f";background:{html.fill('bad' if is_costly else 'info', strength)}"
    text = column.text(counts) if column.text else f"{amount:,}"
    return html.tag("div", html.strong("! ", text) if is_costly else text, style=style)


def _view(view: TraceView) -> Html:
    summary = html.paragraph(view.summary[0].upper(), view.summary[1:], ".")
    return html.join([summary, *map(_picture, view.pictures)])


def _picture(picture: Picture) -> Html:
    margin = max(len(row.label) for row in picture.rows)
    width = max(3, *(len(cell.text) for row in picture.rows for cell in row.cells))
    lines = []
    for row in picture.rows:
        parts: list[object] = [html.muted(row.label.rjust(margin), " ")]
        for column, cell in enumerate(row.cells):
            parts += [_cell(cell, width), " " if picture.ends_group(column) else None]
        lines.append(html.join(parts))
    grid = html.preformatted(html.tag("span", html.join(lines, "\n"), style="font-size:11px"))
    return html.join([html.heading(picture.title, " ", html.muted(picture.legend)), grid])


def _cell(cell: Cell, width: int) -> Html:
    return html.tag("span", cell.text.center(width), style=f"{_CELL_STYLES[cell.role]};margin:1px;padding:1px")
