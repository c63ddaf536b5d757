"""Courses written for a GPU often stray past an array's end, and never find out."""

from __future__ import annotations

from hpc_magic import settings
from hpc_magic.errors import Error, FaultKind, KernelFault


def with_way_out(error: Error, text: str) -> str:
    """An error's text, and for an overrun how to run the course all the same."""
    if settings.KEEP_GOING.is_on or not (isinstance(error, KernelFault) and error.kind == FaultKind.OUT_OF_BOUNDS):
        return text
    return (
        f"{text}\nA GPU often lets an access just outside an array pass. To make that a warning here, "
        f"run %env {settings.KEEP_GOING.name}=1, or export it in a terminal."
    )
