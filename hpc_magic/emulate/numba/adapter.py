"""`hpc.kernel`: a `Kernel` that, like Numba's, is compiled for the types of each launch's arguments."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numba.cuda import types
from numba.cuda.args import ArgHint
from numba.cuda.cudadrv.devicearray import DeviceNDArrayBase
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.np import numpy_support

from hpc_magic.core import interop, registry, shapes
from hpc_magic.core.call import Call
from hpc_magic.core.device import Device
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.launch import Launch, Options
from hpc_magic.core.module import Module
from hpc_magic.core.queue import Event, Queue
from hpc_magic.emulate.numba import exceptions, lines, memory, passing
from hpc_magic.emulate.numba.passing import Strided
from hpc_magic.emulate.numba.translation import Translation
from hpc_magic.errors import ArgumentError, Unsupported
from hpc_magic.signature import VOID, Parameter

if TYPE_CHECKING:
    from hpc_magic.analysis.bench import Timing
    from hpc_magic.analysis.check import Report
    from hpc_magic.analysis.debug import Recording
    from hpc_magic.analysis.predict import Occupancy, Prediction
    from hpc_magic.analysis.trace import Trace


class NumbaKernel(Kernel):
    """`ptx`, `sass`, `resources` and `module` are those of its latest launch."""

    def __init__(self, dispatcher: Any) -> None:
        if not isinstance(dispatcher, CUDADispatcher):
            raise ArgumentError(
                f"hpc.kernel takes a function with Numba's @cuda.jit, not a {type(dispatcher).__name__}. "
                "A plain function needs that decorator, with NUMBA_ENABLE_CUDASIM unset. To check a ufunc or a "
                "reduction, run its script with `compute-sanitizer python` under hpc_magic.emulate."
            )
        self._name = self._key = dispatcher.py_func.__name__
        if dispatcher.targetoptions.get("device"):
            raise ArgumentError(f"{self._name} is a device function. Give hpc.kernel a kernel that calls it.")
        self._dispatcher, self._language = dispatcher, "cuda"
        self._template, self._bound, self._launches, self._repeaters = None, (), {}, {}
        self._python_signature = inspect.signature(dispatcher.py_func)
        self._by_types: dict[tuple[Any, ...], tuple[Kernel, Any]] = {}
        self._latest: Kernel | None = None

    @property
    def _module(self) -> Module:  # type: ignore[override]
        if self._latest is None:
            raise ArgumentError(f"Numba compiles {self._name} for its arguments' types. Launch or check it first.")
        return self._latest.module

    @property
    def language(self) -> str:
        return "cuda"

    @property
    def source(self) -> str:
        text = lines.text_of(self._dispatcher.py_func)
        return text.code if text else ""

    @property
    def device(self) -> Device:
        return registry.current("cuda")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Python's, which have no types."""
        return tuple(Parameter(name, "", VOID, "value") for name in self._python_signature.parameters)

    def define(self, /, **macros: Any) -> NoReturn:
        raise Unsupported(f"{self._name} is Python, which has no macros. Make it in a function that takes the values.")

    def __repr__(self) -> str:
        return f"<Numba kernel {self._name}{self._python_signature}>"

    def _repr_html_(self) -> None:  # type: ignore[override]
        """The plain repr says all that is known before a launch."""

    def _remember(self, key: Any, shape: shapes.Shape) -> Launch:
        return NumbaLaunch(self, shape)

    def _specialised(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Kernel, Any, list[Any]]:
        """The kernel for these arguments, Numba's result of compiling it, and the values of its parameters."""
        try:
            bound = self._python_signature.bind(*args, **named)
        except TypeError as error:
            raise ArgumentError(f"{self._name}{self._python_signature}: {error}.") from None
        bound.apply_defaults()
        given = [_plain(each) for each in bound.arguments.values()]
        kinds = self._declared_types(tuple(map(self._type_of, given)))
        if kinds not in self._by_types:
            translation = Translation(self._dispatcher.py_func, kinds, self._dispatcher.targetoptions)
            made = translation.lower()
            self._by_types[kinds] = translation.kernel(made), made
        self._latest, made = self._by_types[kinds]
        flat = [each for kind, value in zip(kinds, given, strict=True) for each in passing.values(kind, value)]
        return self._latest, made, flat

    def _type_of(self, value: Any) -> Any:
        if isinstance(value, Strided):
            return _array_type(value)
        if isinstance(value, tuple):
            return types.BaseTuple.from_types([self._type_of(each) for each in value], type(value))
        return self._dispatcher.typeof_pyval(value)

    def _declared_types(self, kinds: tuple[Any, ...]) -> tuple[Any, ...]:
        """A kernel that was given signatures takes only those."""
        if self._dispatcher._can_compile:
            return kinds
        declared = self._dispatcher.nopython_signatures
        chosen = self._dispatcher.typingctx.resolve_overload(self._name, declared, kinds, {})
        if chosen is None:
            choices = " or ".join(str(each.args) for each in declared)
            raise ArgumentError(f"{self._name} is declared for {choices}, not {kinds}. Convert the arguments.")
        return tuple(chosen.args)


class _Record(Strided):
    """One struct, which Numba passes by its address."""


def _array_type(array: Strided) -> Any:
    element = numpy_support.from_dtype(array.dtype)
    if isinstance(array, _Record):
        return element
    is_c = array.strides == passing.c_strides(array.shape, array.dtype.itemsize)
    is_fortran = array.strides[::-1] == passing.c_strides(array.shape[::-1], array.dtype.itemsize)
    readonly = not array.data.flags.writeable if isinstance(array.data, np.ndarray) else array.data.readonly
    return types.Array(element, len(array.shape), "C" if is_c else "F" if is_fortran else "A", readonly=readonly)


def _plain(value: Any) -> Any:
    """With every kind of array as a `Strided`."""
    if isinstance(value, ArgHint):
        return _plain(value.value)
    if isinstance(value, tuple):
        items = [_plain(each) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, np.void):
        return _Record(np.frombuffer(value.data, value.dtype), (), (), value.dtype)
    if isinstance(value, np.ndarray):
        return passing.of_host(np.asarray(value))
    if isinstance(value, DeviceNDArrayBase):
        array = memory.strided(value)
        return array if passing.is_array_type(value._numba_type_) else _Record(*array)
    if (ours := passing.of_ours(value)) is not None:
        return ours
    if interop.is_on_device(value):
        return passing.of_buffer(interop.wrap(value))
    return passing.of_host(interop.host_array(value)) if hasattr(value, "__dlpack__") else value


class NumbaLaunch(Launch):
    """Each use goes to a launch of the kernel for that use's arguments."""

    __slots__ = ()
    _kernel: NumbaKernel

    def on(self, target: Device | Queue | str) -> Launch:
        return self._with(queue=target if isinstance(target, Queue) else registry.device(target).default_queue)

    def cluster(self, blocks: int | tuple[int, ...]) -> NoReturn:
        raise Unsupported("Numba's kernels have no clusters. Leave out .cluster(...), or write it in CUDA C++.")

    def occupancy(self, /, *args: Any, **by_name: Any) -> Occupancy:
        launch, values = self._for(args, by_name)
        return launch.occupancy(*values)

    def predict(self, /, *args: Any, **by_name: Any) -> Prediction:
        launch, values = self._for(args, by_name)
        return launch.predict(*values)

    def check(self, /, *args: Any, **by_name: Any) -> Report:
        launch, values = self._for(args, by_name)
        return launch.check(*values)

    def debug(self, /, *args: Any, **by_name: Any) -> Recording:
        launch, values = self._for(args, by_name)
        return launch.debug(*values)

    def trace(self, /, *args: Any, **by_name: Any) -> Trace:
        launch, values = self._for(args, by_name)
        return launch.trace(*values)

    def bench(self, /, *args: Any, **by_name: Any) -> Timing:
        launch, values = self._for(args, by_name)
        return launch.bench(*values)

    def _repr_html_(self) -> None:  # type: ignore[override]
        """As for its kernel."""

    def _with(self, **changes: Any) -> Launch:
        return NumbaLaunch(self._kernel, self._shape, dataclasses.replace(self._options, **changes))

    def _prepare(
        self, args: Sequence[Any], named: Mapping[str, Any], device: Device, variant: tuple[str, ...] = ()
    ) -> Call:
        launch, values = self._for(args, named)
        return launch._prepare(values, {}, device, variant)

    def _run_checked(self, /, *args: Any, **named: Any) -> Event:
        kernel, made, values = self._kernel._specialised(args, named)
        event = self._launch_of(kernel)(*values)
        if self._kernel._dispatcher.targetoptions.get("debug"):
            exceptions.raise_recorded(kernel.module, made.call_helper)
        return event

    def _for(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Launch, list[Any]]:
        kernel, _, values = self._kernel._specialised(args, named)
        return self._launch_of(kernel), values

    def _launch_of(self, kernel: Kernel) -> Launch:
        if self._options != Options():
            return Launch(kernel, self._shape, self._options)
        return kernel._launches.get(self._shape) or kernel._remember(self._shape, self._shape)
