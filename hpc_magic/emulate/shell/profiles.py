"""Keeps a profiler's table in our cache, for the command that would read its report file."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from hpc_magic import cache
from hpc_magic.errors import ArgumentError

SUFFIXES = (".nsys-rep", ".qdrep", ".sqlite", ".ncu-rep", ".nvvp", ".nvprof", ".prof")
UNNAMED = "report1"


def keep(name: str, text: str) -> None:
    """It replaces that of an earlier run."""
    _place(name).parent.mkdir(exist_ok=True)
    _place(name).write_text(text, "utf-8")


def recall(name: str) -> str:
    """Raises unless a stand-in has profiled under this name."""
    if not _place(name).exists():
        raise ArgumentError(
            f"No stand-in has profiled under the name {name}, and they read no report of NVIDIA's. "
            "Profile the program again, with that name after -o."
        )
    return _place(name).read_text("utf-8")


def _place(name: str) -> Path:
    """nsys numbers the reports that have no name. We keep the latest."""
    path = Path(name).absolute()
    stem = path.stem if path.suffix in SUFFIXES else path.name
    key = path.with_name(UNNAMED if re.fullmatch(r"report\d+", stem) else stem)
    return cache.writable_directory() / "profiles" / hashlib.sha256(os.fsencode(key)).hexdigest()
