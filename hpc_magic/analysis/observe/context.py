"""What an observer knows about a launch beyond its PTX, and how it names the simulator's regions."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpc_magic.analysis.observe.subject import Array, Subject
from hpc_magic.compilers import dwarf, dwarf_types, local_arrays
from hpc_magic.simulator.observer import Plan, Region
from hpc_magic.source import Source

_SPACES = {"const": "constant", "param": "local"}
_Layout = tuple[tuple[int, ...], int]
"""A shape, and the bytes of one element."""


@dataclass(frozen=True)
class Argument:
    """What was passed for a pointer parameter. It is `const` if no parameter may write its memory."""

    shape: tuple[int, ...]
    const: bool
    unset: bool


@dataclass(frozen=True)
class Context:
    """`arguments` go by parameter index. `unset` holds more of the simulator's windows that nothing has written."""

    kernel: str
    source: Source
    debug_ptx: str = ""
    unset: Sequence[Any] = ()
    arguments: Mapping[int | None, Argument] = field(default_factory=dict)

    def subject(self, plan: Plan) -> Subject:
        """The launch, as results describe it."""
        sample = tuple(plan.blocks) if len(plan.blocks) < math.prod(plan.grid) else None
        return Subject(self.kernel, self.source, plan.grid, plan.block, sample)

    def is_unset(self, region: Region) -> bool:
        """Whether it starts with no defined contents."""
        argument = self.arguments.get(region.parameter)
        return region.space == "shared" or bool(argument and argument.unset) or region.window in self.unset

    def is_const(self, region: Region) -> bool:
        """Whether the kernel has promised not to write it."""
        argument = self.arguments.get(region.parameter)
        return region.space == "const" or bool(argument and argument.const)

    def arrays(self, plan: Plan) -> list[Array]:
        """Each region as the source declares it, under a name of its own."""
        arrays: dict[str, Array] = {}
        for region in plan.regions:
            array = self._array(region)
            while array.name in arrays and array.space != "local":
                array = dataclasses.replace(array, name=f"{array.name}'")
            arrays[array.name if array.space != "local" else f"#{len(arrays)}"] = array
        return list(arrays.values())

    def _array(self, region: Region) -> Array:
        space, name = _SPACES.get(region.space, region.space), region.name
        if region.space == "local":
            name = local_arrays.source_name(region.symbol or name) or ""
        layouts = _declared(self.debug_ptx).get(name, []) if region.parameter is None else []
        for shape, itemsize in layouts:
            if math.prod(shape) * itemsize == region.nbytes and 0 not in shape:
                return Array(name, space, shape, itemsize, nested=True)
        itemsize = region.itemsize or next((itemsize for shape, itemsize in layouts if 0 in shape), 0)
        itemsize = itemsize or (4 if region.nbytes % 4 == 0 else 1)
        shape = (region.nbytes // itemsize,)
        if argument := self.arguments.get(region.parameter):
            # Trailing axes may be the lanes of a vector type.
            fitting = [argument.shape[:axes] for axes in range(len(argument.shape), 0, -1)]
            shape = next((each for each in fitting if math.prod(each) == shape[0]), shape)
        is_extern = re.search(rf"\bextern\b[^;]*\b{re.escape(name)}\s*\[", self.source.text) is not None
        return Array(name, space, shape, itemsize, dynamic=space == "shared" and (is_extern or bool(region.itemsize)))


@functools.lru_cache(maxsize=8)
def _declared(debug_ptx: str) -> dict[str, list[_Layout]]:
    """The layouts of the variables of each name."""
    layouts: dict[str, list[_Layout]] = {}
    for entry in dwarf.read(debug_ptx):
        if entry.tag == dwarf.Tag.VARIABLE:
            element, shape, _ = dwarf_types.array_of(entry.type)
            inner = dwarf_types.unqualified(element)[0]
            if itemsize := (inner and inner.get(dwarf.Attribute.BYTE_SIZE)) or dwarf_types.c_type(element).size:
                layouts.setdefault(entry.name, []).append((shape, itemsize))
    return layouts
