"""How a stand-in says what it lacks, and modules whose names are looked up on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from hpc_magic.errors import Unsupported

_PREFIX = "hpc_magic.emulate."


class Lacking(Unsupported, AttributeError):
    """An `AttributeError` too, so that `hasattr` works."""


def lacking(
    owner: str,
    name: str,
    cure: str = "Check the name in the original's manual. If it is there, run this part on an NVIDIA GPU.",
) -> Lacking:
    """The error for a name that a module or class does not have."""
    return Lacking(f"hpc_magic's stand-in has no {owner.removeprefix(_PREFIX)}.{name}. {cure}")


def refusing(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> Any:
        raise lacking(module, name)

    return refuse


class Partial:
    """A class that has only a part of the original's attributes."""

    if not TYPE_CHECKING:  # Or a misspelt attribute would pass the type check.

        def __getattr__(self, name: str) -> Any:
            raise lacking(type(self).__name__, name)


def submodule(name: str, look_up: Callable[[str], Any] | None = None) -> ModuleType:
    """A module that needs no file. With no `look_up` it can be imported, and refuses each name."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__path__=[], __getattr__=look_up or refusing(name))
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
    return module
