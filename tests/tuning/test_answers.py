import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.analysis.tune import inputs
from hpc_magic.analysis.tune.answers import Answer, fitted


def mismatch(result, expected, rtol=None, atol=None):
    return Answer("C", fitted("C", expected, result), rtol, atol).mismatch(result)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_default_tolerances_pass_rounding_and_catch_a_missing_term_at_any_scale(scale):
    a, b = np.random.default_rng(0).standard_normal((2, 64, 4096)).astype("f4") * np.float32(scale**0.5)
    exact = a.astype("f8") @ b.T.astype("f8")
    sums = np.cumsum(a[:, None] * b[None], axis=2)  # In float32, one term after another, as a kernel adds.
    assert mismatch(sums[..., -1], exact) is None
    assert mismatch(sums[..., -2], exact) and mismatch(np.zeros((64, 64), "f4"), exact)


@pytest.mark.parametrize(("dtype", "passes", "fails"), [("f2", 2e-3, 5e-2), ("f4", 1e-5, 1e-3), ("f8", 1e-12, 1e-8)])
def test_tolerances_follow_the_dtype(dtype, passes, fails):
    assert mismatch(np.full(3, 1 + passes, dtype), 1) is None
    assert mismatch(np.full(3, 1 + fails, dtype), 1)


def test_integers_are_exact_unless_a_tolerance_is_given():
    assert mismatch(np.array([2**62 + 1]), [2**62])
    assert mismatch(np.array([3], "u1"), [4], atol=1) is None
    assert mismatch(np.array([255], "u1"), [0], atol=1)


def test_nan_and_infinity_match_only_themselves_and_huge_values_excuse_nothing():
    expected = np.array([np.nan, np.inf, 3e38, 3e38, 1, 2], "f4")
    assert mismatch(expected.copy(), expected) is None
    for index, value in [(0, 0), (1, 3e38), (1, -np.inf), (4, np.nan), (4, np.inf), (5, 2.1)]:
        result = expected.copy()
        result[index] = value
        assert mismatch(result, expected).startswith(f"C[{index}] is ")


def test_one_wrong_element_anywhere_in_a_large_array_is_found():
    expected = np.ones((300, 701), "f4")
    for row, column in [(0, 0), (93, 342), (93, 343), (299, 700)]:
        result = expected.copy()
        result[row, column] = 0
        assert mismatch(result, expected).startswith(f"C[{row}, {column}] is 0.0, not 1.0; 1 of 210,300")


def test_structs_are_compared_field_by_field():
    expected = np.array([(1, 0.5), (2, 0.25)], np.dtype([("id", "i1"), ("mass", "f8")], align=True))
    result = expected.copy()
    result["mass"] += 1e-14
    assert mismatch(result, expected) is None
    result["id"][1] = 3
    assert mismatch(result, expected) == "C['id'][1] is 3, not 2; 1 of 2 values differ."


def test_an_answer_that_cannot_be_the_arguments_is_refused():
    assert mismatch(np.arange(6.0), np.arange(6).reshape(2, 3)) is None
    with pytest.raises(hpc.ArgumentError, match=r"shape \(3, 2\), but that argument has \(2, 3\)"):
        mismatch(np.zeros((2, 3)), np.zeros((3, 2)))
    with pytest.raises(hpc.ArgumentError, match="fractions"):
        mismatch(np.zeros(1, "i4"), [0.5])


def test_gathered_arguments_keep_their_values_and_what_they_share():
    x, matrix, buffer = np.arange(10.0), np.arange(6, dtype=">f4").reshape(2, 3), hpc.array(np.arange(8))
    given = dict(enumerate([x[2:], x[:4], x[::-2], matrix.T, buffer, buffer[6:], np.zeros(0), np.array(5)]))
    gathered = inputs.gather(given, {}, [], {}, None, None)
    for key, value in given.items():
        assert np.array_equal(gathered.array(key), value)
    gathered.array(0)[0] = gathered.array(5)[0] = -1
    assert gathered.array(1)[2] == gathered.array(4)[6] == -1
    assert x[2] == 2 and buffer[6] == 6


def test_unset_memory_becomes_nan():
    assert np.isnan(inputs.gather({0: hpc.empty(4)}, {}, [], {}, None, None).array(0)).all()
