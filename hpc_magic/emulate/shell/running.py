"""Runs an executable of our `nvcc` with this process's own input and output, and reports what went wrong."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpc_magic import settings
from hpc_magic.core import registry
from hpc_magic.emulate import watching
from hpc_magic.emulate.overruns import with_way_out
from hpc_magic.emulate.shell import products, scripts
from hpc_magic.errors import ArgumentError, Unsupported
from hpc_magic.hardware import gpus
from hpc_magic.hardware.gpus import Gpu
from hpc_magic.programs.arguments import sort_arguments
from hpc_magic.programs.failures import ProgramError
from hpc_magic.programs.program import built

CLOSED_PIPE = 13
"""The signal that ends a program whose reader, such as `head`, has seen enough."""


def say(text: str) -> None:
    """Our own words stay out of a program's output."""
    print(text, file=sys.stderr, flush=True)


def announce(text: str) -> None:
    """Say that this is a stand-in, unless the words would land in a notebook's variable."""
    if not settings.CAPTURED.value:
        say(text)


def main(command: Sequence[str]) -> int:
    """Returns the exit status."""
    if (request := watching.request()) is None:
        announce(f"[{Path(command[0]).name} runs on hpc_magic's simulator, whose times are not a GPU's.]")
        return _run(command)[0]
    gpu = gpus.find(request.like) if request.like else None
    status, results = _run(command, "predict" if gpu else "check", gpu)
    request.answer(results)
    return status


def _run(command: Sequence[str], observe: str | None = None, gpu: Gpu | None = None) -> tuple[int, list[Any]]:
    """The exit status, and what was observed of each kernel."""
    found = products.read(scripts.script_path(Path(command[0])))
    if not found:
        raise ArgumentError(f"{command[0]} is not from the stand-in for nvcc. Compile it again.")
    arguments = sort_arguments(found[0].words)
    with built(found[0].units, arguments, registry.device("cuda:sim"), observe, gpu, attached=True) as program:
        if program.reads_input and os.isatty(0):
            say(f"[It reads its input. Jupyter's ! cannot take typing: there, write !echo 1 2 | {command[0]}]")
        status = program.run_attached(command, settings.KEEP_GOING.is_on)
        verdict, results = program.verdict(status), program.results()
    for warning in verdict.warnings:
        say(f"warning: {warning}")
    ending = verdict.error.returncode if isinstance(verdict.error, ProgramError) else 0
    if verdict.error is not None and not (ending > 0 or ending == -CLOSED_PIPE):
        say(with_way_out(verdict.error, f"{type(verdict.error).__name__}: {verdict.error}"))
    if isinstance(verdict.error, Unsupported):
        return 1, results
    return scripts.shell_status(status), results
