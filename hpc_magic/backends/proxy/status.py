"""A shared page on which a worker notes how far it has got, and where it crashed."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from hpc_magic.backends.proxy.protocol import BadAccess
from hpc_magic.backends.proxy.shared import Block

STATUS_BYTES = 64
DONE, _SIGNAL, _MEMORY, _OFFSET, _ADDRESS = range(5)
_NO_MEMORY = -1
_SI_KERNEL = 128  # Linux gives no address for a non-canonical or misaligned one.

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
if sys.platform == "darwin":
    _MASK_WORDS, _SA_SIGINFO, _SI_CODE_AT, _SI_ADDR_AT = 1, 0x40, 8, 24
else:
    _MASK_WORDS, _SA_SIGINFO, _SI_CODE_AT, _SI_ADDR_AT = 32, 4, 8, 8 + ctypes.sizeof(ctypes.c_void_p)


class _Sigaction(ctypes.Structure):
    _fields_ = [
        ("handler", _Handler),
        ("mask", ctypes.c_uint32 * _MASK_WORDS),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    ]


class Status:
    """Both processes' view of the page."""

    def __init__(self, block: Block) -> None:
        self.location = block.location
        self.words = block.array.data.cast("q")
        self._action: Any = None

    def crash(self) -> tuple[int, BadAccess] | None:
        """The signal and the access that ended the worker, if it could note them."""
        number, memory, offset, address = self.words[_SIGNAL : _ADDRESS + 1]
        return (number, BadAccess(None if memory == _NO_MEMORY else memory, offset, address)) if number else None

    def note_crashes(self, locate: Callable[[int], tuple[int, int] | None]) -> None:
        """In the worker: on a bad access, note it and exit. `locate` gives an address's memory and offset.

        The handler runs on the thread that faulted, so it cannot run once that thread's stack has overflowed.
        """
        if sys.platform not in ("linux", "darwin"):
            return

        def handle(number: int, details: int, context: int) -> None:
            try:
                code = ctypes.c_int.from_address(details + _SI_CODE_AT).value
                is_known = 0 < code < _SI_KERNEL
                address = ctypes.c_ssize_t.from_address(details + _SI_ADDR_AT).value if is_known else -1
                memory, offset = locate(address) or (_NO_MEMORY, 0)
                if not self.words[_SIGNAL]:
                    self.words[_MEMORY], self.words[_OFFSET], self.words[_ADDRESS] = memory, offset, address
                    self.words[_SIGNAL] = number
            finally:
                os._exit(128 + number)

        self._action = self._action or _Sigaction(handler=_Handler(handle), flags=_SA_SIGINFO)
        for number in (signal.SIGSEGV, signal.SIGBUS):
            ctypes.CDLL(None).sigaction(number, ctypes.byref(self._action), None)
