"""One array's copies: which are current, and which queued commands still use them.

Every method expects the lock to be held.
"""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpc_magic.backend import Bytes, Driver, Memory
from hpc_magic.core.copies import NO_LEASE, Access, Copy, Lease
from hpc_magic.core.device import Device, storages
from hpc_magic.core.queue import Event, Stream
from hpc_magic.core.registry import host
from hpc_magic.errors import TransferError, warn

if TYPE_CHECKING:
    from hpc_magic.core.interop import Lender

_TRANSFERS_KEPT = 16
_new_access = tuple.__new__  # A named tuple's own constructor is Python code, and three times as slow.


@dataclass(frozen=True, slots=True)
class Transfer:
    """One move of data between two devices, and what needed it."""

    source: str
    target: str
    nbytes: int
    cause: str
    seconds: float


_WHY_PARTIAL = "a launch that failed or was stopped may have written only some of it."
PARTIAL = (
    f"{_WHY_PARTIAL} Run the launch again on the whole buffer, or overwrite all of it, as `fill()` and `write()` do."
)


class Storage:
    """The memory behind a buffer and all its views."""

    unset = True
    """Nothing has written it yet, so no copy needs moving."""
    partial = False
    """A command that failed may have written part of it."""
    freed = False
    home: Device | None = None
    """The device of wrapped, exported or unified memory, which others can change behind our back."""
    unified = False
    mapped = False
    snapshot_taken = False
    """The host copy has been handed out, so it must be replaced rather than changed."""
    lost_on: tuple[str, str] | None = None
    """The device on which a copy was lost, and the cause."""
    on_release: Callable[[], None] | None = None
    lender: Lender | None = None
    lease = NO_LEASE
    moves: tuple[tuple[str, str, int, str, float], ...] = ()

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.copies: dict[Device, Copy] = {}
        storages[id(self)] = weakref.ref(self), self.copies

    def locations(self) -> dict[str, str]:
        """The state of the host's copy and of every other."""
        if self.freed:
            return {}
        good = "partial" if self.partial else "current"
        states = {"host": "stale"}
        states.update((device.id, good if copy.current else "stale") for device, copy in self.copies.items())
        if self.lost_on is not None:
            states.setdefault(self.lost_on[0], "lost")
        return states

    def holder(self, prefer: Device | None = None) -> Device:
        """A device with a current copy: `prefer`, else the host, else any."""
        if self.freed or self.mapped:
            self._refuse_use()
        if self.home is not None:
            return self.home
        best = None
        for device, copy in self.copies.items():
            if copy.current:
                if device is prefer:
                    return device
                if best is None or device is host:
                    best = device
        if best is None:
            device_id, cause = self.lost_on or ("its device", "an interrupt")
            raise TransferError(
                f"This buffer's only current copy was on {device_id}, and was lost in {cause}. "
                "Give it new contents with fill() or write(), or make a new buffer, and then compute it again."
            )
        return best

    def has_data(self) -> bool:
        """Whether any copy is current."""
        return any(copy.current for copy in self.copies.values())

    def _refuse_use(self) -> None:
        if self.freed:
            raise TransferError("This buffer has been freed. Make a new one.")
        raise TransferError("This buffer is mapped. Leave the `with buffer.map()` block first.")

    def warn_if_partial(self, name: str = "This buffer", is_rewritten: bool = False) -> None:
        """Say that the data is what a failed command left. `is_rewritten` if a launch is about to end that."""
        if self.partial and is_rewritten:
            warn(
                f"{name} was partial: {_WHY_PARTIAL} If this launch sets every element anew, it is now mended and "
                "nothing more is needed. If it uses the old values, as `+=` does, `fill()` or `write()` the buffer "
                "and launch again."
            )
        elif self.partial:
            warn(f"{name} is partial: {PARTIAL}")

    def place(self, device: Device) -> Copy:
        """The copy on `device`, allocated if there is none."""
        copy = self.copies.get(device)
        if copy is None:
            if self.freed:
                self._refuse_use()
            copy = self.attach(device, device._allocate(self.nbytes or 1, self.unified and not self.copies))
        return copy

    def attach(self, device: Device, memory: Memory, owner: object = None) -> Copy:
        """Take `memory` as the copy on `device`."""
        copy = self.copies[device] = Copy(memory, owner)
        if device is not host:
            copy.accesses.append(_new_access(Access, (device._stream, None, 0, self.nbytes, True)))
        return copy

    def bring(self, device: Device, cause: str, stream: Stream | None = None) -> Copy:
        """Make the copy on `device` current."""
        source = self.holder(device)
        if source is device:
            return self.copies[device]
        return self._refresh(source, device, cause, stream or device._stream)

    def _refresh(self, source: Device, device: Device, cause: str, stream: Stream) -> Copy:
        self.end_lease()
        if device is host and (self.snapshot_taken or host not in self.copies):
            self._renew_host_copy(source)
        copy = self.place(device)
        if self.nbytes and not self.unset:
            self._transfer(source, device, cause, stream)
        copy.current = self.home is None
        return copy

    def _renew_host_copy(self, source: Device) -> None:
        """The old memory goes first, so that it can come back at once if nobody else holds it."""
        if host in self.copies:
            self.drop(host)
        self.snapshot_taken = False
        with source._calls as driver:
            memory = driver.download_target(self.nbytes)
        if memory is not None:
            self.attach(host, memory)
            host._bytes_held += self.nbytes

    def _transfer(self, source: Device, target: Device, cause: str, stream: Stream) -> None:
        started = time.perf_counter()
        theirs, ours = self.copies[source], self.copies[target]
        if target is host:
            self.download(source._stream, theirs, 0, ours.memory, True)
        elif (data := self._settled_view(source)) is not None:
            self.upload(stream, ours, 0, data, True)
        elif not self._copy_directly(source, target, stream):
            self._refresh(source, host, cause, host._stream)
            source, started = host, time.perf_counter()
            self.upload(stream, ours, 0, self.copies[host].memory, True)
        self.log(source, target, self.nbytes, cause, started)

    def _settled_view(self, device: Device) -> Bytes | None:
        copy = self.copies[device]
        with device._calls as driver:
            view = driver.host_view(copy.memory)
        if view is None:
            return None
        self.settle(device)
        return view[: self.nbytes]

    def _copy_directly(self, source: Device, target: Device, stream: Stream) -> bool:
        if source._spec.backend != target._spec.backend:
            return False
        self.settle(source)
        ours, theirs = self.copies[target], self.copies[source]
        self.order(stream, ours, 0, self.nbytes, True)
        start = stream.begin()
        with source._calls as peer, target._calls as driver:
            if not driver.copy_from_peer(stream.handle, ours.memory, peer, theirs.memory, self.nbytes):
                return False
        # The source's streams know nothing of this read, so it must end before they go on.
        stream.end(start, "copy", f"{source.id} to {target.id}", self.nbytes).wait()
        return True

    def upload(self, stream: Stream, copy: Copy, offset: int, data: Bytes, blocking: bool) -> Event:
        """Queue a write of host data into `copy`."""
        self.order(stream, copy, offset, offset + data.size, True)
        start = stream.begin()
        with stream.device._calls as driver:
            driver.write(stream.handle, copy.memory, offset, data, blocking)
        event = stream.end(start, "upload", "upload", data.size)
        self.note(event, copy, offset, offset + data.size, True)
        if not blocking:
            stream.borrow(event, data)
        return event

    def download(self, stream: Stream, copy: Copy, offset: int, out: Bytes, blocking: bool) -> Event:
        """Queue a read of `copy` into host memory."""
        self.order(stream, copy, offset, offset + out.size, False)
        start = stream.begin()
        with stream.device._calls as driver:
            driver.read(stream.handle, copy.memory, offset, out, blocking)
        event = stream.end(start, "download", "download", out.size)
        if blocking:
            if start is not None:
                event.wait()  # Or a worker would note its end only once later commands have begun.
            stream.device._show_output()
        else:
            self.note(event, copy, offset, offset + out.size, False)
            stream.borrow(event, out)
        return event

    def log(self, source: Device, target: Device, nbytes: int, cause: str, started: float) -> None:
        """Remember a move for `Buffer.transfers`."""
        if source is not target:
            move = source.id, target.id, nbytes, cause, time.perf_counter() - started
            self.moves = (*self.moves[1 - _TRANSFERS_KEPT :], move)

    def for_writing(self, device: Device, cause: str, whole: bool, stream: Stream | None = None) -> Copy:
        """The copy on `device`, ready to be changed. Unless all of it will be, it is first made current."""
        if self.freed or self.mapped:
            self._refuse_use()
        if not whole:
            self.bring(device, cause, stream)
        if device is host and self.snapshot_taken:
            self._detach_snapshot()
        return self.place(device)

    def wrote(self, device: Device, whole: bool = False) -> None:
        """Record that a queued command changes the copy on `device`."""
        self.unset = False
        self.lost_on = None
        if whole:
            self.partial = False
        if self.lease.reads is not None and self.lease.reads.device is not device:
            self.end_lease()
        if self.home is not None and self.home is not device:
            self._transfer(device, self.home, "copy back", self.home._stream)
            self.settle(self.home)
            return
        for other, copy in self.copies.items():
            copy.current = other is device

    def _detach_snapshot(self) -> None:
        """Give the host's copy new memory, and leave the old to those who hold it."""
        copy = self.copies[host]
        memory = host._allocate(self.nbytes or 1)
        host._bytes_held -= self.nbytes or 1
        if copy.current:
            memory[:] = copy.memory
        copy.memory, self.snapshot_taken = memory, False

    def order(self, stream: Stream, copy: Copy, start: int, stop: int, writes: bool) -> None:
        """Make `stream` wait for other streams' commands that conflict with this access."""
        # Only on a default stream does the record of a lease outlast those of later commands.
        if self.lease.reads is not stream or not stream.default:
            self.end_lease()
        if self.lender is not None and stream.device is self.home:
            self.lender.before(stream)
        copy.order(stream, start, stop, writes)
        if writes:
            # Recorded before the command is queued, since an interrupt may land just after that.
            self._record(copy, Access(stream, None, start, stop, True))
            if copy.current and self.home is None:
                self.unset = False
                for other in self.copies.values():
                    other.current = other is copy

    def note(self, event: Event, copy: Copy, start: int, stop: int, writes: bool) -> None:
        """Record the event of a command that `order` has prepared."""
        stream = event._origin[0]
        if self.lender is not None and stream.device is self.home:
            self.lender.after(event)
        self._record(copy, Access(stream, event, start, stop, writes))

    def _record(self, copy: Copy, new: Access) -> None:
        if new.stream.device is not host:
            copy.record(new, self.nbytes)

    def settle(self, device: Device) -> None:
        """Wait until no command uses the copy on `device`."""
        self.end_lease()
        self.copies[device].settle()

    def lend(self, stream: Stream, copy: Copy, start: int, stop: int, writes: bool) -> Lease:
        """Order and record at once every coming launch on `stream` that so uses this range of a current copy."""
        accesses = copy.accesses
        if stream.default:
            start, stop = 0, self.nbytes
        if stream.default and len(self.copies) == 1 and accesses == [(stream, None, 0, stop, True)]:
            self.unset = self.unset and not writes  # As with new memory, its one record says it all.
        else:
            self.order(stream, copy, start, stop, writes)
            copy.record(Access(stream, None, start, stop, writes), self.nbytes)
        if self.lease is not NO_LEASE:
            self.end_lease()
        self.lease = Lease(stream, copy.memory, start, stop, writes)
        return self.lease

    def end_lease(self) -> None:
        """Make the next launch with this data look at it again."""
        lease = self.lease
        if lease is not NO_LEASE:
            lease.reads = lease.writes = lease.memory = None
            self.lease = NO_LEASE

    def after_fault(self, device: Device, partial: set[int], lost: set[int]) -> None:
        """Apply a fault, given the ids of the memory that it damaged."""
        self.end_lease()
        copy = self.copies.get(device)
        if copy is not None and id(copy.memory) in lost:
            device._bytes_held -= (self.nbytes or 1) if copy.owner is None else 0
            self.lose(device, f"a fault on {device.id}")
        elif copy is not None and id(copy.memory) in partial and copy.current:
            if any(other.current for other in self.copies.values() if other is not copy):
                copy.current = False  # Its upload was dropped; the original is whole.
            else:
                self.partial = True

    def lose(self, device: Device, cause: str) -> None:
        """Forget a copy whose memory is gone."""
        self.end_lease()
        copy = self.copies.pop(device, None)
        if self.home is device:
            self.home, self.unified = None, False
        if copy is not None and copy.current and not self.has_data():
            self.lost_on = (device.id, cause)

    def evacuate(self, device: Device) -> bool:
        """Save the copy on `device` to the host. Returns whether it was current."""
        copy = self.copies.get(device)
        if copy is None or not copy.current:
            return False
        self.bring(host, "isolate=")
        return True

    def drop(self, device: Device) -> None:
        """Release the copy on `device` once no queued command needs it."""
        self.end_lease()
        copy = self.copies.pop(device)
        if device is host:
            host._bytes_held -= (self.nbytes or 1) if copy.owner is None else 0
            return
        pending = []
        for access in copy.accesses:
            if not access.stream.default:
                pending.append(access.event or access.stream.so_far())
        if not pending and copy.owner is None and self.home is None and device._keep_spare(copy.memory, self.nbytes):
            return
        if self.lender and device is self.home and all(self.lender.is_on(each.stream) for each in copy.accesses):
            return  # Its library frees it in the order of that same stream.
        callback = self.on_release if device is self.home else None
        if copy.owner is not None or callback is not None:
            # Only our own memory is freed in the default stream's order.
            pending.append(device._stream.so_far())

        def release(driver: Driver) -> None:
            if copy.owner is None:
                driver.free(copy.memory)
            if callback is not None:
                callback()

        device._discard(release, (self.nbytes or 1) if copy.owner is None else 0, pending)

    def release(self) -> None:
        """Release every copy."""
        self.freed = True
        while self.copies:
            self.drop(next(iter(self.copies)))
        storages.pop(id(self), None)

    def __del__(self, _is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not _is_finalizing():
            self.release()
