"""`hpc-magic emulate COMMAND...`: what `%load_ext hpc_magic.emulate` does, for one command."""

from __future__ import annotations

import argparse
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence

from hpc_magic import settings
from hpc_magic.emulate.activation import activate
from hpc_magic.emulate.shell.adapting import adapted_words
from hpc_magic.emulate.shell.scripts import shell_status
from hpc_magic.errors import ArgumentError


def main(arguments: Sequence[str]) -> int:
    """Returns the command's exit status."""
    parser = argparse.ArgumentParser(
        "hpc-magic emulate", description="Run a command with nvcc, Numba, PyCUDA and CuPy on the simulator."
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: make, ./a.out, python lab.py, or bash")
    command = parser.parse_args(arguments).command
    if not command:
        parser.error("give a command, as in: hpc-magic emulate make")
    print(activate("Set HPC_MAGIC_DEVICE=cuda:sim"), file=sys.stderr)
    if settings.STAND_INS.value:
        command = adapted_words(command, settings.STAND_INS.value)
    program = shutil.which(command[0])
    if program is None:
        raise ArgumentError(f"There is no command {command[0]}.")
    with subprocess.Popen([program, *command[1:]]) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command gets it too, and decides for itself.
    return shell_status(child.returncode)
