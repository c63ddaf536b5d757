"""The device, context, streams and events that Numba sees. Each command is done before its call returns."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from cuda.bindings.driver import CUdevice_attribute
from numba.cuda.cudadrv import driver

from hpc_magic.core import creation
from hpc_magic.core.buffer import Buffer
from hpc_magic.emulate.kernels import queries
from hpc_magic.emulate.kernels.memory import simulator
from hpc_magic.emulate.kernels.namespaces import Lacking
from hpc_magic.emulate.numba.memory import HostMemory, Memory, host_bytes
from hpc_magic.simulator.target import COMPUTE_CAPABILITY


def lacking(name: str) -> Lacking:
    return Lacking(f"hpc_magic's simulator does not have Numba's `{name}`. Leave it out, or run this on a GPU.")


class Stream:
    """A stream has nothing left to wait for."""

    _numbers = itertools.count(16)

    def __init__(self, handle: int | None = None) -> None:
        self.handle = next(self._numbers) if handle is None else handle

    def synchronize(self) -> None:
        simulator().synchronize()

    def auto_synchronize(self) -> AbstractContextManager[Self]:
        return contextlib.nullcontext(self)

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: Any = None) -> None:
        callback(self, 0, arg)

    def async_done(self) -> asyncio.Future[Stream]:
        future = asyncio.get_running_loop().create_future()
        future.set_result(self)
        return future

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        return f"<CUDA stream {self.handle} on the simulator>"


class Event(queries.Stamp):
    """Its times are this machine's."""

    query = queries.Waitable._is_done

    def __init__(self, timing: bool) -> None:
        self._is_timed = timing

    def record(self, stream: object = 0) -> None:
        self._record()

    def wait(self, stream: object = 0) -> None:
        """`record` has waited."""

    def elapsed_time(self, evtend: Event) -> float:
        return self._milliseconds_until(evtend)


class Gpu:
    """Attributes go by the driver's names, such as `MAX_THREADS_PER_BLOCK`."""

    id = 0
    compute_capability = COMPUTE_CAPABILITY
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    supports_float16 = supports_bfloat16 = True
    supports_fp8 = False

    @property
    def name(self) -> str:
        return simulator().name

    def get_primary_context(self) -> Context:
        return context

    def reset(self) -> None:
        """Memory goes with its last array."""

    def __getattr__(self, name: str) -> int:
        attribute = getattr(CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}", None)
        if attribute is None:
            raise lacking(f"Device.{name}")
        return queries.attribute(int(attribute))

    def __repr__(self) -> str:
        return f"<CUDA device 0 '{simulator().name}'>"


class Context:
    """The one context."""

    device = Gpu()
    deallocations: ClassVar[list[object]] = []
    """Programs clear it to free memory, which we never put off."""

    def memalloc(self, bytesize: int) -> Memory:
        # Not `empty`, which fills it with a marker: courses count on the zeros that a GPU's fresh memory mostly has.
        return Memory(creation.allocate(Buffer, bytesize, np.uint8, simulator()))

    def memhostalloc(self, bytesize: int, mapped: bool = False, portable: bool = False, wc: bool = False) -> HostMemory:
        return HostMemory(bytesize)

    def memallocmanaged(self, bytesize: int, attach_global: bool = True) -> HostMemory:
        return HostMemory(bytesize)

    def mempin(self, owner: Any, pointer: int, size: int, mapped: bool = False) -> Memory:
        return Memory(host_bytes(owner, size))

    def get_memory_info(self) -> Any:
        return driver.MemoryInfo(*queries.memory_info())

    def create_stream(self) -> Stream:
        return Stream()

    def get_default_stream(self) -> Stream:
        return Stream(0)

    def get_legacy_default_stream(self) -> Stream:
        return Stream(1)

    def get_per_thread_default_stream(self) -> Stream:
        return Stream(2)

    def create_event(self, timing: bool = True) -> Event:
        return Event(timing)

    def defer_cleanup(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def synchronize(self) -> None:
        simulator().synchronize()

    reset = push = pop = synchronize

    def __getattr__(self, name: str) -> NoReturn:
        raise lacking(f"Context.{name}")


context = Context()
