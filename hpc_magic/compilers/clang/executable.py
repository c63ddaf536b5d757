"""The clang inside the `ziglang` wheel, started directly."""

from __future__ import annotations

import functools
import importlib.util
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hpc_magic.errors import DeviceUnavailable

CURE = "pip install 'ziglang>=0.15.2,<0.16'"


@functools.cache
def _program() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin).with_name("zig.exe" if os.name == "nt" else "zig")
    return path if path.is_file() else None


def _required() -> Path:
    program = _program()
    if program is None:
        _program.cache_clear()  # The user may install it without restarting.
        raise DeviceUnavailable(f"This needs clang, which comes in the ziglang package, and that is missing: {CURE}")
    return program


def available() -> bool:
    """Whether clang is installed."""
    return _program() is not None


def identity() -> tuple[str, int, int]:
    """What tells one build of clang from another, for cache keys."""
    program = _required()
    status = program.stat()
    return str(program), status.st_size, status.st_mtime_ns


def include_directory() -> Path:
    """clang's freestanding headers, such as `stdint.h`, which it does not find by itself."""
    return _required().parent / "lib" / "include"


def run(
    arguments: Sequence[str | os.PathLike[str]], stdin: str | bytes = b"", cwd: str | os.PathLike[str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run clang. The caller judges `returncode`; `stdout` and `stderr` are bytes."""
    program = _required()
    data = stdin.encode("utf-8", "replace") if isinstance(stdin, str) else stdin
    try:
        return subprocess.run([program, "clang", *arguments], input=data, capture_output=True, cwd=cwd, check=False)
    except OSError as error:
        raise DeviceUnavailable(f"Cannot start {program}: {error.strerror}. Try {CURE} --force-reinstall") from None
