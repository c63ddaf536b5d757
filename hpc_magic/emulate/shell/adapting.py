"""Sends to our stand-ins the shell commands that would pass them by. As a script, it is the shell that make uses.

It imports nothing of ours, since make starts it for every line of a recipe.
"""

from __future__ import annotations

import os
import re
import shlex
import signal
import sys

COMMANDS = ("nvcc", "compute-sanitizer", "cuda-memcheck", "nvprof", "nsys", "ncu", "nvidia-smi")
HEADERS_FILE = "cuda_headers"
"""In the stand-ins' folder: a host compiler's arguments that find CUDA's headers."""

_WORD = re.compile(
    r"""(?:\\.|'[^']*'|`[^`]*`|"(?:\\.|[^"\\])*"|=\([^)]*\)|\$\{[^}]*\}|[^\s;&|()`<>'"\\])+""", re.DOTALL
)
_HERE_DOCUMENT = r"""<<-?[ \t]*['"\\]?(?P<end>\w+).*?^\t*(?P=end)$"""
_WORDS = rf"{_WORD.pattern}(?:[ \t]+(?!\#){_WORD.pattern})*"
_DATA_OR_COMMAND = re.compile(
    rf"{_HERE_DOCUMENT}|\#[^\n]*|[<>)][ \t]*{_WORDS}|(?P<command>{_WORDS})", re.DOTALL | re.MULTILINE
)
_LEADS_IN = re.compile(r"if|then|else|elif|while|do|!|\{|time|env|export|exec|timeout|nice|\d+|\w+=.*|\\\n", re.DOTALL)
_BY_PATH = re.compile(rf"""(\w+=(?=.*/bin/))?"?[/$].*/({"|".join(COMMANDS)})"?""")
_HOST_COMPILER = re.compile(r"(?:.*/)?(?:[gc]\+\+|g?cc|clang(?:\+\+)?)(?:-\d+)?")
_LINKS_CUDA = re.compile(r"(?<!\S)-l ?cudart")
_INCLUDES_CUDA = re.compile(r"(?<!\S)-(?:I|isystem) ?\S*/cuda[\d.-]*\"?/+include")


def adapted(script: str, stand_ins: str) -> str:
    """Only its commands change, and not its strings, comments or here-documents."""

    def change(found: re.Match[str]) -> str:
        words = _WORD.findall(found["command"] or "")
        changed = adapted_words(words, shlex.quote(stand_ins))
        return found[0] if changed == words else " ".join(changed)

    return _DATA_OR_COMMAND.sub(change, script)


def adapted_words(words: list[str], stand_ins: str) -> list[str]:
    """A toolkit's program goes by its name, nvcc links what uses CUDA, and a host compiler finds CUDA's headers."""
    if not words:
        return []
    first, *rest = words
    if by_path := _BY_PATH.fullmatch(first):
        first = (by_path[1] or "") + by_path[2]
    if _LEADS_IN.fullmatch(first):
        return [first, *adapted_words(rest, stand_ins)]
    if _HOST_COMPILER.fullmatch(first):
        if _LINKS_CUDA.search(" ".join(rest)) and "-c" not in rest:
            # nvcc's own -Werror would take the next word for its value.
            return ["nvcc", "-forward-unknown-to-host-compiler", *(word for word in rest if word != "-Werror")]
        if _INCLUDES_CUDA.search(" ".join(rest)):
            return [first, f"@{stand_ins}/{HEADERS_FILE}", *rest]
    return [first, *rest]


if __name__ == "__main__":
    # Python has chosen to ignore these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    folder, *given = sys.argv[1:]
    if len(given) == 2 and given[0] in ("-c", "-ec") and (script := adapted(given[1], folder)) != given[1]:
        given[1], os.environ["PATH"] = script, os.pathsep.join([folder, *os.get_exec_path()])
    os.execv("/bin/sh", ["/bin/sh", *given])
