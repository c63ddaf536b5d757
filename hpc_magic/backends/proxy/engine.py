"""The transport to an ipyparallel engine. All of it goes through the user's own client."""

from __future__ import annotations

import contextlib
import importlib
import os
import queue
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hpc_magic.backend import DeviceSpec
from hpc_magic.backends.proxy import relay
from hpc_magic.backends.proxy.protocol import Command, EngineLost, Report
from hpc_magic.backends.proxy.transport import Transport
from hpc_magic.errors import DeviceUnavailable

SECONDS_OF_SILENCE = 10.0
"""After this an engine counts as lost. ipyparallel's own heartbeat takes 30 s."""
_SECONDS_BEFORE_PING = 1.0
_SECONDS_TO_GATHER = 0.002
_SECONDS_TO_CLOSE = 1.0
_TICK = 0.25
_MOST_COMMANDS_AT_ONCE = 2048
_NO_SUCH_TASK = "hpc-magic-ping"

engines: dict[str, Engine] = {}
"""Connected engines, by the prefix of their devices' ids."""


@dataclass(frozen=True)
class _ByName:
    """ipyparallel would send a bare function's bytecode, which only the same Python can run."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Engine:
    """One engine of a client. Once lost it stays lost."""

    def __init__(self, client: Any, number: int) -> None:
        self.number = number
        self.machine = ""
        self.identity: str | None = None
        """Tells this engine's process from a later one with the same number."""
        self.loss: str | None = None
        self._process = os.getpid()
        self._submitting = threading.Lock()
        self.use(client)

    def use(self, client: Any) -> None:
        """Reach the engine through this client from now on."""
        self._client, self._view = client, client.direct_view(self.number)

    def check(self) -> None:
        """Raise `EngineLost` if the engine is known to be gone."""
        if os.getpid() != self._process:
            self.loss = "a forked process cannot use its parent's client"
        elif self.loss is None and self.number not in self._client.ids:
            self.loss = "it has left the cluster"
        if self.loss is not None:
            where = f" on {self.machine}" if self.machine else ""
            raise EngineLost(
                f"Engine {self.number}{where} is lost: {self.loss}. Buffers that were current only there are lost. "
                "Use another device, or start engines and call hpc.connect(client) again."
            )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Start an importable function on the engine."""
        self.check()
        with self._submitting, self._losing_on_failure():
            task = self._view.apply_async(_ByName(function), *arguments)
            # Our traffic would grow these without end, and hide the user's own last task.
            self._view.history.clear()
            with contextlib.suppress(ValueError):  # The user has purged it.
                self._client.history.remove(task.msg_ids[0])
        return task

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run an importable function. If the user's `client.abort()` removes it unrun, it is sent again."""
        aborted = importlib.import_module("ipyparallel.error").TaskAborted
        while True:
            try:
                return self.result(self.submit(function, *arguments))
            except DeviceUnavailable as error:
                if not isinstance(error.__cause__, aborted):
                    raise

    def result(self, task: Any) -> Any:
        """Wait for a task. An engine that is busy with the user's own work still answers pings."""
        heard, ping = time.monotonic(), None
        while True:
            task.wait(_TICK)
            if task.ready():
                break
            now = time.monotonic()
            if ping is not None and ping.done():
                heard, ping = now, None
            if now - heard > SECONDS_OF_SILENCE:
                self.loss = f"it has not answered for {SECONDS_OF_SILENCE:.0f} s"
            self.check()
            if ping is None and now - heard > _SECONDS_BEFORE_PING:
                with self._losing_on_failure():
                    # The one harmless request that an engine's control thread serves.
                    ping = self._client.abort([_NO_SUCH_TASK], targets=[self.number], block=False)
        try:
            return task.get()
        except Exception as error:
            self.check()
            raise DeviceUnavailable(f"Engine {self.number} cannot run hpc_magic: {error}") from error

    @contextlib.contextmanager
    def _losing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, IndexError) as error:  # A closed client, or an engine that has just left.
            self.loss = f"its client cannot reach it ({error})"
            self.check()


def transport_to(spec: DeviceSpec) -> Transport:
    """A new transport to the engine of a listed device."""
    return EngineTransport(engines[spec.id.partition("/")[0]])


class EngineTransport(Transport):
    """Each `start` makes a new relay on the engine."""

    patience = 0.05

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._courier: _Courier | None = None

    def __del__(self) -> None:
        if self._courier is not None:
            self._courier.request("close")

    def start(self) -> None:
        self.close()
        self._engine.check()
        self._courier = _Courier(self._engine)

    def send(self, command: Command) -> None:
        if self._courier is not None:
            self._courier.commands.append(command)
            self._courier.request("gather")

    def receive(self, timeout: float, handle: Callable[[Report], None]) -> None:
        courier = self._courier
        if courier is None:
            raise EngineLost(f"The connection to engine {self._engine.number} has been closed.")
        while not courier.arrivals.empty():
            courier.arrivals.get()
        if not courier.reports:
            if courier.failure is not None and not courier.reports:
                raise EngineLost(str(courier.failure))
            if timeout:
                courier.request("send")
                with contextlib.suppress(queue.Empty):
                    courier.arrivals.get(timeout=timeout)
        while courier.reports:
            handle(courier.reports[0])
            courier.reports.popleft()

    def stop(self) -> None:
        if (courier := self._courier) is not None:
            courier.request("stop")

    def close(self) -> None:
        courier, self._courier = self._courier, None
        if courier is not None:
            courier.request("close")
            courier.thread.join(_SECONDS_TO_CLOSE)


class _Courier:
    """A thread that carries commands in batches, so that a launch and its wait cost one round trip.

    It also keeps interrupts, which reach only the main thread, out of ipyparallel.
    """

    def __init__(self, engine: Engine) -> None:
        self.commands: deque[Command] = deque()
        self.reports: deque[Report] = deque()
        self.arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.failure: Exception | None = None
        self._engine, self._key = engine, uuid.uuid4().hex
        self._requests: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.request = self._requests.put
        self.thread = threading.Thread(target=self._run, name=f"hpc_magic engine {engine.number}", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        try:
            action = "start"
            while action != "close":
                action = self._next_action(is_busy=self._exchange(action))
            self._engine.call(relay.exchange, self._key, "close")
        except Exception as error:  # Raised in the caller's thread, by `receive`.
            self.failure = error
            self.commands.clear()
            self.arrivals.put(None)

    def _exchange(self, action: str) -> bool:
        batch = [self.commands.popleft() for _ in range(min(len(self.commands), _MOST_COMMANDS_AT_ONCE))]
        frames = self._engine.call(relay.exchange, self._key, action, *relay.pack(batch))
        if frames is None:
            raise EngineLost(
                f"Engine {self._engine.number} heard nothing from here for an hour, and released this device. "
                "Buffers that were current only there are lost; the next command opens it again."
            )
        reports, is_busy = relay.unpack(frames)
        self.reports.extend(reports)
        self.arrivals.put(None)
        return bool(is_busy)

    def _next_action(self, is_busy: bool) -> str:
        """Wait until there is a reason for another exchange."""
        deadline = time.monotonic() + (0 if is_busy else relay.LEASE_SECONDS / 12)
        action = "send"
        while True:
            if self.commands:
                deadline = min(deadline, time.monotonic() + _SECONDS_TO_GATHER)
            try:
                request = self._requests.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                return action
            if request == "close":
                return request
            if request == "stop":
                action, deadline = request, 0
            elif request == "send" and self.commands:
                deadline = 0
