"""The device code that a program registers as it starts: its PTX, kernels and variables."""

from __future__ import annotations

import ctypes
import functools
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from hpc_magic.programs.simulated.library import Library
from hpc_magic.programs.simulated.memory import Allocation, Memory
from hpc_magic.programs.simulated.status import Code, Refused, store
from hpc_magic.simulator.memory import Window
from hpc_magic.simulator.module import Module
from hpc_magic.source import MAIN_FILE, Source

_FATBIN_HEADER = struct.Struct("<IHHQ")


class Unit:
    """One file's device code, which is parsed when it is first needed."""

    def __init__(self, ptx: str, source: Source) -> None:
        self.ptx = ptx
        self._file_names = {header.key: header.name for header in source.headers}

    @functools.cached_property
    def module(self) -> Module:
        module = Module(self.ptx, user_files=(MAIN_FILE, *self._file_names))
        module.file_names = self._file_names
        return module


@dataclass(frozen=True)
class _Variable:
    unit: Unit
    entry: str
    nbytes: int


class Modules:
    """A program names a kernel by its host stub's address, and a variable by its host shadow's."""

    def __init__(self, library: Library, memory: Memory, source: Source, prepare: Callable[[str], str]) -> None:
        self._library = library
        self._memory = memory
        self._source = source
        self._prepare = prepare
        self._units: dict[int, Unit] = {}
        self._kernels: dict[int, tuple[Unit, str]] = {}
        self._variables: dict[int, _Variable] = {}

    def on_module(self, wrapper: int) -> None:
        fatbin = ctypes.c_uint64.from_address(wrapper + 8).value
        _, _, header_bytes, nbytes = _FATBIN_HEADER.unpack(ctypes.string_at(fatbin, _FATBIN_HEADER.size))
        # Built with --no-compress, the PTX is plain text. Debug sections of the cubin hold scraps of it too.
        ptx = re.search(rb"\.version \d+\.\d+\s*\n\s*\.target[^\0]+", ctypes.string_at(fatbin + header_bytes, nbytes))
        self._units[wrapper] = Unit(self._prepare(ptx[0].decode(errors="replace")) if ptx else "", self._source)

    def on_kernel(self, wrapper: int, stub: int, entry: int) -> None:
        self._kernels[stub] = self._units[wrapper], ctypes.string_at(entry).decode()

    def on_variable(self, wrapper: int, shadow: int, entry: int, nbytes: int) -> None:
        self._variables[shadow] = _Variable(self._units[wrapper], ctypes.string_at(entry).decode(), nbytes)

    def on_managed_variable(self, wrapper: int, result: int, entry: int, nbytes: int) -> None:
        variable = _Variable(self._units[wrapper], ctypes.string_at(entry).decode(), nbytes)
        own = variable.unit.module.variables[variable.entry]
        # Host code may pass the variable's address to a kernel, so kernels must reach it there too.
        alias = Window(own.host, own.nbytes, address=own.host, owner=own)
        alias.name = self._name(variable)
        self._variables[own.host] = variable
        store(result, ctypes.c_uint64, self._memory.add(Allocation("managed", alias, alias.name)))

    def kernel(self, stub: int) -> tuple[Unit, str]:
        """A kernel's unit and its name in the PTX."""
        if stub not in self._kernels:
            raise Refused(Code.InvalidDeviceFunction, "it was given something that is no __global__ function")
        return self._kernels[stub]

    def variable(self, shadow: int) -> Window:
        """The device memory of a `__device__` or `__constant__` variable."""
        if shadow not in self._variables:
            cure = "Pass the variable itself, with no & and no quotes"
            raise Refused(Code.InvalidSymbol, f"its symbol is no __device__ or __constant__ variable. {cure}")
        variable = self._variables[shadow]
        window = variable.unit.module.variables[variable.entry]
        if self._memory.find(window.address) is None:
            self._memory.add(Allocation("device", window, self._name(variable)))
        return window

    def variable_name(self, address: int) -> str | None:
        """The device variable whose host shadow holds `address`."""
        holders = (each for shadow, each in self._variables.items() if shadow <= address < shadow + each.nbytes)
        return next(map(self._name, holders), None)

    def _name(self, variable: _Variable) -> str:
        return self._library.demangle(variable.entry) if variable.entry.startswith("_Z") else variable.entry
