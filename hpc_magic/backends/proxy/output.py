"""What a worker's kernels have printed, until the caller takes it."""

from __future__ import annotations

_MOST_CHARACTERS = 1 << 20


class Output:
    """The driver limits each launch's output. This limits that of many launches together."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._latest = self._size = self._dropped_lines = 0

    def add(self, number: int, text: str) -> None:
        """Add the text reported with a command, unless it has been added."""
        if number <= self._latest:
            return
        self._latest = number
        if self._size < _MOST_CHARACTERS:
            self._texts.append(text)
            self._size += len(text)
        else:
            self._dropped_lines += text.count("\n") or 1

    def take(self) -> str:
        """The text since the last call."""
        if not self._texts:
            return ""
        text = "".join(self._texts)
        if self._dropped_lines:
            text += f"\n[printf output cut off: {self._dropped_lines} more lines dropped]\n"
        self._texts, self._size, self._dropped_lines = [], 0, 0
        return text
