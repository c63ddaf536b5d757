"""What apply() traces, what it refuses, and what it does on the host."""

import math

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.core.elementwise import kernels
from hpc_magic.core.elementwise.lowering import lower
from hpc_magic.core.elementwise.tracing import UFUNCS, trace
from hpc_magic.core.elementwise.wgsl_dialect import Wgsl


def test_the_host_computes_any_numeric_type_and_traces_once():
    calls = []

    def function(x):
        calls.append(x)
        return np.sqrt(x) + 1

    for dtype in ("u1", "f2", "i8", "c8"):
        data = (np.arange(150_000) % 200).astype(dtype).reshape(3, -1)
        result = hpc.array(data).apply(function)
        assert result.locations == {"host": "current"}
        np.testing.assert_array_equal(result.numpy(), np.sqrt(data) + 1, strict=True)
    assert len(calls) == 4


def test_the_result_is_a_new_buffer():
    x = hpc.array([1.0, 2.0], readonly=True)
    same, constant = x.apply(lambda x: x), x.apply(lambda x: np.float32(7))
    same.fill(0)
    assert x.read().tolist() == [1, 2] and not same.readonly
    np.testing.assert_array_equal(constant.read(), np.array([7, 7], "f4"), strict=True)


def test_in_place_operators_keep_the_type_and_the_input():
    def function(x):
        alias = x
        x *= np.float64(0.1)
        return alias + 1

    data = np.arange(5, dtype="f4")
    x = hpc.array(data)
    np.testing.assert_array_equal(x.apply(function).read(), function(data.copy()), strict=True)
    assert np.array_equal(x, data)


def test_host_access_is_not_widened():
    result = hpc.array([1.0], host_access="none").apply(lambda x: x + 1)
    with pytest.raises(hpc.TransferError):
        result.read()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: 0 < x < 1, "chained comparison"),
        (lambda x: math.sqrt(x), "np.sqrt"),
        (lambda x: np.float32(x), "astype"),
        (lambda x: np.arange(3)[x], "table"),
        (lambda x: x[::-1], "indexing"),
        (lambda x: x - x.mean(), r"\.mean"),
        (lambda x: x / np.sum(x), "np.sum"),
        (lambda x: np.add.reduce(x), "add.reduce"),
        (lambda x: np.arcsinh(x), "arcsinh.*tanh"),
        (lambda x: np.sqrt(x, dtype="f8"), "dtype="),
        (lambda x: np.round(x, 2), "whole numbers"),
        (lambda x: x + np.ones(3), "ndarray"),
        (lambda x: np.ones(3) + x, "ndarray"),
        (lambda x: x + hpc.zeros(3), "Buffer"),
        (lambda x: sum(x for _ in range(10**9)), "2000 operations"),
    ],
)
def test_what_cannot_be_traced_names_the_cure(function, words):
    with pytest.raises(hpc.Unsupported, match=words):
        hpc.zeros(3, "i4").apply(function)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("x + 1", "takes a function"),
        (np.add, "2 arguments"),
        (lambda x: None, "must return"),
        (lambda x: (x, x), "must return"),
        (lambda x: (x * 0.5) << 1, "left_shift of float64 and 1"),
        (lambda x: x**-1, "negative integer powers"),
    ],
)
def test_what_numpy_refuses_is_an_argument_error(function, words):
    with pytest.raises(hpc.ArgumentError, match=words):
        hpc.zeros(3, "i4").apply(function)


def test_structs_and_freed_buffers_are_refused():
    with pytest.raises(hpc.ArgumentError, match="works on numbers"):
        hpc.zeros(2, [("a", "f4")]).apply(lambda x: x)
    freed = hpc.zeros(2)
    freed.free()
    with pytest.raises(hpc.TransferError, match="freed"):
        freed.apply(lambda x: x)


@pytest.mark.parametrize("dtype", ["?", "i4", "u8", "f4", "f8"])
def test_every_listed_ufunc_can_be_written_as_a_kernel(dtype):
    written = 0
    for ufunc in (getattr(np, name) for name in sorted(UFUNCS)):
        try:
            expression = trace(lambda x, ufunc=ufunc: ufunc(*[x] * ufunc.nin), np.dtype(dtype))
        except hpc.ArgumentError:  # NumPy has no such loop.
            continue
        if expression.dtype.itemsize >= 4 or expression.dtype == bool:
            code = Wgsl("wgpu:0", ["shader-f64", "shader-int64"])
            result = lower(expression, code)
            assert result.dtype == expression.dtype and "fn apply" in code.kernel(np.dtype(dtype), result)
            written += 1
    assert written >= 20


@pytest.mark.frameworks("wgpu")
def test_an_adapter_without_64_bit_types(device, monkeypatch):
    monkeypatch.setitem(device._spec.info, "features", [])
    data = np.linspace(0.5, 40, 200, dtype="f4")

    def function(x):
        return np.sqrt(x) / 3 + np.exp(-x) + np.log(x + 1) + np.sin(x) ** 2 + x**1.5 + x % 3

    np.testing.assert_allclose(hpc.array(data, device=device).apply(function), function(data), rtol=2e-6)
    with pytest.raises(hpc.Unsupported, match=r"needs float64 .* x.astype\(np.float32\) / 2"):
        hpc.array([1], "i4", device).apply(lambda x: x / 2)


def test_other_constants_reuse_the_kernel_and_long_arrays_go_in_pieces(device, monkeypatch):
    monkeypatch.setattr(kernels, "_piece_size", lambda device, itemsize: 1024)
    data = np.arange(2501, dtype="i4")
    x = hpc.array(data, device=device)
    x.apply(lambda x: x % 3 == 0)
    compiled = kernels._compiled.cache_info().misses
    assert np.array_equal(x.apply(lambda x: x % 7 == 1), data % 7 == 1)
    assert kernels._compiled.cache_info().misses == compiled
    assert [move.cause for move in x.transfers] == ["hpc.array"]
