"""Chooses which combinations of values to try next. It knows nothing of kernels."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hpc_magic.errors import ArgumentError

Params = dict[str, Any]
Point = tuple[int, ...]
"""The index of one value of each parameter."""

MOST_LISTED = 100_000
_RANDOM_START = 12


class Space:
    """Every combination of the parameters' values that `where` accepts."""

    def __init__(self, choices: Mapping[str, Any], where: Callable[[Params], object] | None = None) -> None:
        if not isinstance(choices, Mapping) or not choices or not all(isinstance(name, str) for name in choices):
            raise ArgumentError(f"Give the values to try by name, as in {{'TILE': [8, 16, 32]}}, not {choices!r:.60}.")
        self.values = {name: _distinct(name, values) for name, values in choices.items()}
        self.sizes = [len(values) for values in self.values.values()]
        self._where = where

    def params(self, point: Point) -> Params:
        """The values at `point`."""
        return {name: values[index] for (name, values), index in zip(self.values.items(), point, strict=True)}

    def accepts(self, point: Point) -> bool:
        """Whether `where` lets it be tried."""
        return self._where is None or bool(self._where(self.params(point)))

    def neighbours(self, point: Point) -> list[Point]:
        """The points one step away along one parameter."""
        return [
            (*point[:axis], index, *point[axis + 1 :])
            for axis, size in enumerate(self.sizes)
            for index in (point[axis] - 1, point[axis] + 1)
            if 0 <= index < size
        ]


def _distinct(name: str, values: Any) -> list[Any]:
    is_single = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    listed = [values] if is_single else list(itertools.islice(values, MOST_LISTED + 1))
    if not 0 < len(listed) <= MOST_LISTED:
        raise ArgumentError(f"{name!r} has {'too many' if listed else 'no'} values to try: give 1 to {MOST_LISTED:,}.")
    if isinstance(values, set | frozenset):
        listed.sort(key=lambda value: (0, value) if isinstance(value, int | float) else (1, repr(value)))
    plain = [value.tolist() if isinstance(value, np.generic | np.ndarray) else value for value in listed]
    return list({repr(value): value for value in plain}.values())


class Search:
    """All of a space in order; or, if that may be cut short, random points and then neighbours of the fastest."""

    def __init__(self, space: Space, budget: int | None = None, timed: bool = False, seed: int = 0) -> None:
        self._space = space
        self._random = random.Random(seed)
        self._proposed: set[Point] = set()
        self._times: dict[Point, float] = {}
        self._unguided: Iterator[Point]
        size = math.prod(space.sizes)
        if size <= MOST_LISTED:
            points = list(filter(space.accepts, itertools.product(*map(range, space.sizes))))
            if not points:
                raise ArgumentError(f"where= rejects all {size:,} combinations, so there is nothing to try.")
            size = len(points)
            self.guided = timed or (budget or size) < size
            if self.guided:
                self._random.shuffle(points)
            self._unguided = iter(points)
        elif budget is None and not timed:
            raise ArgumentError(
                f"There are {size:,} combinations, and at most {MOST_LISTED:,} are tried in full. "
                "Give fewer values, or search within budget=<trials> or seconds=<time>."
            )
        else:
            self.guided, self._unguided = True, self._draws()
        self.total = min(budget or size, size)
        """The most points that it will propose."""
        self._start = _RANDOM_START if budget is None else max(self.total // 3, 1)

    @property
    def left(self) -> int:
        """The most points still to come."""
        return self.total - len(self._proposed)

    def propose(self, most: int) -> list[Point]:
        """Up to `most` new points; none only at the end."""
        if self.guided:
            # A few at a time, so that their results steer the next.
            most = min(most, max(self._start - len(self._proposed), len(self._space.sizes)))
        candidates = itertools.chain(self._near_the_fastest(), self._unguided)
        fresh = (point for point in candidates if point not in self._proposed)
        points = []
        for point in itertools.islice(fresh, min(most, self.left)):
            self._proposed.add(point)
            points.append(point)
        return points

    def record(self, point: Point, seconds: float) -> None:
        """Learn the time of a point that gave the right answer."""
        self._times[point] = seconds

    def _near_the_fastest(self) -> Iterator[Point]:
        if self.guided and len(self._proposed) >= self._start:
            for point in sorted(self._times, key=self._times.__getitem__):
                neighbours = self._space.neighbours(point)
                self._random.shuffle(neighbours)
                yield from filter(self._space.accepts, neighbours)

    def _draws(self) -> Iterator[Point]:
        misses = 0
        while misses < MOST_LISTED:
            point = tuple(map(self._random.randrange, self._space.sizes))
            if point not in self._proposed and self._space.accepts(point):
                misses = 0
                yield point
            misses += 1
