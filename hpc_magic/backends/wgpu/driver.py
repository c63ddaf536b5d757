"""One open adapter. WebGPU has a single queue, so every stream is that queue and no stream waits for another."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import wgpu

from hpc_magic.backend import Bytes, DeviceSpec, Driver, Geometry, Launcher, Program
from hpc_magic.backends.wgpu.adapters import find_adapters
from hpc_magic.backends.wgpu.clock import Clock, Marker
from hpc_magic.backends.wgpu.commands import Commands
from hpc_magic.backends.wgpu.dispatch import Dispatch, Memory, Range
from hpc_magic.backends.wgpu.loop_watch import LoopWatch
from hpc_magic.backends.wgpu.pipelines import Pipeline, compile_source
from hpc_magic.backends.wgpu.transfers import Transfers
from hpc_magic.compilers.wgsl.messages import reason
from hpc_magic.errors import DeviceUnavailable, OutOfMemory, Unsupported
from hpc_magic.signature import Signature
from hpc_magic.source import Source

_FEATURES = frozenset({
    "timestamp-query", "subgroup", "subgroup-barrier", "shader-f16", "shader-f64", "shader-i16", "shader-int64",
    "shader-float32-atomic", "shader-int64-atomic-min-max", "shader-int64-atomic-all-ops",
})  # fmt: skip

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _is_out_of_memory(error: Any) -> bool:
    return isinstance(error, wgpu.GPUOutOfMemoryError) or "Not enough memory" in error.message


def _translated(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """wgpu refuses a command before it queues any of it, so its errors damage no buffer."""

    @functools.wraps(call, updated=())
    def translating(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return call(*args, **named)
        except wgpu.GPUError as error:
            if _is_out_of_memory(error):
                raise OutOfMemory(
                    "The WebGPU adapter has no memory left for this command. free() buffers that you no longer need."
                ) from None
            raise Unsupported(f"WebGPU refused the command: {reason(error.message)}") from None

    return translating


def _open_device(spec: DeviceSpec) -> Any:
    adapters = find_adapters()[spec.index : spec.index + 1]
    if not adapters or adapters[0].info["device"] != spec.info["device"]:
        raise DeviceUnavailable(f"{spec.id} ({spec.name}) is no longer there. Restart Python to list adapters again.")
    try:
        return adapters[0].request_device_sync(required_features=sorted(_FEATURES & adapters[0].features))
    except (wgpu.GPUError, RuntimeError) as error:
        raise DeviceUnavailable(
            f"{spec.id} ({spec.name}) cannot be opened: {reason(str(error))}. Update its driver."
        ) from None


class WgpuDriver(Driver):
    """A WebGPU device with all of its adapter's limits and compute features."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec
        self._device = _open_device(spec)
        self._commands = Commands(self._device)
        self._transfers = Transfers(self._commands)
        self._clock = Clock(self._commands)
        self._watch = LoopWatch(self._commands)
        self.default_stream = self._device.queue

    def allocate(self, nbytes: int) -> Memory:
        try:
            return Memory(self._commands.new_buffer(nbytes), nbytes)
        except wgpu.GPUError as error:
            raise MemoryError(reason(error.message)) from None

    def free(self, memory: Memory) -> None:
        if not memory.lent:
            memory.buffer.destroy()  # wgpu waits for the submitted commands that use it.
        memory.buffer = None

    @_translated
    def write(self, stream: Any, memory: Memory, offset: int, data: Bytes, blocking: bool) -> None:
        self._transfers.write(memory.buffer, offset, data)

    @_translated
    def read(self, stream: Any, memory: Memory, offset: int, out: Bytes, blocking: bool) -> None:
        self._commands.download(memory.buffer, offset, out, blocking)
        if blocking:
            self._watch.check(self._commands.given)

    @_translated
    def copy(self, stream: Any, target: Memory, target_offset: int, source: Memory, offset: int, nbytes: int) -> None:
        self._transfers.copy(target.buffer, target_offset, source.buffer, offset, nbytes)
        self._watch.note([target])

    @_translated
    def fill(self, stream: Any, memory: Memory, offset: int, nbytes: int, pattern: bytes) -> None:
        self._transfers.fill(memory.buffer, offset, nbytes, pattern)

    @_translated
    def compile(self, source: Source) -> Program:
        return compile_source(self._commands, self.spec.limits, source)

    def pointer(self, memory: Memory | None, offset: int, nbytes: int) -> Range:
        return Range(memory, offset, nbytes)

    @_translated
    def launcher(self, stream: Any, program: dict[str, Pipeline], kernel: Signature, geometry: Geometry) -> Launcher:
        pipeline = program[kernel.entry]
        return _translated(Dispatch(self._commands, self._transfers, self._watch, pipeline, geometry.grid))

    def create_stream(self) -> Any:
        return self.default_stream

    @_translated
    def record(self, stream: Any, timed: bool) -> Marker:
        return self._clock.record() if timed else Marker(self._commands.given)

    def enqueue_wait(self, stream: Any, marker: Marker) -> None:
        """The one queue is in order."""

    @_translated
    def reached(self, marker: Marker) -> bool:
        done = self._commands.is_done(marker.position)
        if done:
            self._watch.check(marker.position)
        return done

    @_translated
    def wait(self, marker: Marker) -> None:
        self._commands.finish(marker.position)
        self._watch.check(marker.position)

    @_translated
    def elapsed(self, start: Marker, end: Marker) -> float:
        return self._clock.elapsed(start, end)

    def resources(self, program: Any, kernel: Signature) -> dict[str, Any]:
        return {"shared_bytes": kernel.static_shared, "max_threads": self.spec.limits.max_threads}

    def memory_info(self, memory: Memory, offset: int, nbytes: int) -> dict[str, Any]:
        names = [name for name in dir(wgpu.BufferUsage) if name.isupper()]
        flags = [name for name in names if memory.buffer.usage & getattr(wgpu.BufferUsage, name)]
        return {"flags": flags, "allocated": memory.buffer.size, "map_state": memory.buffer.map_state}

    def native(self, what: str, handle: Any = None) -> Any:
        if what != "memory":
            return self._device if what == "device" else self._device.queue
        memory, offset, nbytes = handle
        memory.lent = True
        if offset == 0 and nbytes in (0, memory.nbytes):
            return memory.buffer
        return {"buffer": memory.buffer, "offset": offset, "size": nbytes}
