"""Our `compute-sanitizer` and `cuda-memcheck`, which run `check`, and our profilers, which predict."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from hpc_magic.emulate import watching
from hpc_magic.emulate.shell import command_line, products, profiles, running, scripts
from hpc_magic.errors import ArgumentError, Unsupported
from hpc_magic.hardware import gpus

_CHECKERS = ("compute-sanitizer", "cuda-memcheck")
COMMANDS = (*_CHECKERS, "nvprof", "nsys", "ncu")
_NAME_A_REPORT = ("-o", "--output", "--export", "--export-profile")
_READ_A_REPORT = ("-i", "--import", "--import-profile")
_NAME_A_FILE = (*_NAME_A_REPORT, *_READ_A_REPORT, "--log-file", "--save")
_HEEDED = (*_NAME_A_REPORT, "--like", "--error-exitcode", "--tool", "--stats", "-f", "--force-overwrite")
_STARTERS = ("sh", "bash", "make", "env", "time", "mpirun", "mpiexec")
_PYTHON = re.compile(r"python[\d.]*(?:\.exe)?")


def main(tool: str, words: list[str]) -> int:
    """Returns the exit status."""
    does = "runs check, whatever --tool says" if tool in _CHECKERS else "predicts times, and writes no report file"
    running.announce(f"{tool} is hpc_magic's stand-in. It {does}.")
    if not words or words[0] in ("--version", "-V", "-v", "--help", "-h", "status"):
        return 0
    start = next((index for index in range(len(words)) if _is_command(words, index)), None)
    if start is not None:
        return _watch(tool, words[:start], words[start:])
    if words[0] == "export":
        raise Unsupported("The stand-in for nsys has no timeline to export. `nsys stats` prints its table.")
    options = command_line.values_by_option(words)
    named = [options[name] for name in _READ_A_REPORT if name in options]
    if reports := named or [word for word in words if word.endswith(profiles.SUFFIXES) and words[0] == "stats"]:
        _name_ignored(words, _READ_A_REPORT)
        print("\n\n".join(map(profiles.recall, reports)))
        return 0
    if missing := [word for word in words if word.startswith("./") and not Path(word).exists()]:
        raise ArgumentError(f"{tool}: there is no file {missing[-1]} in {Path.cwd()}. Did it compile?")
    example = f"{tool} profile" if tool == "nsys" else tool
    raise ArgumentError(f"{tool} was given no program to run, as in `{example} ./a.out` or `{example} python lab.py`.")


def _watch(tool: str, words: Sequence[str], command: list[str]) -> int:
    options = command_line.values_by_option(words)
    like = None if tool in _CHECKERS else gpus.find(options.get("--like", gpus.default().name)).name
    _name_ignored(words, _HEEDED)
    if _is_python(command[0]):
        running.say("It sees the script's own kernels. CuPy's and PyCUDA's array arithmetic is NumPy's here.")
    program = str(scripts.script_path(Path(command[0])).absolute()) if _is_ours(command[0]) else command[0]
    status, outcomes = watching.run([program, *command[1:]], like)
    text = "\n\n".join(each.text for each in outcomes) or "The program launched no kernel on the simulator."
    print(text)
    if like is not None:
        name = next((options[each] for each in _NAME_A_REPORT if each in options), profiles.UNNAMED)
        profiles.keep(name, f"The last profile of {shlex.join(command)}:\n{text}")
    wanted = options.get("--error-exitcode", "")
    has_failed = wanted.isdigit() and not status and not all(each.ok for each in outcomes)
    return int(wanted) if has_failed else scripts.shell_status(status)


def _name_ignored(words: Sequence[str], heeded: Sequence[str]) -> None:
    names = (word.partition("=")[0] for word in words if word.startswith("-"))
    if ignored := [name for name in dict.fromkeys(names) if name not in heeded]:
        running.say(f"It ignores {', '.join(ignored)}.")


def _is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(word).name) and shutil.which(word))


def _is_ours(word: str) -> bool:
    path = Path(word)
    return bool(path.name) and scripts.script_path(path).is_file() and bool(products.read(scripts.script_path(path)))


def _is_command(words: Sequence[str], index: int) -> bool:
    """An option's value, such as `true` or `test`, may be the name of a command too."""
    word = words[index]
    if word.startswith("-") or (index and words[index - 1] in _NAME_A_FILE):
        return False
    is_meant_to_run = word in _STARTERS or "/" in word
    return _is_python(word) or _is_ours(word) or bool(is_meant_to_run and shutil.which(word))
