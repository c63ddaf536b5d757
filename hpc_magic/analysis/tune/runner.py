"""Runs trials on one device, in a worker process that is replaced whenever a trial crashes or hangs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpc_magic.analysis.tune import trial
from hpc_magic.analysis.tune.inputs import Inputs
from hpc_magic.analysis.tune.trial import Job, Outcome
from hpc_magic.backends.proxy import WorkerDied, WorkerTimeout, private_worker
from hpc_magic.backends.proxy.private import PrivateWorker
from hpc_magic.core.device import Device
from hpc_magic.errors import DeviceUnavailable
from hpc_magic.source import Source

_SECONDS_TO_PREPARE = 300
_SECONDS_TO_VERIFY = 30


class Runner:
    """`attempt` is called from one thread at a time, and `stop` from any."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._worker: PrivateWorker | None = None
        self._loaded: Inputs | None = None
        self._is_stopped = False
        self._precompiled: set[Source] = set()

    def attempt(self, job: Job, inputs: Inputs, sources: Sequence[Source], upcoming: Sequence[Source]) -> Outcome:
        """One trial. Raises `DeviceUnavailable` where the fault is the device's or its engine's, not the trial's.

        `sources` are what the job compiles, and `upcoming` what later ones will.
        """
        if not self._precompiled.issuperset(sources):
            self._precompile([*sources, *upcoming])
        self._load(inputs)
        limit: float = _SECONDS_TO_PREPARE
        try:
            outcome: Outcome | None = self._perform("prepare", job, timeout=limit)
            if outcome is None:
                # The worker keeps to `timeout` itself, unless a driver's call never returns.
                limit = trial.MOST_SLOW_RUNS * job.timeout + _SECONDS_TO_VERIFY
                outcome = self._perform("run", job.timeout, job.thorough, timeout=limit)
        except WorkerTimeout:
            outcome = trial.overdue(limit)
        except WorkerDied as error:
            message = f"It crashed, most likely on an access outside its arrays. {error}"
            outcome = Outcome("failed", message=message, spoils=True)
        except DeviceUnavailable:
            raise
        except Exception as error:  # A driver's own error, on one variant, must not cost the other trials.
            outcome = trial.failure(error, spoils=True)
        assert outcome is not None
        if outcome.spoils:
            self.close()
        return outcome

    def stop(self) -> None:
        """Make a running `attempt` end at once."""
        self._is_stopped = True
        if (worker := self._worker) is not None:
            worker.kill()

    def close(self) -> None:
        """End the worker, but not from another thread while `attempt` runs. The next trial starts another."""
        worker, self._worker, self._loaded = self._worker, None, None
        if worker is not None:
            worker.close()

    def _perform(self, method: str, *args: Any, timeout: float | None) -> Any:
        if self._is_stopped:
            raise DeviceUnavailable("The sweep has been stopped.")
        if self._worker is None:
            self._worker = private_worker(self.device._spec)
            self._worker.call(trial.start, self.device._spec, timeout=_SECONDS_TO_PREPARE)
        return self._worker.call(trial.perform, method, *args, timeout=timeout)

    def _load(self, inputs: Inputs) -> None:
        try:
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
                self._perform("precompile", new, timeout=_SECONDS_TO_PREPARE)
            except DeviceUnavailable:
                raise
            except Exception:
                # Compiled one by one, the variant that breaks or stalls the compiler fails alone, and says why.
                self.close()
