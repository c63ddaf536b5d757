"""Replaces the few parts of `numba.cuda` that call the driver. Its arrays, dispatchers and ufuncs stay its own."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NoReturn

from numba import cuda
from numba.cuda import api, codegen, dispatcher
from numba.cuda.cudadrv import devicearray, devices, driver

from hpc_magic.emulate.kernels import queries
from hpc_magic.emulate.kernels.arrays import is_on_device
from hpc_magic.emulate.numba import hardware, hooks, launching, memory
from hpc_magic.errors import ArgumentError

_THREADS_OF_FORALL = 256


@functools.cache
def reroute() -> None:
    """Once, and for good."""
    for owner, name, replacement in hooks.HOOKS:
        setattr(owner, name, replacement)
    _replace_driver()
    _replace_memory()
    _replace_kernels()
    _accept_our_arrays()


def _refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **named: object) -> NoReturn:
        raise hardware.lacking(name)

    return refuse


def _device(number: int | None = 0) -> hardware.Gpu:
    queries.require_device(number or 0)
    return hardware.context.device


def _replace_driver() -> None:
    driver.Driver.__getattr__ = lambda self, name: _refusing(f"driver.{name}")()
    driver.Driver.is_available, driver.driver.initialization_error = True, None
    driver.Driver.get_device = lambda self, devnum=0: _device(devnum)
    driver.Driver.get_device_count = lambda self: 1
    driver.Driver.get_version = lambda self: cuda.runtime.get_version()
    driver.driver.cuProfilerStart = driver.driver.cuProfilerStop = hardware.context.synchronize
    driver._to_core_stream = lambda stream: stream
    devices._Runtime.ensure_context = lambda self: contextlib.nullcontext()
    devices._Runtime.get_or_create_context = lambda self, devnum: _device(devnum).get_primary_context()
    devices._Runtime.reset = lambda self: hardware.context.reset()
    devices._DeviceList.current = property(lambda self: self[0])
    cuda.event_elapsed_time = api.event_elapsed_time = hardware.Event.elapsed_time


def _replace_memory() -> None:
    for copy in (memory.host_to_device, memory.device_to_host, memory.device_to_device, memory.device_memset):
        setattr(driver, copy.__name__, copy)
    devicearray.DeviceNDArrayBase.__cuda_array_interface__ = property(memory.interface_of)
    devicearray.DeviceNDArrayBase.device_ctypes_pointer = property(_refusing("device_ctypes_pointer"))
    cuda.from_cuda_array_interface = api.from_cuda_array_interface = memory.from_interface
    cuda.open_ipc_array = api.open_ipc_array = _refusing("open_ipc_array")


def _replace_kernels() -> None:
    kernel = dispatcher._Kernel
    kernel.bind, kernel.launch = launching.bind, launching.launch
    kernel.max_cooperative_grid_blocks = launching.max_cooperative_grid_blocks
    kernel.regs_per_thread = property(lambda self: launching.loaded(self).registers)
    kernel.shared_mem_per_block = property(lambda self: launching.loaded(self).static_shared)
    kernel.local_mem_per_thread = property(lambda self: launching.loaded(self).local_bytes)
    kernel.max_threads_per_block = property(lambda self: launching.loaded(self).largest_block)
    kernel.const_mem_size = property(launching.constant_bytes)
    for name in ("get_cufunc", "get_cubin", "get_sass", "get_sass_cfg", "get_lto_ptx"):
        setattr(codegen.CUDACodeLibrary, name, _refusing(name))
    dispatcher.ForAll._compute_thread_per_block = lambda self, kernel: self.thread_per_block or _THREADS_OF_FORALL
    # Numba's cache holds a GPU's code, and a GPU must not get ours.
    dispatcher.CUDADispatcher.enable_caching = lambda self: None


def _accept_our_arrays() -> None:
    """Buffers, and the arrays of our CuPy and PyCUDA, go wherever a GPU library's would, and Numba's go to them."""
    call, type_of = dispatcher.CUDADispatcher.call, dispatcher.CUDADispatcher.typeof_pyval
    auto_device, convert = devicearray.auto_device, memory.as_device_array
    dispatcher.CUDADispatcher.call = lambda self, args, *shape: call(self, convert(args), *shape)
    dispatcher.CUDADispatcher.typeof_pyval = lambda self, value: type_of(self, convert(value))
    devicearray.auto_device = lambda obj, *args, **named: auto_device(convert(obj), *args, **named)
    devicearray.DeviceNDArray._buffer = property(memory.buffer_of)
    cuda.is_cuda_array = api.is_cuda_array = is_on_device
    cuda.as_cuda_array = api.as_cuda_array = _as_cuda_array


def _as_cuda_array(obj: Any, sync: bool = True) -> Any:
    if not is_on_device(obj):
        raise ArgumentError(f"A {type(obj).__name__} is not in device memory. Copy it there with cuda.to_device.")
    return memory.as_device_array(obj)
