"""Sends to our stand-ins the shell commands that would pass them by. As a script, it is the shell that `make` uses.

It imports nothing of ours, since `make` starts it for every line of a recipe.
"""

from __future__ import annotations

import os
import re
import signal
import sys

COMMANDS = ("nvcc", "compute-sanitizer", "cuda-memcheck", "nvprof", "nsys", "ncu", "nvidia-smi")
_START = r"((?:^|[;&|(`])\s*(?:time\s+)?)"
_BY_PATH = re.compile(rf"""{_START}"?[/$][^\s;&|]*/({"|".join(COMMANDS)})"?(?=\s|$)""", re.MULTILINE)
_HOST_COMPILER_WITH_CUDA = re.compile(
    rf"{_START}(?:/usr/bin/)?(?:[gc]\+\+|g?cc|clang(?:\+\+)?)"
    r"(?=\s(?:[^;&|\n]|\\\n)*?(?:-lcudart|-I\s*\S*/cuda[\d.-]*/+include))",
    re.MULTILINE,
)


def adapted(commands: str) -> str:
    """With `/usr/local/cuda/bin/nvcc` as `nvcc`, and with nvcc in place of a host compiler that uses CUDA's files."""
    return _HOST_COMPILER_WITH_CUDA.sub(r"\1nvcc -forward-unknown-to-host-compiler", _BY_PATH.sub(r"\1\2", commands))


if __name__ == "__main__":
    # Python has chosen to ignore these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv("/bin/sh", ["/bin/sh", *sys.argv[1:-1], adapted(sys.argv[-1])])
