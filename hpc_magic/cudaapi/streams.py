"""The runtime's streams and events. Every command runs when it is issued, which is one order that CUDA allows."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import time
from collections.abc import Callable, Iterator
from ctypes import c_int, c_uint64
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hpc_magic.cudaapi.clocks import LEGACY, Clock
from hpc_magic.cudaapi.declaring import Int
from hpc_magic.cudaapi.library import Library
from hpc_magic.cudaapi.status import Code, Refused, store

if TYPE_CHECKING:
    from hpc_magic.cudaapi.races import Races

Command = Callable[[], object]

_DEFAULT_STREAMS = (0, 1, 2)
_LEGACY_STREAMS = (0, 1)
_NON_BLOCKING = 1
_DISABLE_TIMING = 2
_HIGHEST_PRIORITY = -5
_PRINTF_BUFFER = 1 << 20
_HOST_FUNCTION = ctypes.CFUNCTYPE(None, c_uint64)
_STREAM_CALLBACK = ctypes.CFUNCTYPE(None, c_uint64, c_int, c_uint64)


@dataclass
class _Stream:
    flags: int = 0
    priority: int = 0
    capture: list[Command] | None = None


@dataclass
class _Event:
    timed: bool
    recorded_at: float | None = None
    clock: Clock = field(default_factory=dict)
    capture: list[Command] | None = None


class Streams:
    """Also holds kernels' `printf` output until the program waits, as a GPU does."""

    def __init__(self, library: Library, races: Races, waits_at_exit: bool) -> None:
        self._races, self._waits_at_exit = races, waits_at_exit
        self.are_several = False
        """Whether the program has made or used any stream but the legacy default one."""
        self._library = library
        self._handles = itertools.count(0x1000, 0x10)
        self._streams = {handle: _Stream() for handle in _DEFAULT_STREAMS}
        self._events: dict[int, _Event] = {}
        self.unwaited: str | None = None
        """A kernel that was given memory of the host's, and that nothing has waited for since."""
        self._output = ""
        self._seconds_untimed = 0.0

    def require(self, stream: int) -> _Stream:
        """Refuse a stream that does not exist."""
        if stream not in self._streams:
            raise Refused(Code.InvalidResourceHandle, "its stream was never created, or has been destroyed")
        return self._streams[stream]

    def submit(self, stream: int, command: Command) -> None:
        """Run a command, or keep it if the stream is being captured."""
        capture = self.require(stream).capture
        if capture is None:
            self._issue(stream)
            command()
        else:
            capture.append(command)

    def require_not_captured(self, stream: int) -> None:
        """Refuse to wait for a stream that runs nothing."""
        if self.require(stream).capture is not None:
            raise Refused(Code.StreamCaptureUnsupported, "a stream runs nothing while it is being captured")

    def show_output(self) -> None:
        """Print what kernels have."""
        self.unwaited = None
        if self._output:
            self._library.print(self._output)
            self._output = ""

    def lose_output(self) -> str:
        """At the program's end: what kernels have printed, if that is never to be shown."""
        lost, self._output = ("", self._output) if self._waits_at_exit else (self._output, "")
        return lost

    def _issue(self, stream: int, after: Clock | None = None) -> Clock:
        is_blocking = not self.require(stream).flags & _NON_BLOCKING
        self.are_several |= stream not in _LEGACY_STREAMS
        return self._races.issue(LEGACY if stream in _LEGACY_STREAMS else stream, is_blocking, after)

    def _call_back(self, function: Callable[[], object]) -> None:
        """The function may tell the host's other threads that the stream has got this far."""
        self._races.wait()
        function()

    def end_capture(self, capture: list[Command]) -> None:
        """Release every stream and event that has joined a capture."""
        members: list[_Stream | _Event] = [*self._streams.values(), *self._events.values()]
        for member in members:
            if member.capture is capture:
                member.capture = None

    def hold_output(self, text: str) -> None:
        """Keep what a kernel printed for the next wait."""
        self._output += text
        if len(self._output) > _PRINTF_BUFFER:
            self.show_output()

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """Stop the events' clock, for work such as compiling that is no part of a kernel's time."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds_untimed += time.perf_counter() - start

    def _event(self, event: int) -> _Event:
        if event not in self._events:
            raise Refused(Code.InvalidResourceHandle, "its event was never created, or has been destroyed")
        return self._events[event]

    def cudaDeviceSynchronize(self) -> None:
        self._races.wait_for_all()
        self.show_output()

    def cudaStreamCreate(self, result: int) -> None:
        self.cudaStreamCreateWithFlags(result, Int(0))

    def cudaStreamCreateWithFlags(self, result: int, flags: Int) -> None:
        self.cudaStreamCreateWithPriority(result, flags, Int(0))

    def cudaStreamCreateWithPriority(self, result: int, flags: Int, priority: Int) -> None:
        handle = next(self._handles)
        store(result, c_uint64, handle)
        self._streams[handle] = _Stream(flags, min(max(priority, _HIGHEST_PRIORITY), 0))
        self.are_several = True

    def cudaDeviceGetStreamPriorityRange(self, least: int, greatest: int) -> None:
        for result, priority in ((least, 0), (greatest, _HIGHEST_PRIORITY)):
            if result:
                store(result, c_int, priority)

    def cudaStreamGetPriority(self, stream: int, result: int) -> None:
        store(result, c_int, self.require(stream).priority)

    def cudaStreamGetFlags(self, stream: int, result: int) -> None:
        store(result, c_int, self.require(stream).flags)

    def cudaStreamDestroy(self, stream: int) -> None:
        self.require(stream)
        if stream in _DEFAULT_STREAMS:
            raise Refused(Code.InvalidResourceHandle, "the default stream cannot be destroyed")
        del self._streams[stream]

    def cudaStreamSynchronize(self, stream: int) -> None:
        self.require_not_captured(stream)
        self._races.wait(self._issue(stream))
        self.show_output()

    def cudaStreamQuery(self, stream: int) -> None:
        self._races.wait(self._issue(stream))
        self.unwaited = None

    def cudaStreamWaitEvent(self, stream: int, event: int) -> None:
        waiting, found = self.require(stream), self._event(event)
        if found.capture is not None:
            waiting.capture = found.capture
        self._issue(stream, found.clock)

    def cudaLaunchHostFunc(self, stream: int, function: int, data: int) -> None:
        self.submit(stream, lambda: self._call_back(lambda: _HOST_FUNCTION(function)(data)))

    def cudaStreamAddCallback(self, stream: int, function: int, data: int) -> None:
        self.cudaStreamSynchronize(stream)
        _STREAM_CALLBACK(function)(stream, 0, data)

    def cudaEventCreate(self, result: int) -> None:
        self.cudaEventCreateWithFlags(result, Int(0))

    def cudaEventCreateWithFlags(self, result: int, flags: Int) -> None:
        handle = next(self._handles)
        store(result, c_uint64, handle)
        self._events[handle] = _Event(timed=not flags & _DISABLE_TIMING)

    def cudaEventDestroy(self, event: int) -> None:
        self._event(event)
        del self._events[event]

    def cudaEventRecord(self, event: int, stream: int) -> None:
        found = self._event(event)
        found.capture = self.require(stream).capture
        found.clock = self._issue(stream) if found.capture is None else {}
        found.recorded_at = time.perf_counter() - self._seconds_untimed if found.capture is None else None

    def cudaEventRecordWithFlags(self, event: int, stream: int) -> None:
        self.cudaEventRecord(event, stream)

    def cudaEventQuery(self, event: int) -> None:
        self._races.wait(self._event(event).clock)
        self.unwaited = None

    def cudaEventSynchronize(self, event: int) -> None:
        self._races.wait(self._event(event).clock)
        self.show_output()

    def cudaEventElapsedTime(self, result: int, start: int, end: int) -> None:
        first, last = self._event(start), self._event(end)
        if not (first.timed and last.timed):
            raise Refused(Code.InvalidResourceHandle, "an event was created with cudaEventDisableTiming")
        if first.recorded_at is None or last.recorded_at is None:
            raise Refused(Code.InvalidResourceHandle, "an event was never recorded. Call cudaEventRecord on both")
        store(result, ctypes.c_float, (last.recorded_at - first.recorded_at) * 1000)
