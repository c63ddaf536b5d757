"""Launches that pass bytes and pointers unchecked, as the originals do, but warn of what a kernel will misread."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpc_magic import settings
from hpc_magic.backends.sim.driver import SimDriver
from hpc_magic.compilers import for_simulator
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.launch import Launch
from hpc_magic.core.locking import lock
from hpc_magic.core.textures import Texture
from hpc_magic.cudaapi.shapes import DEFAULT_MAX_SHARED
from hpc_magic.cudaapi.status import SKIPPED
from hpc_magic.emulate import watching
from hpc_magic.emulate.kernels.arrays import DeviceArray
from hpc_magic.emulate.kernels.memory import Pointer, address_of, buffer_at, buffer_over, simulator
from hpc_magic.emulate.overruns import with_way_out
from hpc_magic.errors import ArgumentError, KernelFault, LaunchError, warn
from hpc_magic.signature import CType, Parameter
from hpc_magic.simulator import target


class Sampled:
    """A library's texture or surface. Ours are read as the kernel asks, but a GPU's as they were made."""

    def __init__(self, texture: Texture, gives_floats: bool) -> None:
        self._texture, self._gives_floats = texture, gives_floats


Argument: TypeAlias = Buffer | NDArray[Any]
"""Device memory, or a value that is passed as its bytes."""


class Launcher:
    """A kernel, and the settings that the driver keeps for it."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.parameters = kernel.parameters
        self.max_dynamic_shared: int = DEFAULT_MAX_SHARED - kernel.resources.shared_bytes

    def run(
        self, grid: Sequence[int], block: Sequence[int], shared_bytes: int, args: Sequence[Argument | Sampled]
    ) -> None:
        """Launch and wait."""
        name, wanted = self.kernel.name, len(self.parameters)
        if len(args) != wanted:
            mistake = f"{name}({', '.join(map(str, self.parameters))}) takes {wanted} arguments, but got {len(args)}."
            if len(args) < wanted:
                raise ArgumentError(mistake)
            warn(f"{mistake} The rest are ignored.")
        if shared_bytes > self.max_dynamic_shared:
            raise LaunchError(
                f"{name} asks for {shared_bytes} bytes of dynamic shared memory, but may have "
                f"{self.max_dynamic_shared}. Raise its attribute max_dynamic_shared_size_bytes first."
            )
        values = [_converted(name, *pair) for pair in zip(self.parameters, args, strict=False)]
        run_to_its_end(self.kernel[whole_numbers(grid, "grid"), whole_numbers(block, "block"), shared_bytes], values)

    def attributes(self) -> dict[str, int]:
        """What `cuFuncGetAttribute` reports, by the names that both libraries use."""
        resources = self.kernel.resources
        program, signature = self.kernel._compiled_for(simulator())
        registers = for_simulator.registers(self.kernel.module._source, target.ARCHITECTURE)
        constants = (each for each in program.symbols if each.const)
        return {
            "max_threads_per_block": resources.max_threads,
            "shared_size_bytes": resources.shared_bytes,
            "const_size_bytes": sum(each.element.size * math.prod(each.shape) for each in constants),
            "local_size_bytes": resources.local_bytes,
            "num_regs": registers.get(signature.entry, target.USUAL_REGISTERS),
            "ptx_version": target.ARCHITECTURE,
            "binary_version": target.ARCHITECTURE,
            "cache_mode_ca": 0,
            "max_dynamic_shared_size_bytes": self.max_dynamic_shared,
            "preferred_shared_memory_carveout": -1,
        }


def run_to_its_end(launch: Launch, values: Sequence[Any]) -> None:
    """Waiting has a fault raised at the user's own call, and lets NumPy find the results."""
    simulator().synchronize()  # A fault of an earlier launch must not be taken for this one's.
    watching.before(launch, values)
    overruns: list[KernelFault] = []
    with lock, simulator()._calls as driver:
        assert isinstance(driver, SimDriver)
        driver.overruns = overruns if settings.KEEP_GOING.is_on else None
    try:
        launch(*values)
        simulator().synchronize()
    except KernelFault as fault:
        fault.args = (with_way_out(fault, _with_its_line(fault, launch)),)
        raise
    finally:
        driver.overruns = None
    for overrun in overruns:
        warn(f"{_with_its_line(overrun, launch)}\n{SKIPPED}")


def _with_its_line(fault: KernelFault, launch: Launch) -> str:
    """No editor numbers the lines of a Python string, of a generated kernel, or from a decorator."""
    line = fault.place and launch.kernel.module._source.line(fault.place.line, fault.place.file)
    return f"{fault}\nThat line is: {line.strip()}" if line else str(fault)


def whole_numbers(sizes: Sequence[Any], what: str) -> tuple[int, ...]:
    """A float is refused, even a whole one."""
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        raise ArgumentError(
            f"The {what} is a tuple of integers, not {sizes!r}. Divide with //, or use int()."
        ) from None


def memory_of(value: Any) -> Buffer:
    """What a kernel gets for anything on the device: a pointer to its first element, whatever its strides."""
    if not isinstance(value, Buffer | Pointer | DeviceArray):
        value = DeviceArray._sharing(value)
    if not isinstance(value, DeviceArray) or (value.ndim and value.flags.c_contiguous):
        buffer: Buffer = getattr(value, "_buffer", value)
        return buffer
    # One element, as in x[5], stands for C's &x[5], so it has no end of its own.
    rest = (value._allocation.data.size - value._offset) // value.itemsize
    count = value.size if value.flags.fnc else rest
    if not value.flags.forc:
        warn(
            f"This array of shape {value.shape} is not contiguous, and the kernel gets no strides: it will use the "
            "elements in between. Pass a contiguous copy."
        )
    return buffer_over(value._allocation.storage, value._offset, (count,), value.dtype)


def as_value(argument: Argument) -> NDArray[Any]:
    """A pointer's value is its address."""
    return np.array(address_of(argument), np.uintp) if isinstance(argument, Buffer) else argument


def reads_alike(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether taking one's bytes for the other is likely to be meant."""
    if given == wanted or "V" in (given.kind, wanted.kind):
        return True
    if "c" in (given.kind, wanted.kind):
        return given.char.lower() == wanted.char.lower()
    return given.itemsize == wanted.itemsize and {given.kind, wanted.kind} <= set("biuS")


def dtype_of(element: CType) -> np.dtype[Any]:
    """The dtype that any parameter of this type accepts."""
    is_number = element.kind in ("scalar", "bfloat16") and element.dtype is not None
    return np.dtype(element.dtype if is_number else f"V{element.size or 1}")


def _converted(name: str, parameter: Parameter, argument: Argument | Sampled) -> Any:
    if isinstance(argument, Sampled):
        image = parameter.image
        if image and (image.integers if argument._gives_floats else image.floats):
            raise ArgumentError(
                f"{name} reads `{parameter}` as {'integers' if argument._gives_floats else 'floats'}, which its format "
                "and readMode do not give. A GPU would misread it without a word. Change the read, or the readMode."
            )
        return argument._texture
    if parameter.passing == "value":
        return _value(name, parameter, as_value(argument))
    if isinstance(argument, Buffer):
        return _pointer(name, parameter, argument)
    if argument.size != 1 or argument.dtype.kind not in "iu" or argument.itemsize != 8:
        raise ArgumentError(
            f"{name}: `{parameter}` needs device memory, but got {argument.dtype} data from the host. "
            "Copy it to the device first, and check the order of the arguments."
        )
    return _pointer(name, parameter, buffer_at(argument.item())) if argument.item() else None


def _pointer(name: str, parameter: Parameter, buffer: Buffer) -> Buffer:
    element = parameter.element
    if element.dtype is not None and element.real is None and not reads_alike(buffer.dtype, element.dtype):
        warn(
            f"{name}: `{parameter}` got {buffer.dtype} data, and will read its bytes as {element.dtype}, as a GPU "
            f"would. Make the array with dtype=np.{element.dtype}, or declare the parameter to match."
        )
    dtype, row = dtype_of(element), math.prod(parameter.row_shape)
    count = buffer.nbytes // dtype.itemsize // row * row
    if buffer.nbytes and not count:
        raise ArgumentError(f"{name}: `{parameter}` got {buffer.nbytes} bytes, which hold no whole {element.name}.")
    retyped = buffer_over(buffer._storage, buffer._start, (count,), dtype)
    retyped.readonly = buffer.readonly
    return retyped


def _value(name: str, parameter: Parameter, given: NDArray[Any]) -> Any:
    element = parameter.element
    dtype = np.dtype(element.real) if element.real and element.lanes == 1 else dtype_of(element)
    read = np.frombuffer(given.tobytes().ljust(element.size, b"\0"), dtype, 1)[0]
    is_same = given.nbytes == element.size and reads_alike(given.dtype, dtype)
    # The low bytes of a wider integer are the same number, if it fits.
    fits = given.nbytes > element.size and given.size == 1 and given.dtype.kind in "iu" and dtype.kind in "biu"
    if not (is_same or (fits and read.item() == given.item())):
        cure = f"a value of {element.size} bytes" if dtype.kind == "V" else f"np.{dtype}(...)"
        warn(
            f"{name}: `{parameter}` got the {given.dtype} {given}, whose bytes it will read as {read}. "
            f"A GPU does not convert it either. Pass {cure}."
        )
    return read
