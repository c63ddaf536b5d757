"""Defaults for the flags of program cells, as nvcc4jupyter has them."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from hpc_magic.errors import ArgumentError


class Profiler(enum.Enum):
    """The profiler that `--profile` runs on a GPU: Nsight Compute or Nsight Systems."""

    NCU = "ncu"
    NSYS = "nsys"


@dataclass
class Defaults:
    """What a cell gets for each flag that it leaves out."""

    profiler: Profiler = Profiler.NCU
    compiler_args: str = ""
    profiler_args: str = ""


defaults = Defaults()


def set_defaults(
    profiler: Profiler | str | None = None, compiler_args: str | None = None, profiler_args: str | None = None
) -> None:
    """Set the defaults of `--profiler`, `--compiler-args` and `--profiler-args`. None leaves one as it is."""
    for name, value in (("compiler_args", compiler_args), ("profiler_args", profiler_args)):
        if value is not None and not isinstance(value, str):
            raise ArgumentError(f"{name} is one string, as on a command line, not {value!r}.")
    if profiler is not None:
        defaults.profiler = profiler_named(profiler)
    if compiler_args is not None:
        defaults.compiler_args = compiler_args
    if profiler_args is not None:
        defaults.profiler_args = profiler_args


def profiler_named(name: Profiler | str) -> Profiler:
    """The profiler of this name. nvcc4jupyter's own enum, imported before we were loaded, works too."""
    try:
        return Profiler(getattr(name, "value", name))
    except ValueError:
        raise ArgumentError(f"There is no profiler {name!r}: choose ncu or nsys.") from None
