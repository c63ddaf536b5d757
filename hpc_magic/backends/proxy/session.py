"""One conversation with a server: which commands are unfinished, and what a failure did to them.

Every method but `stop` expects `lock` to be held. Steps are ordered so that an interrupt between any two
leaves a state from which the next call carries on.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from hpc_magic.backend import Bytes, DeviceSpec, Fault
from hpc_magic.backends.proxy import explain
from hpc_magic.backends.proxy.channel import SECONDS_OF_SPINNING
from hpc_magic.backends.proxy.handles import Launch, Marker, Memory, Move, Pending, Stream
from hpc_magic.backends.proxy.output import Output
from hpc_magic.backends.proxy.protocol import DEFAULT_STREAM, BadAccess, EngineLost, Failure, Report, WorkerDied
from hpc_magic.backends.proxy.shared import Block
from hpc_magic.backends.proxy.transport import Transport
from hpc_magic.errors import Error, KernelFault, warn

_MOST_UNFINISHED = 1024
_SPARE_STAGING_BLOCKS = 3
_FIRST_TICK, _LONGEST_TICK = 0.002, 0.05
_SECONDS_OF_GRACE = 0.2
_SECONDS_TO_STOP = 2.0

_give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class Session:
    """Outlives its servers: after one dies, the next command starts another."""

    def __init__(self, spec: DeviceSpec, transport: Transport) -> None:
        self.spec, self.transport = spec, transport
        self.lock: Any = threading.RLock()
        self.garbage: deque[int] = deque()
        self.memories: weakref.WeakValueDictionary[int, Memory] = weakref.WeakValueDictionary()
        self.spare_staging: list[Block] = []
        self.output = Output()
        self.default_stream = Stream(deque())
        self.default_stream.name = DEFAULT_STREAM
        self.in_turn = False
        """Whether the server shares memory, and so runs commands one at a time."""
        self.running = False
        self.server_epoch = self.fault_epoch = 0
        self._number = 0
        self._busy: dict[int, Stream] = {}
        self._answer: Report = ("value", 0, None)
        self._failure: Report | None = None
        self._warnings: dict[str, None] = {}
        self._asked: str | None = None
        self._polled = self._heard = 0
        self._stop_requested = False

    def start(self) -> None:
        """Start a server, and give it the shared memory."""
        self.server_epoch += 1
        self.fault_epoch += 1
        self._failure, self._stop_requested, self._polled = None, False, 0
        self.transport.start()
        self.in_turn = self._ask("open", (self.spec,))
        for memory in list(self.memories.values()):
            if memory.block is not None:
                memory.block.mend_fences()  # The last server may have died between an overrun and its check.
                self._send(False, "attach", (memory.name, memory.block.location))
        self.running = True

    def stop(self) -> None:
        """End what the server is running. Safe from any thread; whoever waits for it gets a `Fault`."""
        self._stop_requested = True
        self.transport.stop()

    def post(self, name: str, *arguments: Any) -> int:
        """Send a command that has no answer. Returns its number."""
        self._prepare()
        return self._send(False, name, arguments)

    def ask(self, name: str, *arguments: Any) -> Any:
        """Send a command, and wait for its answer."""
        self.notice_idle_death()
        self._prepare()
        return self._ask(name, arguments)

    def queue(self, stream: Stream, work: Launch | Move | None, values: Sequence[Any], name: str, *rest: Any) -> int:
        """Send a command for a stream, and note what it uses until it has finished. Returns its number."""
        if self.garbage or not self.running:
            self._prepare()
        self._number = number = self._number + 1
        self._busy[stream.name] = stream
        stream.last = number
        if work is not None:
            stream.log.append((number, work, values))
        self.transport.send((number, False, name, (stream.name, *rest)))
        return number

    def make_room(self, stream: Stream) -> None:
        """Keep the caller from running far ahead of the device."""
        if not self._busy:
            self.notice_idle_death()
        elif len(stream.log) >= _MOST_UNFINISHED:
            self.check()
            if len(stream.log) >= _MOST_UNFINISHED // 2:
                self.synchronize(stream)

    def notice_idle_death(self) -> None:
        """A worker that died with nothing to do is replaced unseen, and no later command gets the blame."""
        if self.running and not self._busy:
            self.check()

    def release_garbage(self) -> None:
        """Tell the server what is no longer needed."""
        names = [self.garbage.popleft() for _ in range(len(self.garbage))]
        for name in names:
            self.memories.pop(name, None)
        if names and self.running:
            self._send(False, "release", (names,))

    @property
    def is_idle(self) -> bool:
        """Whether every command is known to have finished."""
        return not self._busy

    def is_in_use(self, memory: Memory) -> bool:
        """Whether an unfinished command touches `memory`."""
        return any(used is memory for _, work, values in self._logged() for used, _ in work.uses(values))

    def finish_downloads_into(self, array: Bytes) -> None:
        """An upload takes its data when it is queued, so downloads that were queued into it must end first."""
        for stream in list(self._busy.values()):
            outs = (work.out for _, work, _ in stream.log if type(work) is Move)
            if any(out is not None and np.may_share_memory(out, array) for out in outs):
                self.synchronize(stream)

    def synchronize(self, stream: Stream) -> None:
        """Block until the stream is idle."""
        last = stream.last
        if self.in_turn and stream.done < last:
            self._spin(last)
        if stream.done < last:
            self.post("synchronize", stream.name)
            self._wait(lambda: stream.done >= last)

    def wait(self, marker: Marker) -> None:
        """Block until the marker is reached."""
        stream, number, _ = marker
        if self.in_turn and stream.done < number:
            self._spin(number)
        if stream.done < number:
            self.post(*(("synchronize", stream.name) if self.in_turn else ("wait", stream.name, number)))
            self._wait(lambda: stream.done >= number)

    def reached(self, marker: Marker) -> bool:
        """Whether the marker is reached, as far as an idle server's prompt answer tells."""
        stream, number, _ = marker
        if stream.done < number:
            self.check()
        if stream.done < number and not self.in_turn and self._polled <= self._heard:
            self._polled = self.post("poll")
            deadline = time.monotonic() + self.transport.patience
            while self._polled > self._heard and (left := deadline - time.monotonic()) > 0:
                self.check(left)
        return stream.done >= number

    def check(self, timeout: float = 0) -> None:
        """Take in what the server has reported, and raise any failure as a `Fault`."""
        transport = self.transport
        # Read before the reports, which were sent before the page was updated.
        finished = transport.progress()
        try:
            transport.receive(timeout, self._take)
        except WorkerDied as died:
            self._after_death(died)
            return
        except EngineLost as lost:
            self.running = False
            self._drop_unfinished()
            raise Fault(lost, fatal=True) from None
        self._retire(max(finished, self._heard))
        if self._failure is not None:
            self._after_failure(*self._failure[1:])

    def interrupt(self, interrupt: BaseException) -> None:
        """Let short commands finish, which costs nothing. End the others by force, and raise that as a `Fault`."""
        try:
            try:
                is_over = self._settles_within(_SECONDS_OF_GRACE)
            except KeyboardInterrupt:
                is_over = False
            # A slow compiler or copy is not worth the memory that would go with the worker.
            is_worth_it = self.in_turn or any(isinstance(work, Launch) for _, work, _ in self._unfinished())
            if not is_over and is_worth_it:
                self.stop()
                self._settles_within(_SECONDS_TO_STOP)
        except Fault as fault:
            if isinstance(interrupt, KeyboardInterrupt):
                interrupt.args = (str(fault.error),)
            raise Fault(interrupt, fault.partial, fault.lost, fault.fatal) from None

    def _prepare(self) -> None:
        if not self.running:
            self.start()
        if self.garbage:
            self.release_garbage()

    def _send(self, wants_answer: bool, name: str, arguments: tuple[Any, ...]) -> int:
        self._number = number = self._number + 1
        self.transport.send((number, wants_answer, name, arguments))
        return number

    def _ask(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            self._asked = name
            number = self._send(True, name, arguments)
            self._wait(lambda: self._answer[1] == number)
        finally:
            self._asked = None
        (kind, _, content), self._answer = self._answer, ("value", 0, None)
        while self._warnings:
            warn(self._warnings.popitem()[0])
        if kind == "error":
            raise content
        return content

    def _spin(self, number: int) -> None:
        """Watch the status page for a moment: a short command ends sooner than a sleeping process wakes."""
        progress, deadline = self.transport.progress, time.perf_counter() + SECONDS_OF_SPINNING
        while progress() < number and time.perf_counter() < deadline:
            _give_way()
        self.check()

    def _wait(self, is_over: Callable[[], bool]) -> None:
        tick = _FIRST_TICK
        try:
            while not is_over():
                self.check(tick)
                tick = min(tick * 1.5, _LONGEST_TICK)
        except (Fault, Error):
            raise
        except BaseException as interrupt:
            self.interrupt(interrupt)
            raise

    def _take(self, report: Report) -> None:
        kind, number, content = report
        if kind == "done":
            for name, done in content.items():
                if (stream := self._busy.get(name)) is not None:
                    stream.done = max(stream.done, done)
            self._heard = number
        elif kind == "data":
            for pending, work, _ in self._logged():
                if pending == number and isinstance(work, Move):
                    work.data = content
                    break
        elif kind == "output":
            self.output.add(number, content)
        elif kind == "warning":
            self._warnings[content] = None
        elif kind == "fault":
            self._failure = report
        else:
            self._answer = report

    def _retire(self, finished: int) -> None:
        """Forget the commands that have finished. `finished` counts only where they run in turn."""
        for stream in list(self._busy.values()):
            if self.in_turn and finished > stream.done:
                stream.done = finished
            log = stream.log
            while log and log[0][0] <= stream.done:
                if type(work := log[0][1]) is Move:
                    self._finish(work)
                log.popleft()
            if stream.done >= stream.last:
                del self._busy[stream.name]

    def _finish(self, move: Move) -> None:
        staging = move.staging
        data = move.data if staging is None else staging.array
        if move.out is not None and data is not None:
            move.out[:] = data[: move.out.size]
        move.staging = None
        if staging is not None and len(self.spare_staging) < _SPARE_STAGING_BLOCKS:
            self.spare_staging.append(staging)

    def _logged(self) -> Iterator[Pending]:
        return (each for stream in self._busy.values() for each in stream.log)

    def _unfinished(self) -> list[Pending]:
        return sorted(self._logged(), key=lambda each: each[0])

    def _drop_unfinished(self) -> None:
        for stream in list(self._busy.values()):
            stream.done = stream.last
        self._retire(0)

    def _named(self, names: Sequence[int]) -> list[Memory]:
        return [memory for name in names if (memory := self.memories.get(name)) is not None]

    def _after_failure(self, number: int, failure: Failure) -> NoReturn:
        """The server is alive, and has dropped every command from `number` on."""
        self._retire(self.transport.progress())
        unfinished = self._unfinished()
        cause = failure.cause
        error = explain.bad_access(self.spec, cause, unfinished) if isinstance(cause, BadAccess) else cause
        if failure.fatal:
            raise self._bury(error, unfinished)
        dropped = unfinished if self.in_turn else [each for each in unfinished if each[0] >= number]
        fault = Fault(error, self._named(failure.partial) + _written(dropped), self._named(failure.lost))
        for memory in fault.lost:
            self.garbage.append(memory.name)
            self.memories.pop(memory.name, None)
        self.fault_epoch += 1
        self._send(False, "resume", ())
        self._drop_unfinished()
        self._failure, self._polled, self._stop_requested = None, 0, False
        raise fault

    def _after_death(self, died: WorkerDied) -> None:
        self._retire(self.transport.progress())
        unfinished = self._unfinished()
        error: BaseException
        if self._stop_requested:
            error = KernelFault(explain.stopped(self.spec, unfinished, self.in_turn))
        elif self._failure is not None and isinstance(self._failure[2].cause, BaseException):
            error = self._failure[2].cause
        else:
            error = explain.death(self.spec, died, unfinished, self.in_turn, self._asked)
        fault = self._bury(error, unfinished)
        if fault.lost and self._failure is None:
            error.args = (f"{error}{explain.losses(len(fault.lost))}",)
        if unfinished or fault.lost or self._asked:
            raise fault from None

    def _bury(self, error: BaseException, unfinished: list[Pending]) -> Fault:
        """End the server, and say what went with it."""
        lost = [memory for memory in self.memories.values() if memory.block is None]
        fault = Fault(error, _written(unfinished), lost)
        self.transport.close()
        self.running = False
        self.server_epoch += 1
        self.fault_epoch += 1
        for memory in lost:
            self.memories.pop(memory.name, None)
        self._drop_unfinished()
        return fault

    def _settles_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        if not self.running:
            return True
        for name in list(self._busy) or [DEFAULT_STREAM]:
            last = self._send(False, "synchronize", (name,))
        while self.running and self._heard < last:
            if time.monotonic() > deadline:
                return False
            self.check(0.01)
        return True


def _written(commands: Sequence[Pending]) -> list[Memory]:
    return [memory for _, work, values in commands for memory, writes in work.uses(values) if writes]
