"""OpenCL's two kinds of memory, buffers and SVM, behind the same few commands."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from hpc_magic.backend import Bytes
from hpc_magic.backends.opencl.library import cl

_SUB_BUFFERS_KEPT = 64


class BufferMemory:
    """A `cl_mem`. Commands return their event, and never block."""

    def __init__(self, buffer: Any, uses_host_memory: bool = False) -> None:
        self.buffer = buffer
        self.size: int = buffer.size
        self.must_outlive_commands = uses_host_memory
        self._parts: dict[tuple[int, int], Any] = {}

    def argument(self, offset: int, nbytes: int) -> Any:
        if offset == 0:
            return self.buffer
        if (offset, nbytes) not in self._parts:
            if len(self._parts) >= _SUB_BUFFERS_KEPT:
                self._parts.clear()
            self._parts[offset, nbytes] = self.buffer.get_sub_region(offset, nbytes)
        return self._parts[offset, nbytes]

    def write(self, queue: Any, offset: int, data: Bytes) -> Any:
        return cl.enqueue_copy(queue, self.buffer, data, dst_offset=offset, is_blocking=False)

    def read(self, queue: Any, offset: int, out: Bytes) -> Any:
        return cl.enqueue_copy(queue, out, self.buffer, src_offset=offset, is_blocking=False)

    def copy(self, queue: Any, offset: int, source: BufferMemory, source_offset: int, nbytes: int) -> Any:
        return cl.enqueue_copy(
            queue, self.buffer, source.buffer, byte_count=nbytes, src_offset=source_offset, dst_offset=offset
        )

    def fill(self, queue: Any, offset: int, nbytes: int, pattern: Bytes) -> Any:
        return cl.enqueue_fill_buffer(queue, self.buffer, pattern, offset, nbytes)

    def info(self, offset: int, nbytes: int, alignment: int) -> dict[str, Any]:
        buffer = self.buffer if offset % alignment or not nbytes else self.argument(offset, nbytes)
        flags = [name for name in dir(cl.mem_flags) if name.isupper() and buffer.flags & getattr(cl.mem_flags, name)]
        host = self.buffer.hostbuf
        return {
            "flags": " | ".join(flags),
            "host_pointer": None if host is None else host.ctypes.data + offset,
            "map_count": buffer.map_count,
            "reference_count": buffer.reference_count,
            "context": buffer.context.int_ptr,
            "uses_svm_pointer": False,
        }

    def release(self) -> None:
        self._parts.clear()
        self.buffer = None


class SvmMemory:
    """Shared virtual memory: fine-grained where the device has that, else coarse-grained."""

    must_outlive_commands = True

    def __init__(self, context: Any, nbytes: int, fine: bool) -> None:
        flags = cl.svm_mem_flags.READ_WRITE | (cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER if fine else 0)
        allocation = cl.SVMAllocation(context, nbytes, 0, flags)
        raw: Any = (ctypes.c_uint8 * nbytes).from_address(allocation.svm_ptr)
        raw.owner = allocation  # Arrays over the memory keep it allocated.
        self.array: Bytes = np.frombuffer(raw, np.uint8)
        self.size = nbytes
        self._context, self._fine = context, fine
        self._mapping: Any = None

    def argument(self, offset: int, nbytes: int) -> Any:
        return cl.SVM(self.array[offset : offset + (nbytes or 1)])

    def write(self, queue: Any, offset: int, data: Bytes) -> Any:
        return cl.enqueue_copy(queue, self.argument(offset, data.size), data, is_blocking=False)

    def read(self, queue: Any, offset: int, out: Bytes) -> Any:
        return cl.enqueue_copy(queue, out, self.argument(offset, out.size), is_blocking=False)

    def copy(self, queue: Any, offset: int, source: SvmMemory, source_offset: int, nbytes: int) -> Any:
        target = self.argument(offset, nbytes)
        return cl.enqueue_copy(queue, target, source.argument(source_offset, nbytes), is_blocking=False)

    def fill(self, queue: Any, offset: int, nbytes: int, pattern: Bytes) -> Any:
        return cl.enqueue_svm_memfill(queue, self.argument(offset, nbytes), pattern, nbytes)

    def map(self, queue: Any) -> Bytes:
        self._mapping = cl.SVM(self.array).map_rw(queue, is_blocking=True)
        return self.array

    def unmap(self, queue: Any) -> None:
        self._mapping.release(queue).wait()
        self._mapping = None

    def info(self, offset: int, nbytes: int, alignment: int) -> dict[str, Any]:
        return {
            "flags": "READ_WRITE | SVM_FINE_GRAIN_BUFFER" if self._fine else "READ_WRITE",
            "host_pointer": self.array.ctypes.data + offset,
            "map_count": int(self._mapping is not None),
            "reference_count": None,
            "context": self._context.int_ptr,
            "uses_svm_pointer": True,
        }

    def release(self) -> None:
        self.array = np.empty(0, np.uint8)
