"""Loaded PTX: its variables, and its kernels, which are compiled when first launched."""

from __future__ import annotations

import contextlib
import functools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpc_magic.backend import Dim3
from hpc_magic.errors import Unsupported
from hpc_magic.simulator import cfg, memory, parser, simplify
from hpc_magic.simulator.arrays import Arrays, pack
from hpc_magic.simulator.executable import Executable
from hpc_magic.simulator.ir import Function, Immediate, Initializer, Place, Refusal, Variable
from hpc_magic.simulator.linking import Graph, link
from hpc_magic.simulator.normalize import RESERVED_SHARED
from hpc_magic.simulator.provenance import Provenance
from hpc_magic.simulator.shapes import Layout
from hpc_magic.source import MAIN_FILE

_SEES_ITS_WARP = {*cfg.WARP_OPS, "activemask", "mma", "host"}


class Label(NamedTuple):
    """What the source says of a pointer parameter or a variable."""

    name: str
    itemsize: int = 0


class Module:
    """One PTX file. Messages cite lines of `user_files`, of which the first is the main one."""

    def __init__(self, ptx: str, user_files: Sequence[str] = (MAIN_FILE,)) -> None:
        self.user_files = tuple(user_files)
        self.file_names: dict[str, str] = {}
        """What messages call a user's file, if not by its name in the PTX."""
        self.labels: dict[str, Label] = {}
        """What the source says of variables, by their names in the PTX."""
        self._files: dict[int, str] = {}
        with self.refusing("This code"):
            self.unit = parser.parse(ptx)
            self._files = self.unit.files
            defined = {name: each for name, each in self.unit.variables.items() if not each.external}
            self.variables = {name: memory.allocate(each.size, name) for name, each in defined.items()}
            for name, variable in defined.items():
                self.variables[name].space = variable.space
                initial = b"".join(self._initial_bytes(variable, value) for value in variable.values)[: variable.size]
                self.variables[name].bytes[: len(initial)] = memoryview(initial)
        functions = self.unit.functions.items()
        self.kernels = {
            name: Kernel(self, each) for name, each in functions if each.is_kernel and each.body is not None
        }

    def _initial_bytes(self, variable: Variable, value: Immediate | Initializer) -> bytes:
        if isinstance(value, Immediate):
            number = value.value
            if (value.float_bits, variable.itemsize) == (64, 4):
                return struct.pack("<f", *struct.unpack("<d", struct.pack("<Q", number)))
        elif value.name in self.variables:
            number = self.variables[value.name].address + value.offset >> 8 * (value.byte or 0)
        elif value.name in self.unit.functions:
            number = self.unit.function_address(value.name) >> 8 * (value.byte or 0)
        else:
            raise Refusal(f"data from another file (`{value.name}` is declared but not defined)")
        return (number % (1 << 8 * variable.itemsize)).to_bytes(variable.itemsize, "little")

    def locate(self, place: Place | None) -> tuple[int | None, str | None, int | None]:
        """The innermost line of the user's files, its file unless that is the main one, and the main file's line."""
        found = []
        while place:
            if self._files.get(place.file) in self.user_files:
                found.append((place.line, self._files[place.file]))
            place = place.caller
        main_line = next((line for line, file in found if file == self.user_files[0]), None)
        if not found or found[0][1] == self.user_files[0]:
            return main_line, None, main_line
        return found[0][0], found[0][1], main_line

    def cite(self, place: Place) -> tuple[str, int | None]:
        """A place as a message's first words, such as `line 4: `, and the main file's line."""
        line, file, main_line = self.locate(place)
        if file is None:
            return ("" if line is None else f"line {line}: "), line
        inside = f"{self.file_names.get(file, file)}, line {line}"
        return (f"{inside}: " if main_line is None else f"line {main_line} (in {inside}): "), main_line

    @contextlib.contextmanager
    def refusing(self, subject: str) -> Iterator[None]:
        """Turn a pass's refusal into the user's error."""
        try:
            yield
        except Refusal as refusal:
            where, line = self.cite(refusal.place)
            message = f"{where}{subject} uses {refusal.feature}, which the simulator does not have. Run it on a GPU."
            raise Unsupported(message, line) from None


class Kernel:
    """One entry of a module."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module = module
        self.function = function
        self.max_threads = function.max_threads
        self.places, self.parameter_bytes = pack(function.parameters)
        self.parameters = [(place.start, place.size) for place in self.places.values()]
        self._executables: dict[tuple[Layout, bool], Executable] = {}

    @functools.cached_property
    def graph(self) -> Graph:
        with self.module.refusing("This kernel"):
            graph = link(self.module.unit, self.function)
        simplify.propagate_copies(graph)
        simplify.remove_dead_code(graph)
        return graph

    @functools.cached_property
    def provenance(self) -> Provenance:
        return Provenance(self.graph)

    @functools.cached_property
    def arrays(self) -> Arrays:
        with self.module.refusing("This kernel"):
            arrays = Arrays(self.graph)
            for variable in arrays.variables:
                if variable.space in ("global", "const") and variable.external:
                    raise Refusal(f"data from another file (`{variable.name}` is declared but not defined)")
        return arrays

    @property
    def static_shared(self) -> int:
        return self.arrays.static_shared - RESERVED_SHARED.size * (RESERVED_SHARED in self.arrays.shared)

    @property
    def local_bytes(self) -> int:
        return self.arrays.local_bytes

    @functools.cached_property
    def specials(self) -> set[str]:
        return simplify.specials(self.graph)

    @functools.cached_property
    def _sees_its_warp(self) -> bool:
        """Whether the kernel could tell which threads share a warp. Old code relies on that through `volatile`."""
        if any(name.startswith(("lane", "warpid")) for name in self.specials):
            return True
        instructions = self.graph.instructions()
        return any(
            each.op in _SEES_ITS_WARP or each.modifier("volatile") or each.is_counted_barrier for each in instructions
        )

    def _layout(self, block: Dim3, observed: bool) -> Layout:
        across, threads = block[0], math.prod(block)
        if observed or self._sees_its_warp or across < 8:
            return Layout(32, "rows" if across % 32 == 0 or across == threads else "packed", threads % 32 == 0)
        width = 32 if across > 16 else 16 if across > 8 else 8
        return Layout(width, "rows", across % width == 0)

    def executable(self, block: Dim3, observed: bool = False) -> Executable:
        """The machine code for blocks of this shape. Most shapes share one."""
        key = self._layout(block, observed), observed
        if key not in self._executables:
            with self.module.refusing("This kernel"):
                self._executables[key] = Executable(self.graph, self.provenance, self.arrays, self.places, *key)
        return self._executables[key]
