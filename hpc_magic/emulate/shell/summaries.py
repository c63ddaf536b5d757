"""What our sanitizers and profilers print."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpc_magic.analysis.units import format_time
from hpc_magic.errors import format_bytes

if TYPE_CHECKING:
    from hpc_magic.analysis.check import Report
    from hpc_magic.analysis.predict import Prediction

_HEADINGS = ("kernel", "launches", "predicted time", "share", "bound by", "occupancy", "flops", "DRAM", "L2")


def of_reports(reports: Sequence[Report]) -> str:
    """One for each kernel. Those with findings come last."""
    return "\n\n".join(map(repr, sorted(reports, key=lambda report: not report.ok)))


def of_predictions(predictions: Sequence[Prediction]) -> str:
    """A table with a row for each kernel, and advice."""
    ordered = sorted(predictions, key=lambda each: -(each.seconds or 0))
    total = sum(each.seconds or 0 for each in ordered)
    rows = [_HEADINGS, *(_row(each, total) for each in ordered)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"Predicted for the {ordered[0].gpu.title}, without copies or host code. For others, profile with --like t4."
    ]
    for name, *figures in rows:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    for each in ordered:
        remarks = [each.reason, each.caveat, *map(str, each.advice[:1])]
        lines += [f"{each.kernel}: {remark}" for remark in remarks if remark]
    return "\n".join(lines)


def _row(prediction: Prediction, total: float) -> tuple[str, ...]:
    start = prediction.kernel, f"{prediction.launches:,}"
    if not prediction.seconds:
        return (*start, "no prediction", *[""] * (len(_HEADINGS) - 3))
    time = format_time(prediction.seconds), f"{prediction.seconds / total:.0%}", str(prediction.bottleneck)
    traffic = (format_bytes(round(prediction.bytes.get(level, 0))) for level in ("dram", "l2"))
    return (*start, *time, f"{prediction.occupancy.share:.0%}", f"{prediction.flops:,.0f}", *traffic)
