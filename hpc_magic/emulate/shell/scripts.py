"""Scripts that start our stand-ins, and the environment in which child processes find them."""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
import tempfile
from pathlib import Path

from hpc_magic import cache, settings
from hpc_magic.compilers.nvrtc import library
from hpc_magic.emulate import distributions
from hpc_magic.emulate.shell import adapting

IS_WINDOWS = sys.platform == "win32"
WARNING_HEADER = Path(__file__).with_name("not_the_stand_in.h")
_STARTUP = Path(__file__).with_name("startup")


def starter(command: str, with_own_path: bool = False) -> str:
    """The text of a script. The shell reads nothing that is added after it."""
    start = f"-P -m {__package__} {command}"
    if IS_WINDOWS:
        own_path = '"%~f0"' * with_own_path
        return f'@"{sys.executable}" {start} {own_path} %*\n@exit /b %errorlevel%\n'
    own_path = '"$0"' * with_own_path
    return f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {start} {own_path} "$@"\n'


def shell_status(returncode: int) -> int:
    """A shell reports an end by a signal as 128 and its number."""
    return returncode if returncode >= 0 else 128 - returncode


def script_path(path: Path) -> Path:
    """Windows runs a script only if its name says what it is."""
    return path.with_name(f"{path.name.removesuffix('.exe').removesuffix('.cmd')}.cmd") if IS_WINDOWS else path


def save(path: Path, text: str) -> None:
    """Replace the file at once, since another process may be running it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "script")
        draft.write_text(text, encoding="utf-8")
        draft.chmod(0o755)
        draft.replace(script_path(path))


def expose() -> None:
    """Put the commands first on this process's PATH, and have the Pythons that it starts reroute their imports."""
    folder = cache.writable_directory() / "commands" / hashlib.sha256(os.fsencode(sys.executable)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    for command in adapting.COMMANDS:
        save(folder / command, starter(command))
    os.environ[settings.STAND_INS.name] = str(folder)
    put_first_on_path()
    distributions.declare(folder)
    for first in (folder, _STARTUP):
        _put_first("PYTHONPATH", str(first), os.pathsep)
    if not IS_WINDOWS:
        headers = library.include_dirs() if library.available() else ()
        save(folder / adapting.HEADERS_FILE, shlex.join(f"-idirafter{each}" for each in headers))
        _put_first(settings.NVCC_PREPEND_FLAGS.name, f'-include "{WARNING_HEADER}"', " ")
    if sys.platform == "linux" and shlex.quote(str(folder)) == str(folder):  # make would split another path.
        shell = shlex.join([sys.executable, "-IS", adapting.__file__, str(folder)])
        save(folder / "sh-for-make", f'#!/bin/sh\nexec {shell} "$@"\n')
        # make reads this before the user's Makefile, whose own SHELL then wins.
        flags, evaluation = os.environ.get("MAKEFLAGS", ""), f"--eval=SHELL:={folder}/sh-for-make"
        os.environ["MAKEFLAGS"] = flags if evaluation in flags else f"{flags} {evaluation}".strip()


def put_first_on_path() -> None:
    """Notebooks often put a toolkit there afterwards."""
    _put_first("PATH", settings.STAND_INS.value, os.pathsep)


def _put_first(variable: str, first: str, separator: str) -> None:
    listed = separator + os.environ.get(variable, "") + separator
    others = listed.replace(separator + first + separator, separator)
    os.environ[variable] = (first + others).rstrip(separator)
