"""Sharing memory with NumPy, torch, CuPy, JAX and pyopencl, in both directions."""

from __future__ import annotations

import dataclasses
import math
import sys
import weakref
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hpc_magic.backends import cuda
from hpc_magic.core import commands, dlpack, registry, torch_streams
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.device import Device
from hpc_magic.core.dlpack import Layout
from hpc_magic.core.dtypes import as_bytes, dtype_of_interface, plain_dtype, refuse_mask
from hpc_magic.core.locking import lock
from hpc_magic.core.queue import Event, Stream
from hpc_magic.core.registry import host
from hpc_magic.core.storage import Storage
from hpc_magic.errors import ArgumentError

_LEGACY_STREAM = 1
_NO_ORDERING = -1
_stand_ins: weakref.WeakValueDictionary[object, Device] = weakref.WeakValueDictionary()
_open_exports: weakref.WeakKeyDictionary[Storage, weakref.ref[_Export]] = weakref.WeakKeyDictionary()


class Lender:
    """Orders our commands with those of the library that owns wrapped memory. NumPy has none."""

    @property
    def kernel_access(self) -> Literal["read", "write", "both"]:
        """What the memory's flags let kernels do. Drivers do not enforce it."""
        return "both"

    def __init__(self, array: Any, immutable: bool, address: int) -> None:
        self.array = array
        self.immutable = immutable
        self.address = address
        """Where its memory starts, for telling which arguments overlap. pyopencl's is a handle."""

    def is_on(self, stream: Stream) -> bool:
        """Whether the library's own work goes to `stream` now, so that there is nothing to order."""
        return False

    def before(self, stream: Stream) -> None:
        """Make `stream` wait for the library's work."""

    def after(self, event: Event) -> None:
        """Make the library's later work wait for `event`."""


class _CudaLender(Lender):
    def __init__(self, array: Any, immutable: bool, address: int, index: int) -> None:
        super().__init__(array, immutable, address)
        self._index, self._is_tensor = index, is_tensor(array)

    def is_on(self, stream: Stream) -> bool:
        theirs = self._their_stream()
        return theirs is not None and (0 if theirs == _LEGACY_STREAM else theirs) == stream.foreign_number

    def before(self, stream: Stream) -> None:
        if not self.is_on(stream):
            with stream.device._calls as driver:
                driver.join(stream.handle, self._their_stream() or _LEGACY_STREAM, ours_first=False)

    def after(self, event: Event) -> None:
        stream, theirs = event._origin[0], self._their_stream()
        if theirs is None:
            event.wait()
        elif not self.is_on(stream):
            with stream.device._calls as driver:
                driver.join(stream.handle, theirs, ours_first=True)

    def _their_stream(self) -> int | None:
        if self._is_tensor:
            return torch_streams.current_number(self._index) or _LEGACY_STREAM
        stream: int | None = getattr(self.array, "__cuda_array_interface__", {}).get("stream")
        return stream


class _OpenclLender(Lender):
    @property
    def kernel_access(self) -> Literal["read", "write", "both"]:
        flags, known = self.array.base_data.flags, sys.modules["pyopencl"].mem_flags
        return "read" if flags & known.READ_ONLY else "write" if flags & known.WRITE_ONLY else "both"

    def before(self, stream: Stream) -> None:
        self.array.finish()
        if self.array.queue is not None:
            self.array.queue.finish()

    def after(self, event: Event) -> None:
        event.wait()


def is_tensor(array: object) -> bool:
    """Whether it is torch's."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _is_pyopencl(array: object) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(array, module.Array)


def is_on_device(array: Any) -> bool:
    """Whether this is another library's array in a device's memory."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] not in (dlpack.CPU, dlpack.CUDA_HOST)
    return _is_pyopencl(array) or hasattr(array, "__cuda_array_interface__")


def host_array(array: Any) -> NDArray[Any]:
    """A NumPy view of another library's array in host memory."""
    view: NDArray[Any] = _dlpack_layout(array, None).as_numpy()
    return view


def _dlpack_layout(array: Any, stream: int | None) -> Layout:
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if hasattr(array, "is_neg") and array.is_neg():  # DLPack would give the numbers without their signs.
        raise ArgumentError("This tensor is a lazily negated view. Pass its .resolve_neg().")
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    layout = dlpack.layout_of(capsule)
    # JAX's arrays are immutable, but its capsules do not say so.
    return dataclasses.replace(layout, readonly=True) if type(array).__module__.startswith("jax") else layout


def wrap(array: Any) -> Buffer:
    """A buffer over memory that you own, with no copy: a NumPy, DLPack, CUDA or pyopencl array."""
    if isinstance(array, Buffer):
        return array
    if isinstance(held := getattr(array, "_buffer", None), Buffer):  # An array of `emulate`'s.
        return held
    if _is_pyopencl(array):
        return _wrap_pyopencl(array)
    if is_on_device(array):
        return _wrap_cuda(array)
    if not isinstance(array, np.ndarray):
        if not hasattr(array, "__dlpack__"):
            raise ArgumentError(f"A {type(array).__name__} has no memory to share. Use hpc.array to copy it.")
        array = host_array(array)
    refuse_mask(array)
    _require_c_order(array.flags.c_contiguous and array.dtype == plain_dtype(array.dtype))
    return _over(
        host, as_bytes(array), array.shape, array.dtype, Lender(array, not array.flags.writeable, array.ctypes.data)
    )


def _require_c_order(is_so: bool) -> None:
    if not is_so:
        raise ArgumentError(
            "Only an array in C order and native byte order can be shared: make it contiguous first "
            "(torch: .contiguous(); NumPy, CuPy: ascontiguousarray)."
        )


def _over(home: Device, memory: Any, shape: Any, dtype: Any, lender: Lender, owner: object = None) -> Buffer:
    storage = Storage(math.prod(shape) * dtype.itemsize)
    with lock:
        copy = storage.attach(home, memory, (lender.array, owner))
    copy.current, copy.accesses = True, []  # The lender orders its first use too.
    storage.home, storage.lender, storage.unset = home, lender, False
    buffer = Buffer(storage, tuple(shape), dtype)
    buffer.readonly = lender.immutable
    return buffer


def _wrap_cuda(array: Any) -> Buffer:
    if hasattr(array, "__dlpack__"):
        kind, index = array.__dlpack_device__()
        if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            raise ArgumentError(f"DLPack's device type {int(kind)} cannot be shared. Move the array to the CPU.")
        # The lender orders each use of a tensor, and a wait on the default stream would spoil a capture.
        layout = _dlpack_layout(array, _NO_ORDERING if is_tensor(array) else _LEGACY_STREAM)
    else:
        described = array.__cuda_array_interface__
        address, readonly = described["data"]
        dtype = dtype_of_interface(described)
        layout = Layout(address, described["shape"], dtype, described.get("strides"), readonly, array)
        index = cuda.device_of(address)
    _require_c_order(0 in layout.shape or layout.as_numpy().flags.c_contiguous)
    home = registry.device(f"cuda:{index}")
    if home.isolated:
        spec = dataclasses.replace(home._spec, id=f"{home.id} (this process)", isolate=False)
        home = _stand_ins.setdefault(spec.id, Device(spec, registry.open_driver))
    with lock, home._calls as driver:
        memory = driver.adopt(layout.address)
    lender = _CudaLender(array, layout.readonly, layout.address, index)
    return _over(home, memory, layout.shape, layout.dtype, lender, layout.owner)


def _wrap_pyopencl(array: Any) -> Buffer:
    _require_c_order(array.flags.c_contiguous)
    home = _device_of_context(array.context)
    with lock, home._calls as driver:
        memory = driver.adopt(array.base_data)
    skipped = array.offset // array.dtype.itemsize
    whole = _over(
        home, memory, (skipped + array.size,), array.dtype, _OpenclLender(array, False, array.base_data.int_ptr << 64)
    )
    return whole._view(skipped, tuple(array.shape))


def _device_of_context(context: Any) -> Device:
    """Our device if the context is its own; otherwise an unlisted one, which launches copy from."""
    for device in registry.devices("opencl"):
        if getattr(device._open_driver, "context", None) == context:
            return device
    if (known := _stand_ins.get(context)) is None:
        from hpc_magic.backends.opencl import open_context  # It loads pyopencl.

        driver = open_context(context)
        known = _stand_ins[context] = Device(driver.spec, lambda spec, isolate: driver)
    return known


class _Export:
    """Holds the data on one device for as long as another library has a pointer to it."""

    def __init__(self, storage: Storage, device: Device) -> None:
        self.storage = storage
        self.earlier_home = storage.home
        storage.home = device

    def __del__(self) -> None:
        self.storage.home = self.earlier_home


def _sharing_device(buffer: Buffer) -> Device:
    """A GPU of this process on which the data is current, else the host."""
    with lock:
        device = commands.working_device(buffer._storage)
    is_reachable = device._spec.backend == "cuda" and not device.isolated and device._spec.machine is None
    return device if is_reachable else host


def _export(buffer: Buffer, device: Device, consumer: int | None) -> Layout:
    storage = buffer._storage
    if storage.home not in (None, device):
        raise BufferError(f"This buffer's memory stays on {storage.holder().id}. Export its copy() instead.")
    if device is host:
        buffer._require("read")
    with lock, device._calls as driver:
        copy = storage.for_writing(device, "export", whole=False)
        storage.warn_if_partial()
        storage.order(device._stream, copy, 0, storage.nbytes, True)
        storage.wrote(device)
        pointer = driver.pointer(copy.memory, buffer._start, buffer.nbytes)
        if device is not host and consumer != _NO_ORDERING:
            driver.join(device._stream.handle, consumer or _LEGACY_STREAM, ours_first=True)
        export = _open_exports[storage]() if storage in _open_exports else None
        if export is None:
            export = _Export(storage, device)
            _open_exports[storage] = weakref.ref(export)
    readonly = device is host and ("write" not in buffer.host_access or _is_immutable(storage))
    address = pointer.ctypes.data if device is host else int(pointer)
    return Layout(address, buffer.shape, buffer.dtype, None, readonly, export)


def _is_immutable(storage: Storage) -> bool:
    return storage.lender is not None and storage.lender.immutable


def dlpack_device(buffer: Buffer) -> tuple[int, int]:
    """`Buffer.__dlpack_device__`."""
    device = _sharing_device(buffer)
    return (dlpack.CPU, 0) if device is host else (dlpack.CUDA, device._spec.index)


def export_dlpack(
    buffer: Buffer,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """`Buffer.__dlpack__`."""
    where = dlpack_device(buffer) if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if where[0] not in (dlpack.CPU, dlpack.CUDA):
        raise BufferError(f"Buffers are shared on the CPU or through CUDA, not on DLPack's device {where}.")
    device = host if where[0] == dlpack.CPU else registry.device(f"cuda:{where[1]}")
    if device.isolated:
        raise BufferError(f"{device.id} runs in a worker process, so its memory cannot be shared.")
    moves = buffer._storage.has_data() and buffer.locations.get(device.id) not in ("current", "partial")
    if copy is False and moves:
        raise BufferError(f"The data is not on {device.id}, and copy=False forbids moving it. Call .to() first.")
    layout = _export(buffer.copy() if copy else buffer, device, stream)
    return dlpack.capsule_of(layout, where, max_version, bool(copy))


def export_cuda_array(buffer: Buffer) -> dict[str, Any]:
    """`Buffer.__cuda_array_interface__`. The protocol has no release, so the data stays put for good."""
    if not buffer._storage.has_data() or (device := _sharing_device(buffer)) is host:
        raise AttributeError("This buffer is not current on a GPU of this process. Call .to('cuda:0') first.")
    layout = _export(buffer, device, _NO_ORDERING)
    assert isinstance(layout.owner, _Export)
    layout.owner.earlier_home = device
    return {
        "version": 3,
        "shape": buffer.shape,
        "typestr": buffer.dtype.str,
        "descr": buffer.dtype.descr,
        "data": (layout.address if buffer.nbytes else 0, False),
        "strides": None,
        "stream": _LEGACY_STREAM,
    }
