import itertools
import math

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.analysis.tune.search import Search, Space


def explore(space, search, cost):
    tried = []
    while points := search.propose(64):
        for point in points:
            tried.append(space.params(point))
            search.record(point, cost(tried[-1]))
    return tried


def test_without_a_budget_every_accepted_combination_is_tried_once_in_order():
    space = Space({"A": np.array([1, 2, 2, 3]), "B": (b for b in "xy"), "C": "float"}, lambda p: p["A"] != 2)
    tried = explore(space, Search(space), lambda p: 1)
    assert tried == [{"A": a, "B": b, "C": "float"} for a, b in itertools.product([1, 3], "xy")]
    assert type(tried[0]["A"]) is int


def test_a_budget_is_kept_and_beats_chance():
    space = Space(dict.fromkeys("XYZ", range(12)), lambda p: p["X"] != 0)
    found = 0
    for seed in range(20):
        tried = explore(space, Search(space, 90, seed=seed), lambda p: math.dist(p.values(), (3, 8, 5)))
        assert len({tuple(p.values()) for p in tried}) == len(tried) == 90
        assert all(p["X"] for p in tried)
        found += {"X": 3, "Y": 8, "Z": 5} in tried
    assert found >= 18  # By chance it would be about 1.


def test_a_seed_repeats_a_search():
    space = Space(dict.fromkeys("XY", range(30)))
    first, again, other = (explore(space, Search(space, 9, seed=seed), lambda p: p["X"]) for seed in (1, 1, 2))
    assert first == again != other


def test_a_huge_space_needs_a_budget_and_is_never_listed():
    space = Space(dict.fromkeys("ABCDEF", range(100)))
    with pytest.raises(hpc.ArgumentError, match="1,000,000,000,000 combinations.*budget="):
        Search(space)
    assert len(explore(space, Search(space, 20), lambda p: p["A"])) == 20


@pytest.mark.parametrize(
    ("choices", "words"),
    [({}, "by name"), ([8, 16], "by name"), ({"T": []}, "no values"), ({"T": itertools.count()}, "too many")],
)
def test_malformed_choices_are_refused(choices, words):
    with pytest.raises(hpc.ArgumentError, match=words):
        Space(choices)
