"""One trial of a puzzle: a size, data drawn for it, and the right answer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpc_magic.core.kernel import Kernel
from hpc_magic.core.launch import Launch

Arrays: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """`case.launch(kernel)(**case.arguments())` runs a kernel as the grader does, but on the current device."""

    size: Mapping[str, int]
    inputs: Mapping[str, Any]
    """What the parameters start as. Arrays that are only written are not among them."""
    expected: Arrays
    threads: tuple[int, ...]
    block: tuple[int, ...]

    @property
    def label(self) -> str:
        """Such as `rows = 3, cols = 5`."""
        return size_label(self.size)

    @property
    def blocks(self) -> int:
        """How many blocks the launch has."""
        return math.prod(-(-threads // side) for threads, side in zip(self.threads, self.block, strict=True))

    def launch(self, kernel: Kernel) -> Launch:
        """The kernel, with this case's shape."""
        return kernel.over(self.threads, block=self.block)

    def arguments(self) -> dict[str, Any]:
        """New arguments, by name. An array that is only written starts with wrong values."""
        blank = {name: _leftover(answer) for name, answer in self.expected.items()}
        return blank | {name: each.copy() if np.ndim(each) else each for name, each in self.inputs.items()}

    def __repr__(self) -> str:
        return f"<Case: {self.label}>"


def size_label(size: Mapping[str, int]) -> str:
    """Such as `rows = 3, cols = 5`."""
    return ", ".join(f"{name} = {value}" for name, value in size.items())


def _leftover(answer: NDArray[Any]) -> NDArray[Any]:
    """What an output holds before the kernel writes it. No element is right by chance."""
    if answer.dtype.kind == "f":
        return np.where(np.isnan(answer), 0, np.nan).astype(answer.dtype)
    odd = int(np.iinfo(answer.dtype).max) // 7 * 5
    return np.where(answer == odd, odd + 1, odd).astype(answer.dtype)
