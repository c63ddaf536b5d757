"""Runs trials on one device, in a worker process that is replaced whenever a trial crashes or hangs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpc_magic.analysis.tune import trial
from hpc_magic.analysis.tune.inputs import Inputs
from hpc_magic.analysis.tune.trial import Job, Outcome
from hpc_magic.backends.proxy import WorkerDied, WorkerTimeout, private_worker
from hpc_magic.core.device import Device
from hpc_magic.errors import DeviceUnavailable
from hpc_magic.source import Source

_SECONDS_TO_PREPARE = 300
_SECONDS_TO_VERIFY = 30


class Runner:
    """`attempt` is called from one thread at a time, and `stop` from any."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._worker = private_worker(device._spec)
        self._loaded: Inputs | None = None
        self._is_open = self._is_stopped = False
        self._precompiled: set[Source] = set()

    def attempt(self, job: Job, inputs: Inputs, upcoming: Sequence[Source], timeout: float, thorough: bool) -> Outcome:
        """One trial. Raises `DeviceUnavailable` where the fault is the device's or its engine's, not the trial's."""
        if job.source not in self._precompiled:
            self._precompile([job.source, *upcoming])
        self._load(inputs)
        limit: float = _SECONDS_TO_PREPARE
        try:
            outcome: Outcome | None = self._perform("prepare", job, timeout=limit)
            if outcome is None:
                # The worker keeps to `timeout` itself, unless a driver's call never returns.
                limit = trial.MOST_SLOW_RUNS * timeout + _SECONDS_TO_VERIFY
                outcome = self._perform("run", timeout, thorough, timeout=limit)
        except WorkerTimeout:
            outcome = trial.overdue(limit)
        except WorkerDied as error:
            message = f"It crashed, most likely on an access outside its arrays. {error}"
            outcome = Outcome("failed", message=message, spoils=True)
        assert outcome is not None
        if outcome.spoils:
            self._retire_worker()
        return outcome

    def stop(self) -> None:
        """Make a running `attempt` end at once."""
        self._is_stopped = True
        self._worker.kill()

    def close(self) -> None:
        """End the worker, once no `attempt` is running."""
        self._worker.close()

    def _perform(self, method: str, *args: Any, timeout: float | None) -> Any:
        if self._is_stopped:
            raise DeviceUnavailable("The sweep has been stopped.")
        return self._worker.call(trial.perform, method, *args, timeout=timeout)

    def _open(self) -> None:
        if not (self._is_open or self._is_stopped):
            self._worker.call(trial.start, self.device._spec, timeout=_SECONDS_TO_PREPARE)
            self._is_open = True

    def _load(self, inputs: Inputs) -> None:
        try:
            self._open()
            if self._loaded is not inputs:
                self._perform("load", inputs, timeout=None)
                self._loaded = inputs
        except (WorkerDied, WorkerTimeout) as error:
            raise DeviceUnavailable(f"No worker could be set up for {self.device.id}. {error}") from None

    def _precompile(self, sources: list[Source]) -> None:
        new = [source for source in dict.fromkeys(sources) if source not in self._precompiled]
        self._precompiled.update(new)
        if len(new) > 1:
            try:
                self._open()
                self._perform("precompile", new, timeout=_SECONDS_TO_PREPARE)
            except (WorkerDied, WorkerTimeout):
                # Compiled one by one, the variant that crashes or stalls the compiler fails alone.
                self._retire_worker()

    def _retire_worker(self) -> None:
        self._is_open, self._loaded = False, None
        if not self._is_stopped:
            self._worker.close()
            self._worker = private_worker(self.device._spec)
