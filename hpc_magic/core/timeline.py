"""Records when each copy and kernel ran, by the devices' own clocks."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpc_magic.core import fastpath
from hpc_magic.core.late import Displayed
from hpc_magic.core.locking import lock
from hpc_magic.core.queue import Event, recorders

if TYPE_CHECKING:
    from hpc_magic.core.device import Device


@dataclass(frozen=True)
class Span:
    """One command. `kind` is `kernel`, `upload`, `download`, `copy` or `fill`; times are in seconds."""

    name: str
    kind: str
    device: str
    queue: str
    start: float
    end: float
    nbytes: int

    @property
    def duration(self) -> float:
        """Seconds from start to end."""
        return self.end - self.start


class _Recording(list[Event]):
    """Also notes the host's time at each device's first command, to line up devices' clocks."""

    def __init__(self) -> None:
        super().__init__()
        self.first_seen: dict[Device, float] = {}

    def append(self, event: Event) -> None:
        self.first_seen.setdefault(event.device, time.perf_counter())
        super().append(event)


class Timeline(Displayed):
    """The commands of a `with` block, in `spans` once the block has ended."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._events = _Recording()

    @property
    def duration(self) -> float:
        """Seconds from the first command's start to the last one's end."""
        return max((span.end for span in self.spans), default=0.0)

    def __enter__(self) -> Timeline:
        with lock:
            fastpath.disarm_all()
            self._events = _Recording()
            recorders.append(self._events)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with lock:
            recorders[:] = [recorder for recorder in recorders if recorder is not self._events]
            if error is None:
                spans = [span for device in self._events.first_seen for span in self._spans_on(device)]
                self.spans = sorted(spans, key=lambda span: span.start)
            self._events = _Recording()

    def _spans_on(self, device: Device) -> list[Span]:
        device.synchronize()
        events = [e for e in self._events if e.device is device and e._generation == device._generation]
        with device._calls as driver:
            starts = [driver.elapsed(events[0]._start, event._start) for event in events]
        first_seen = self._events.first_seen
        shift = first_seen[device] - min(first_seen.values()) - min(starts, default=0.0)
        spans = []
        for event, start in zip(events, starts, strict=True):
            stream, kind, label = event._origin
            times = start + shift, start + shift + event.elapsed
            spans.append(Span(label, kind, device.id, stream.queue_name, *times, event._nbytes))
        return spans

    def __repr__(self) -> str:
        rows = [
            f"  {span.start * 1e3:9.3f} to {span.end * 1e3:9.3f} ms  {span.device} {span.queue}: {span.name}"
            for span in self.spans
        ]
        return "\n".join([f"Timeline of {len(self.spans)} commands", *rows])


def timeline() -> Timeline:
    """`with hpc.timeline() as t:` times every copy and kernel of the block, and `t` draws them."""
    return Timeline()
