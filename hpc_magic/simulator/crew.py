"""The threads that run one launch's blocks, and how they treat blocks that wait for each other."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from hpc_magic.simulator import workers
from hpc_magic.simulator.runtime.abi import Frame, Launch

_EAGER_ROUNDS = 16
_NAP_SECONDS = 50e-6
_LONGEST_ABSENCE = 0.1


class Crew:
    """`run` is the kernel's machine code, and `limit` is how many blocks may be under way at once."""

    def __init__(self, launch: Launch, run: Callable[[int], None], new_frame: Callable[[], Frame], limit: int) -> None:
        self.frames: list[Frame] = []
        self._launch = launch
        self._run = run
        self._new_frame = new_frame
        self._limit = limit
        self._state = threading.Condition()
        self._rounds: dict[int, int] = {}
        """For each thread at work, how often it has been round its waiting blocks."""
        self._closed = False
        self._error: BaseException | None = None

    def work(self, helpers: int, head_start: float) -> None:
        """Run all blocks, on this thread and, after `head_start` seconds, on some others."""
        workers.share(lambda: self._help(head_start), helpers)
        try:
            self._take_part([], 0, is_helper=False)
        finally:
            with self._state:
                self._closed = True
                self._state.notify_all()
                self._state.wait_for(lambda: not self._rounds)
        if self._error:
            raise self._error

    def _help(self, delay: float) -> None:
        """A helper that is held up stays away for longer each time: one thread runs a chain of blocks fastest."""
        spare: list[Frame] = []
        while self._take_part(spare, delay, is_helper=True):
            delay = min(max(2 * delay, _NAP_SECONDS), _LONGEST_ABSENCE)

    def _take_part(self, spare: list[Frame], delay: float, is_helper: bool) -> bool:
        """Says whether there are blocks left."""
        with self._state:
            if self._state.wait_for(lambda: self._closed, delay):
                return False
            self._rounds[threading.get_ident()] = 0
        try:
            self._run_blocks(spare, is_helper)
        except BaseException as error:  # The launch's own thread raises it.
            self._error, self._launch.stop = error, 1
        finally:
            with self._state:
                del self._rounds[threading.get_ident()]
                self._state.notify_all()
        return not self._launch.stop and self._launch.next_block < self._launch.block_count

    def _frame(self, spare: list[Frame]) -> Frame:
        if not spare:
            self.frames.append(frame := self._new_frame())
            return frame
        return spare.pop()

    def _run_blocks(self, spare: list[Frame], is_helper: bool) -> None:
        """Give suspended blocks turns. If no thread gets anywhere, they wait for blocks that have not begun."""
        launch, me = self._launch, threading.get_ident()
        waiting = [self._frame(spare)]
        handed_out, rounds_then, idle = -1, {me: 0}, 0
        while waiting and not launch.stop:
            for frame in waiting:
                frame.retires = len(waiting) > 1 or (is_helper and frame.suspended)
                self._run(frame.pointer)
            spare += [frame for frame in waiting if not frame.suspended]
            before, waiting = len(waiting), [frame for frame in waiting if frame.suspended]
            self._rounds[me] += 1
            rounds, room = self._rounds.copy(), self._limit - len(self.frames) + len(spare)
            unbegun = launch.block_count - launch.next_block
            if not waiting and unbegun > 0 and not is_helper:
                waiting = [self._frame(spare)]
            elif len(waiting) < before or launch.next_block != handed_out:
                handed_out, rounds_then, idle = launch.next_block, rounds, 0
            elif min(unbegun, room) > 0 and all(count > rounds_then.get(who, 0) + 1 for who, count in rounds.items()):
                waiting += [self._frame(spare) for _ in range(min(len(waiting), unbegun, room))]
            elif len(rounds) > 1:
                # The thread that runs the awaited block may need this core.
                idle += 1
                if idle > _EAGER_ROUNDS:
                    time.sleep(_NAP_SECONDS)
