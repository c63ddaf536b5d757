"""CuPy's streams and events. Every command has finished when its call returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

from hpc_magic.emulate.kernels import queries
from hpc_magic.emulate.kernels.namespaces import refusing

__getattr__ = refusing(__name__)


class Event(queries.Stamp):
    """A point in time."""

    done = property(queries.Waitable._is_done)

    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        self._is_timed = not disable_timing

    def record(self, stream: Stream | None = None) -> None:
        """Note the time."""
        self._record()


class Stream(queries.Waitable):
    """Inside `with stream:` it is the current one."""

    null: ClassVar[Stream]
    ptds: ClassVar[Stream]
    device_id = 0
    done = property(queries.Waitable._is_done)

    def __init__(self, null: bool = False, non_blocking: bool = False, ptds: bool = False, priority: int | None = None):
        self.ptr, self.is_non_blocking, self.priority = 0 if null else id(self), non_blocking, priority or 0

    def __enter__(self) -> Self:
        _current.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current.pop()

    def use(self) -> Self:
        """Make it the current one."""
        _current[-1] = self
        return self

    def record(self, event: Event | None = None) -> Event:
        """Record an event, or a new one."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """The event has been reached already."""

    def launch_host_func(self, callback: Callable[[Any], object], arg: Any) -> None:
        """Call it once the earlier commands are done."""
        self.synchronize()
        callback(arg)

    def __repr__(self) -> str:
        return f"<Stream {self.ptr} (device 0)>"


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)
_current = [Stream.null]


def get_current_stream(device_id: int = -1) -> Stream:
    """That of the innermost `with`, or of the last `use()`."""
    return _current[-1]


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """The simulator's milliseconds between two events."""
    return start_event._milliseconds_until(end_event)
