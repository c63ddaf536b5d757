"""IPython's ways to run a shell command, with the commands adapted."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from hpc_magic import settings
from hpc_magic.emulate.shell import scripts
from hpc_magic.emulate.shell.adapting import adapted

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@functools.cache
def adapt(shell: InteractiveShell) -> None:
    """`!command`, `lines = !command`, `%%bash` and `%%sh`."""
    system: Callable[..., Any] = shell.system
    getoutput: Callable[..., Any] = shell.getoutput
    expand: Callable[..., str] = shell.var_expand

    def leave_as_it_is(command: str, **named: Any) -> str:
        """Python's variables are expanded once only, and from the frame of the command's own caller."""
        return command

    def run(command: str) -> Any:
        with _setting(vars(shell), "var_expand", leave_as_it_is):
            return system(_prepared(expand(command, depth=1)))

    def capture(command: str, split: bool = True, depth: int = 0) -> Any:
        with _setting(vars(shell), "var_expand", leave_as_it_is), _setting(os.environ, settings.CAPTURED.name, "1"):
            return getoutput(_prepared(expand(command, depth=depth + 1)), split)

    vars(shell).update(system=run, getoutput=capture)
    for name in ("bash", "sh"):
        shell.register_magic_function(_adapting(shell.find_cell_magic(name)), "cell", name)


@contextlib.contextmanager
def _setting(names: MutableMapping[str, Any], name: str, value: object) -> Iterator[None]:
    names[name] = value
    try:
        yield
    finally:
        names.pop(name, None)


def _adapting(magic: Callable[[str, str], Any]) -> Callable[[str, str], Any]:
    return functools.wraps(magic)(lambda line, cell: magic(line, _prepared(cell)))


def _prepared(script: str) -> str:
    scripts.put_first_on_path()
    return adapted(script, settings.STAND_INS.value)
