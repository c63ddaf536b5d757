"""One queue for all of a simulated device's streams, served by a thread of its own."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hpc_magic.backend import Fault, Memory
from hpc_magic.progress import Progress
from hpc_magic.simulator import workers
from hpc_magic.simulator.launch import Job

_MAX_QUEUED = 1024
_GRACE_SECONDS = 0.05
_SECONDS_BETWEEN_LOOKS = 0.025


@dataclass(eq=False)
class Command:
    """`done` is also set for one that was dropped."""

    action: Callable[[], object] | None
    writes: Sequence[Memory] = ()
    job: Job | None = None
    done: bool = False
    finished_at: float = 0.0
    signal: threading.Lock | None = None


class Fifo:
    """After a command fails, all that is queued is dropped, until a call has reported the failure."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Command | None] = queue.SimpleQueue()
        self._unfinished: deque[Command] = deque()
        self._last = Command(None, done=True)
        self._error: BaseException | None = None
        self._partial: list[Memory] = []
        self._thread: threading.Thread | None = None

    @property
    def last(self) -> Command:
        """The newest command, which is done when all are."""
        return self._last

    def put(self, command: Command) -> Command:
        """Queue a command. A loop of launches waits here now and then, as it would for a GPU."""
        if len(self._unfinished) >= _MAX_QUEUED or self._error:
            self.wait(self._last)
        if self._thread is None:
            self._thread = workers.start_thread(self._serve)
        self._inbox.put(command)
        self._last = command
        self._unfinished.append(command)
        while self._unfinished and self._unfinished[0].done:
            self._unfinished.popleft()
        return command

    def do(self, action: Callable[[], object], writes: Sequence[Memory], blocking: bool) -> None:
        """Run a transfer in its turn: at once, on this thread, if the caller would wait for it anyway."""
        if blocking:
            self.wait(self._last)
            action()
        else:
            self.put(Command(action, writes))

    def stamp(self) -> Command:
        """A command that only notes when its turn comes."""
        if self._last.done:
            return Command(None, done=True, finished_at=time.perf_counter())
        return self.put(Command(None))

    def reached(self, command: Command) -> bool:
        done = command.done
        if self._error:
            self.wait(self._last)
        return done

    def wait(self, command: Command) -> None:
        """Block until the command is done. An interrupt stops the running kernel."""
        try:
            self._block(command)
        except KeyboardInterrupt as interrupt:
            self._abandon(interrupt)
        if self._error:
            self._block(self._last)
            error, partial, self._error, self._partial = self._error, self._partial, None, []
            self._unfinished.clear()
            raise Fault(error, partial)

    def interrupt(self) -> None:
        """Stop whatever does not finish very soon."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while not self._last.done and time.monotonic() < deadline:
            time.sleep(0.002)
        if not self._last.done:
            self._abandon(KeyboardInterrupt())
        self.wait(self._last)

    def close(self) -> None:
        """Stop what is running, and end the thread."""
        self._abandon(KeyboardInterrupt())
        self._inbox.put(None)

    def _abandon(self, reason: BaseException) -> None:
        self._error = reason
        for command in self._unfinished:
            if command.job:
                command.job.stop()

    def _block(self, command: Command) -> None:
        if command.done:
            return
        # A bare lock, because an interrupt can leave a Condition in disorder.
        signal = threading.Lock()
        signal.acquire()
        command.signal = signal
        with Progress("Running on the simulator") as progress:
            while not command.done and not signal.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
                jobs = [(each.done, each.job) for each in self._unfinished.copy()]
                progress.update(sum(done or (job.fraction if job else 0) for done, job in jobs) / max(len(jobs), 1))

    def _serve(self) -> None:
        while command := self._inbox.get():
            try:
                if command.action and not self._error:
                    command.action()
            except BaseException as error:  # The next call on the driver raises it.
                self._error = self._error or error.with_traceback(None)
            if self._error:
                self._partial += command.writes
            command.action, command.writes, command.job = None, (), None
            command.finished_at, command.done = time.perf_counter(), True
            if command.signal:
                command.signal.release()
