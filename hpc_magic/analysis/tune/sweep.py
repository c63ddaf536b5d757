"""Deals a search's points out to devices, and collects the trials. The user's functions run in the calling thread."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass

from hpc_magic.analysis.tune.plan import Planner
from hpc_magic.analysis.tune.results import Trial, ranked
from hpc_magic.analysis.tune.runner import Runner
from hpc_magic.analysis.tune.search import Params, Point, Search, Space
from hpc_magic.analysis.tune.trial import Outcome, failure
from hpc_magic.analysis.tune.warming import usable_cores
from hpc_magic.core.device import Device
from hpc_magic.core.launch import Launch
from hpc_magic.errors import DeviceUnavailable, Error
from hpc_magic.progress import Progress

_COMPILED_TOGETHER = min(8 * usable_cores(), 256)
_FINALISTS, _MOST_FINALISTS, _CLOSE_TO_BEST = 4, 10, 1.1
_TICK = 0.1


@dataclass(frozen=True, eq=False)
class _Task:
    point: Point
    params: Params
    launch: Launch
    thorough: bool = False


class Sweep:
    """One run of a search. `trials` is up to date however `run` ends."""

    def __init__(self, space: Space, search: Search, planner: Planner, seconds: float | None) -> None:
        self.started = time.monotonic()
        self.losses: list[str] = []
        """What became of each device that dropped out."""
        self.has_devices = True
        self.ran_out_of_time = False
        self._space, self._search, self._planner = space, search, planner
        self._seconds = seconds or math.inf
        self._trials: dict[Point, Trial | None] = {}
        self._tasks: dict[Point, _Task] = {}
        self._unassigned: deque[_Task] = deque()
        self._backlogs: dict[Runner, deque[_Task]] = {}
        self._running: dict[futures.Future[Outcome], tuple[Runner, _Task]] = {}
        self._confirmed: set[Point] = set()
        self._skipped: defaultdict[int, dict[Point, int]] = defaultdict(dict)
        """By the number of stale elements, since only trials on the same data compare."""
        self._finished = 0

    @property
    def trials(self) -> list[Trial]:
        """The finished trials, in the order in which they were planned."""
        return [trial for trial in self._trials.values() if trial is not None]

    def device_of_launch(self) -> Device:
        """Where the user's launch would run."""
        while not self._unassigned and self._plan(1, self._planner.kernel.device):
            pass
        return self._unassigned[0].launch.device if self._unassigned else self._planner.kernel.device

    def run(self, devices: Sequence[Device]) -> None:
        """Try every point that the search proposes, then time the fastest few again."""
        runners = [Runner(device) for device in devices]
        self._backlogs = {runner: deque() for runner in runners}
        with futures.ThreadPoolExecutor(len(devices), "hpc_magic tune") as pool:
            try:
                with Progress(f"Tuning {self._planner.kernel.name}") as progress:
                    while self._deal(pool):
                        for future in futures.wait(self._running, _TICK, futures.FIRST_COMPLETED).done:
                            self._collect(future)
                        progress.update(min(max(self._finished / self._search.total, self._time_used()), 1))
            finally:
                # Again and again, since a thread may have been about to start a worker.
                while futures.wait(self._running, 0).not_done:
                    for runner in runners:
                        runner.stop()
                    futures.wait(self._running, _TICK)
                for runner in runners:
                    runner.close()

    def _time_used(self) -> float:
        return (time.monotonic() - self.started) / self._seconds

    def _deal(self, pool: futures.Executor) -> bool:
        """Give each idle device a task. Returns whether any is running."""
        if self._time_used() >= 1 and self._finished:
            self.ran_out_of_time = self._finished < self._search.total
        else:
            busy = {runner for runner, _ in self._running.values()}
            for runner in [each for each in self._backlogs if each not in busy]:
                while (task := self._next_task(runner)) and not self._submit(pool, runner, task):
                    pass
        if not self._running and self._backlogs and (finalist := self._next_finalist()):
            # One at a time on one device, so that the close calls are made under equal conditions.
            self._submit(pool, next(iter(self._backlogs)), finalist)
        return bool(self._running)

    def _next_task(self, runner: Runner) -> _Task | None:
        backlog = self._backlogs[runner]
        if not backlog:
            share = math.ceil((self._search.left + len(self._unassigned)) / len(self._backlogs))
            wanted = min(share, _COMPILED_TOGETHER)
            self._plan(max(wanted - len(self._unassigned), 0), runner.device)
            while not self._unassigned and self._plan(wanted, runner.device):
                pass
            backlog.extend(self._unassigned.popleft() for _ in range(min(wanted, len(self._unassigned))))
        if not backlog and (longest := max(self._backlogs.values(), key=len)):
            return longest.pop()
        return backlog.popleft() if backlog else None

    def _plan(self, count: int, device: Device) -> bool:
        """Add up to `count` tasks. Returns False if the search had no point left."""
        points = self._search.propose(count)
        for point in points:
            params = self._space.params(point)
            self._trials[point] = None
            try:
                self._tasks[point] = _Task(point, params, self._planner.launch(params))
            except Exception as error:  # Such as a division that these values make impossible.
                self._record(point, device, failure(error))
            else:
                self._unassigned.append(self._tasks[point])
        return bool(points)

    def _submit(self, pool: futures.Executor, runner: Runner, task: _Task) -> bool:
        try:
            job, inputs = self._planner.job(task.launch, task.params, task.thorough)
        except Exception as error:
            if not self._planner.data_varies:
                raise
            self._record(task.point, runner.device, failure(error))
            return False
        sources, backlog = self._planner.sources, () if task.thorough else self._backlogs[runner]
        upcoming = [source for each in backlog for source in sources(each.launch)]
        self._running[pool.submit(runner.attempt, job, inputs, sources(task.launch), upcoming)] = runner, task
        return True

    def _collect(self, future: futures.Future[Outcome]) -> None:
        runner, task = self._running.pop(future)
        try:
            outcome = future.result()
        except DeviceUnavailable as error:
            self._lose(runner, task, error)
        else:
            self._record(task.point, runner.device, outcome)

    def _lose(self, runner: Runner, task: _Task, error: Error) -> None:
        backlog = self._backlogs.pop(runner)
        if task.thorough:
            self._confirmed.discard(task.point)
        else:
            self._unassigned.extend([task, *backlog])
        self.has_devices = bool(self._backlogs)
        fate = "its trials moved to the other devices" if self.has_devices else "no device was left"
        self.losses.append(f"{runner.device.id} was lost, and {fate}. {error}")

    def _record(self, point: Point, device: Device, outcome: Outcome) -> None:
        self._finished += self._trials[point] is None
        trial = Trial(self._space.params(point), device.id, outcome.status, outcome.message, outcome.samples)
        self._trials[point] = trial
        if trial.time is not None:
            self._search.record(point, trial.time)
            if outcome.stale:
                self._skipped[outcome.stale][point] = outcome.skipped
                self._fail_those_that_skip_more(self._skipped[outcome.stale])

    def _fail_those_that_skip_more(self, counts: dict[Point, int]) -> None:
        """A variant that leaves out what another writes was right only thanks to an earlier launch's values."""
        fewest = min(counts.values())
        for point, skipped in counts.items():
            if skipped > fewest and (trial := self._trials[point]) is not None and trial.status == "ok":
                message = f"It does not write {skipped - fewest:,} values that another variant does."
                self._trials[point] = Trial(trial.params, trial.device, "wrong", message)

    def _next_finalist(self) -> _Task | None:
        """A trial to verify and time at length: the few that are close to the best, and whichever leads."""
        order = ranked(self.trials)
        points = {id(trial): point for point, trial in self._trials.items()}
        close = [points[id(trial)] for seconds, trial in order if seconds <= _CLOSE_TO_BEST * order[0][0]]
        # A leader that turned out wrong frees its place, so that the next is verified as thoroughly.
        places_taken = sum(points[id(trial)] in self._confirmed for _, trial in order)
        candidates = close[: _FINALISTS if places_taken < _MOST_FINALISTS else 0]
        point = next((point for point in candidates if point not in self._confirmed), None)
        if point is None:
            return None
        self._confirmed.add(point)
        return _Task(point, self._tasks[point].params, self._tasks[point].launch, thorough=True)
