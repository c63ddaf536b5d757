"""The arrays of one launch: where each is, and what the user calls it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from hpc_magic.simulator import memory
from hpc_magic.simulator.arrays import Placed, round_up
from hpc_magic.simulator.ir import Variable
from hpc_magic.simulator.memory import Window
from hpc_magic.simulator.module import Kernel, Label
from hpc_magic.simulator.observer import Region, Space
from hpc_magic.simulator.provenance import Argument, Origin
from hpc_magic.simulator.runtime import abi

UNNAMED_LOCAL = "local memory"
ANYWHERE = 1 << abi.SLOT_BITS


class Bound(NamedTuple):
    """An array at its generic address."""

    address: int
    region: Region

    @property
    def row(self) -> dict[str, int]:
        """The fields of its `abi.Array`."""
        return {"address": self.address, "size": self.region.nbytes, "host": self.region.start}


def source_name(symbol: str) -> str:
    """A variable's own name, from the one that a compiler gave it: the last part of a mangled name."""
    if "_$_" in symbol:
        return re.sub(r"_\$_\d+$", "", symbol).rpartition("_$_")[2]
    if not symbol.startswith("_Z"):
        return symbol
    rest = re.sub(r"_(\d|_\d+_)$", "", symbol) if symbol.startswith("_ZZ") else symbol
    for text in (symbol, rest, rest.removesuffix("E")):
        for match in re.finditer(r"(?=(\d+)([A-Za-z_]\w*)$)", text):
            if int(match[1]) == len(match[2]):
                return match[2]
    return symbol


class Binding:
    """Lays out shared memory, and completes the parameters with the addresses of `local_sizes`, given by offset."""

    def __init__(
        self,
        kernel: Kernel,
        parameters: bytes,
        dynamic: int,
        labels: Mapping[int, Label],
        local_sizes: Mapping[int, int],
    ) -> None:
        self._kernel = kernel
        self._labels = labels
        self._own = memory.zeroed(max(kernel.parameter_bytes, len(parameters)) + 8)
        self._own[: len(parameters)] = memoryview(parameters)
        self.parameters = self._own.ctypes.data
        self._parameter_windows: dict[Variable, Window] = {}
        arrays = kernel.arrays
        self.shared = [_placed("shared", place, variable) for variable, place in arrays.shared.items()]
        self.shared.append(_placed("shared", arrays.dynamic._replace(size=dynamic), *arrays.dynamic_names[:1]))
        self.shared_bytes = arrays.dynamic.start + dynamic
        for offset, size in local_sizes.items():
            place = Placed(len(self.shared), round_up(self.shared_bytes, 128), size)
            label = labels.get(offset, Label("a local array"))
            region = Region("shared", label.name, size, label.itemsize, self._index(offset), place.start)
            self.shared.append(Bound(abi.SHARED_WINDOW + place.address, region))
            self._own[offset : offset + 8] = memoryview(place.address.to_bytes(8, "little"))
            self.shared_bytes = place.start + size
        self.local = [_placed("local", place, variable) for variable, place in arrays.local.items()]

    def _index(self, offset: int) -> int:
        return max(index for index, (start, _) in enumerate(self._kernel.parameters) if start <= offset)

    def _pointer_at(self, offset: int) -> int:
        return int.from_bytes(self._own[offset : offset + 8].tobytes(), "little")

    def offset_of(self, argument: Argument) -> int:
        return self._kernel.places[argument.parameter].start + argument.offset

    def argument(self, argument: Argument) -> tuple[str, int]:
        """A pointer argument's name and value."""
        offset = self.offset_of(argument)
        return self._label(offset).name, self._pointer_at(offset)

    def _label(self, offset: int) -> Label:
        index = self._index(offset)
        start = self._kernel.parameters[index][0]
        whole = self._labels.get(start, Label(f"argument {index + 1}"))
        return self._labels.get(offset, whole if offset == start else Label(f"a pointer in {whole.name}"))

    def of_origin(self, origin: Origin) -> Bound | None:
        """The array that the compiler expects an access to reach, if there is one."""
        if isinstance(origin, Argument):
            offset = self.offset_of(origin)
            if origin.parameter.points_to == "shared":
                return self.at(abi.SHARED_WINDOW + self._pointer_at(offset))
            window = memory.find(self._pointer_at(offset))
            return self._of_window(window, offset) if window else None
        if origin.space in ("shared", "local"):
            return (self.shared if origin.space == "shared" else self.local)[self._kernel.arrays.place(origin).number]
        if origin.space != "param":
            return self._of_window(self._kernel.module.variables[origin.name])
        place = self._kernel.places[origin]
        if origin not in self._parameter_windows:
            window = Window(
                self.parameters + place.start, place.size, owner=self._own, name=self._label(place.start).name
            )
            window.space = "param"
            self._parameter_windows[origin] = window
        return self._of_window(self._parameter_windows[origin])

    def at(self, address: int) -> Bound | None:
        """The array that an address belongs to, even if it lies outside it."""
        slot, index = address >> abi.SLOT_BITS, (address % ANYWHERE >> abi.SUBSLOT_BITS) - 1
        if slot in (abi.SHARED_SLOT, abi.LOCAL_SLOT):
            arrays = self.shared if slot == abi.SHARED_SLOT else self.local
            return arrays[index] if 0 <= index < len(arrays) else None
        window = memory.find(address, ANYWHERE if slot > abi.LOCAL_SLOT else abi.NEARBY)
        return self.globals(everything=False).get(window, self._of_window(window)) if window else None

    def _of_window(self, window: Window, offset: int | None = None) -> Bound:
        variable = self._kernel.module.unit.variables.get(window.name)
        label, index = Label(source_name(window.name) or "an array"), None
        if offset is not None:
            index = self._index(offset)
            label = label if window.name and offset not in self._labels else self._label(offset)
        elif variable is not None:
            label = self._kernel.module.labels.get(variable.name, Label(label.name, _itemsize(variable)))
        space: Space = "const" if window.space == "const" else "param" if window.space == "param" else "global"
        symbol = variable.name if variable else None
        return Bound(
            window.address, Region(space, label.name, window.nbytes, label.itemsize, index, window.host, symbol, window)
        )

    def globals(self, everything: bool) -> dict[Window, Bound]:
        """The arrays that arguments point at and the variables that the kernel names, and maybe all other memory."""
        found: dict[Window, Bound] = {}
        for start, size in self._kernel.parameters:
            for offset in range(start, start + size - 7, 8):
                if window := memory.find(self._pointer_at(offset)):
                    found.setdefault(window, self._of_window(window, offset))
        for variable in self._kernel.arrays.variables:
            is_plain_parameter = variable.space == "param" and variable not in self._parameter_windows
            if (
                variable.space not in ("shared", "local")
                and not is_plain_parameter
                and (bound := self.of_origin(variable))
            ):
                found.setdefault(bound.region.window, bound)
        for window in memory.windows() if everything else ():
            found.setdefault(window, self._of_window(window))
        return found


def _itemsize(variable: Variable) -> int:
    """Arrays are declared as bytes in PTX, which says nothing of their elements."""
    return variable.itemsize if variable.itemsize > 1 else 0


def _placed(space: Space, place: Placed, variable: Variable | None = None) -> Bound:
    window = abi.SHARED_WINDOW if space == "shared" else abi.LOCAL_WINDOW
    if variable is None:
        return Bound(window + place.address, Region(space, "dynamic shared memory", place.size, start=place.start))
    name = source_name(variable.name)
    if depot := re.fullmatch(r"__local_depot\d+(?:_at\d+_(\w+))?", name):
        name = depot[1] or UNNAMED_LOCAL
    region = Region(space, name, place.size, _itemsize(variable), None, place.start, variable.name)
    return Bound(window + place.address, region)
