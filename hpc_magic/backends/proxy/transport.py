"""The way to a server, whatever carries it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from hpc_magic.backends.proxy.protocol import Command, Report
from hpc_magic.backends.proxy.shared import Arena


class Transport(ABC):
    """Carries commands and reports in order. An interrupt at any point loses or tears none of them."""

    arena: Arena | None = None
    """Memory that the server can map too, if it is on this machine. It outlives the server."""
    patience = 0.002
    """Seconds within which an idle server usually answers."""

    @abstractmethod
    def start(self) -> None:
        """Start a fresh server in place of any earlier one. Commands may follow at once."""

    @abstractmethod
    def send(self, command: Command) -> None:
        """Queue a command. Never blocks, and leaves it to `receive` to say that the server is gone."""

    @abstractmethod
    def receive(self, timeout: float, handle: Callable[[Report], None]) -> None:
        """Pass on the reports that have come, waiting up to `timeout` for the first.

        After an interrupt `handle` may see a report again. Raises `WorkerDied` or `EngineLost` after the last.
        """

    @abstractmethod
    def stop(self) -> None:
        """End whatever the server is running, by force. Safe from any thread."""

    @abstractmethod
    def close(self) -> None:
        """End the server, and release everything that it needed."""

    def progress(self) -> int:
        """The last command that a server which runs them one at a time has finished."""
        return 0
