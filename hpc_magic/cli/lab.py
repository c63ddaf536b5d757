"""`hpc-magic lab`: the lessons, in JupyterLab."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from hpc_magic.cli.lessons import copy_lessons, first_lesson, require


def main(argv: Sequence[str]) -> int:
    """Copy the lessons, then become JupyterLab."""
    parser = argparse.ArgumentParser(
        prog="hpc-magic lab",
        description="Copy the lessons to a folder, never over your edits, and open the first in JupyterLab.",
        epilog="Other options, such as --no-browser or --port 9000, follow the folder and go to JupyterLab.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", nargs="?", default="hpc_magic-lessons", help="default: %(default)s")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    # In `--port 9000` the number is no folder, so ours end at the first option that is not ours.
    foreign = [word.startswith("-") and word not in ("-h", "--help", "--copy-only") for word in argv]
    split = foreign.index(True) if any(foreign) else len(argv)
    options, for_jupyter = parser.parse_args(argv[:split]), argv[split:]
    if not options.copy_only:
        require("jupyterlab")
    folder = Path(options.folder).expanduser().resolve()
    copied = copy_lessons(folder)
    print(f"The lessons are in {folder} ({len(copied)} copied; files that were there are unchanged).", flush=True)
    if options.copy_only:
        return 0
    command = [
        sys.executable,
        *("-m", "jupyterlab"),
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{first_lesson().name}",
        *for_jupyter,
    ]
    if os.name == "posix":
        os.execv(sys.executable, command)  # So that Ctrl-C and other signals reach the server itself.
    return subprocess.call(command)
