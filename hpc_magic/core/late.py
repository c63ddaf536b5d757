"""Reaches the layers above and beside the core by name, at the moment of use."""

from __future__ import annotations

import importlib
from typing import Any


def late(module: str, name: str) -> Any:
    """`hpc_magic.<module>.<name>`, imported now."""
    return getattr(importlib.import_module(f"hpc_magic.{module}"), name)


class Displayed:
    """Gives a class the HTML that `hpc_magic.notebook.reprs` has for it."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(late("notebook.reprs", "html_of")(self))
