"""How our sanitizers and profilers have each launch of a command checked or predicted, and get the results."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpc_magic import settings
from hpc_magic.emulate.shell import summaries

if TYPE_CHECKING:
    from hpc_magic.core.launch import Launch

_PREDICTED_IN_A_LOOP = 16
_REPEATED = f"A kernel's launches after its first {_PREDICTED_IN_A_LOOP} of one shape are taken to last as the last."


class Outcome(NamedTuple):
    """What one process saw."""

    text: str
    ok: bool


class Request(NamedTuple):
    """Launches are to be predicted for the GPU `like`, or with None checked."""

    folder: str
    like: str | None

    def answer(self, results: Sequence[Any]) -> None:
        """With a report or a prediction for each kernel."""
        if results and self.like is None:
            self.tell(Outcome(summaries.of_reports(results), all(each.ok for each in results)))
        elif results:
            self.tell(Outcome(summaries.of_predictions(results), ok=True))

    def tell(self, outcome: Outcome) -> None:
        """Leave it for the tool to print."""
        Path(self.folder, f"{time.time_ns()}-{os.getpid()}").write_text(json.dumps(outcome), "utf-8")


def run(command: Sequence[str], like: str | None) -> tuple[int, list[Outcome]]:
    """Run a command, with a `Request` for each process that it starts."""
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as folder:
        environment = {**os.environ, settings.WATCH.name: json.dumps(Request(folder, like))}
        status = subprocess.run(command, env=environment, check=False).returncode
        return status, [Outcome(*json.loads(path.read_text("utf-8"))) for path in sorted(Path(folder).iterdir())]


def request() -> Request | None:
    """The one for this process."""
    return Request(*json.loads(settings.WATCH.value)) if settings.WATCH.value else None


def before(launch: Launch, values: Sequence[Any]) -> None:
    """Call before each launch of a library's kernel."""
    if watch := _watch():
        watch.see(launch, values)


@functools.cache
def _watch() -> _Watch | None:
    return _Watch(asked) if (asked := request()) else None


class _Watch:
    def __init__(self, asked: Request) -> None:
        self._like = asked.like
        self._results: dict[object, Any] = {}
        self._predicted: dict[object, list[Any]] = {}
        atexit.register(lambda: asked.answer(list(self._results.values())))

    def see(self, launch: Launch, values: Sequence[Any]) -> None:
        result = launch.check(*values) if self._like is None else self._predict(launch.like(self._like), values)
        earlier = self._results.get(launch.kernel)
        self._results[launch.kernel] = result if earlier is None else type(result).merged([earlier, result])

    def _predict(self, launch: Launch, values: Sequence[Any]) -> Any:
        alike = self._predicted.setdefault((launch.kernel, launch._shape), [])
        if len(alike) == _PREDICTED_IN_A_LOOP:
            return dataclasses.replace(alike[-1], notes=(*alike[-1].notes, _REPEATED))
        alike.append(launch.predict(*values))
        return alike[-1]
