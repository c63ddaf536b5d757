"""IPython's ways to run a shell command, with the commands adapted."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hpc_magic import settings
from hpc_magic.emulate.shell import scripts
from hpc_magic.emulate.shell.adapting import adapted

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@functools.cache
def adapt(shell: InteractiveShell) -> None:
    """`!command`, `lines = !command`, `%%bash` and `%%sh`."""
    expand: Callable[..., str] = shell.var_expand
    getoutput: Callable[..., Any] = shell.getoutput

    def expand_and_adapt(command: str, depth: int = 0, **named: Any) -> str:
        scripts.put_first_on_path()
        return adapted(expand(command, depth + 1, **named))

    def capture(command: str, split: bool = True, depth: int = 0) -> Any:
        os.environ[settings.CAPTURED.name] = "1"
        try:
            return getoutput(command, split, depth + 1)
        finally:
            del os.environ[settings.CAPTURED.name]

    vars(shell).update(var_expand=expand_and_adapt, getoutput=capture)
    for name in ("bash", "sh"):
        shell.register_magic_function(_adapting(shell.find_cell_magic(name)), "cell", name)


def _adapting(magic: Callable[[str, str], Any]) -> Callable[[str, str], Any]:
    return functools.wraps(magic)(lambda line, cell: magic(line, adapted(cell)))
