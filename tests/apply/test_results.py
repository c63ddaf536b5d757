"""apply() gives NumPy's values and dtype on every device."""

import numpy as np
import pytest

import hpc_magic as hpc

INTEGERS = ["i4", "u4", "i8", "u8"]
FLOATS = ["f4", "f8"]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1e-5, 12345.678, 2**24 + 2, 1e20, info.max, np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    sizes = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, 46341, info.max // 2 + 1, info.max - 1, info.max]
    return np.array([*sizes, *(-size for size in sizes if info.min), info.min], dtype)


def values(dtype):
    """The edge cases, then seeded numbers of all sizes."""
    rng = np.random.default_rng(6)
    if np.dtype(dtype).kind == "f":
        others = rng.standard_normal(600) * 10.0 ** rng.integers(-3, 4, 600)
    else:
        others = np.frombuffer(rng.bytes(600 * np.dtype(dtype).itemsize), dtype) >> rng.integers(0, 30, 600, dtype)
    return np.concatenate([edges(dtype), others.astype(dtype)])


def both(device, data, function):
    """What the device and NumPy give."""
    if device.framework == "wgpu" and not {"shader-f64", "shader-int64"} <= set(device.info["features"]):
        pytest.skip("this adapter has no 64-bit types")
    result = hpc.array(data, device=device).apply(function)
    assert result.locations == {"host": "stale", device.id: "current"}
    with np.errstate(all="ignore"):
        expected = function(data.copy())
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    got = result.read()
    if device.framework == "wgpu" and got.dtype.kind == "f":  # WGSL may flush subnormals.
        got, expected = (np.where(abs(a) < np.finfo(a.dtype).tiny, np.copysign(0, a), a) for a in (got, expected))
    return got, expected


def assert_exact(device, data, function):
    got, expected = both(device, data, function)
    wrong = got != expected
    if got.dtype.kind == "f":
        wrong = (wrong | (np.signbit(got) != np.signbit(expected))) & ~(np.isnan(got) & np.isnan(expected))
    assert not wrong.any(), f"{data[wrong][:5]} gave {got[wrong][:5]}, not {expected[wrong][:5]}"


def assert_close(device, data, function, ulps):
    got, expected = both(device, data, function)
    np.testing.assert_allclose(got, expected, rtol=ulps * np.finfo(got.dtype).eps, atol=np.finfo(got.dtype).tiny)


def one_of(operations, chosen, constant):
    """One kernel for many operations, since compiling is most of a test's time."""

    def function(x):
        result = x
        for index, operation in enumerate(operations):
            result = np.where(np.bool_(index == chosen), operation(x, constant), result)
        return result

    return function


def assert_each_exact(device, dtype, operations, constants):
    data = values(dtype)
    for chosen in range(len(operations)):
        for constant in constants:
            assert_exact(device, data, one_of(operations, chosen, constant))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_shifts_and_overflow(device, dtype):
    operations = [
        lambda x, c: x // c,
        lambda x, c: c // x,
        lambda x, c: x % c,
        lambda x, c: c % x,
        lambda x, c: np.fmod(x, c) + np.fmod(c, x) * 3,
        lambda x, c: (x << c) ^ (c << x),
        lambda x, c: (x >> c) ^ (c >> x),
        lambda x, c: (x * c + x - c) ^ (x + 1 > x).astype(dtype),
        lambda x, c: (np.minimum(x, c) | 1) + (np.maximum(x, c) & ~x) + abs(x) * 5 + np.sign(x) + -x * 7 + x**5,
    ]
    info = np.iinfo(dtype)
    constants = [0, 7, info.bits, int(info.max), *([-1, -7, int(info.min)] if info.min else [])]
    assert_each_exact(device, dtype, operations, constants)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_is_bit_for_bit(device, dtype):
    operations = [
        lambda x, c: x * c + x,
        lambda x, c: (x + c) - x,
        lambda x, c: x * 0 - c,
        lambda x, c: x - x,
        lambda x, c: x / x,
        lambda x, c: np.isnan(x > 0) / x,
        lambda x, c: x / c,
        lambda x, c: c / x,
        lambda x, c: x // c,
        lambda x, c: c // x,
        lambda x, c: x % c,
        lambda x, c: c % x,
        lambda x, c: np.fmod(x, c),
        lambda x, c: np.minimum(x, c) + 1 + np.maximum(c, x) * 0.5,
        lambda x, c: np.where((x < c) | (x == c) ^ (x >= c) & (x != 1), x, -x),
    ]
    assert_each_exact(device, dtype, operations, [0.1, -3, 0.0, np.inf, np.nan])


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_and_classifying(device, dtype):
    functions = [np.floor, np.ceil, np.trunc, np.rint, np.round, np.sign, np.sqrt, np.square, abs, np.negative]
    functions += [np.isnan, np.isinf, np.isfinite, np.logical_not, lambda x: x**2, lambda x: x**-1]
    functions += [lambda x: np.clip(x, -1, 2.5), lambda x: np.logical_xor(x, x > 1), lambda x: x.astype("f4")]
    assert_each_exact(device, dtype, [lambda x, _, f=f: f(x) for f in functions], [None])


@pytest.mark.parametrize("dtype", FLOATS)
def test_transcendental_functions_are_within_a_few_ulps(device, dtype):
    functions = [np.exp, np.log, np.sin, np.cos, np.tan, np.tanh]
    rng = np.random.default_rng(7)
    huge = 2.0 ** rng.uniform(0, np.finfo(dtype).maxexp - 1, 200)
    data = np.concatenate([values(dtype), huge, np.arange(50) * np.pi / 2, 1 + rng.normal(0, 1e-3, 50)]).astype(dtype)
    for chosen in range(len(functions)):
        assert_close(device, data, one_of([lambda x, _, f=f: f(x) for f in functions], chosen, None), ulps=6)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_powers(device, dtype):
    ulps = 1000 if (device.framework, dtype) == ("wgpu", "f8") else 16
    for constant in [0.0, -0.0, 3.0, -3.0, 4.0, 2.5, -0.3, 101.0, np.inf, -np.inf, np.nan]:
        assert_close(device, values(dtype), lambda x, c=constant: x**c, ulps)
    for constant in [0.0, 1.0, -1.0, 2.0, -2.0, 0.3, np.inf]:
        assert_close(device, values(dtype), lambda x, c=constant: c**x, ulps)


def test_conversions(device):
    targets = [*INTEGERS, *FLOATS, "?"]
    conversions = [lambda x, _, to=to: x.astype(to).astype("f8") for to in targets]
    assert_each_exact(device, "i4", conversions, [None])
    assert_each_exact(device, "u8", conversions, [None])
    fitting = np.array([0, 0.9, -0.9, 1.5, 255.9, 2**31 - 128, 1e-20], "f4")
    for chosen in range(len(targets)):
        assert_exact(device, fitting, one_of(conversions, chosen, None))
    assert_exact(device, values("f4"), lambda x: x.astype("i4"))
    assert_exact(device, np.array([2**31, 2**32 - 1, 2**32 - 1.5], "f8"), lambda x: x.astype("u4"))


@pytest.mark.parametrize(
    ("dtype", "function"),
    [
        ("i4", lambda x: x / 3 + np.sqrt(x) * 0.5),
        ("f4", lambda x: x * np.float64(0.1) + (x > 0) * 3),
        ("u4", lambda x: (x > -1) & (x != 2**40) & (x.astype("i4") < x)),
        ("u8", lambda x: (x > x.astype("i8")) ^ (np.int64(2**63 - 1) >= x)),
        ("i4", lambda x: np.clip(x, -(2**40), 5) + 3 ** (x & 63)),
    ],
)
def test_types_mix_as_in_numpy(device, dtype, function):
    assert_exact(device, values(dtype), function)


def test_a_negative_integer_power_is_refused_as_by_numpy(device):
    for place in (device, "host"):
        with pytest.raises(hpc.ArgumentError, match="negative integer powers"):
            hpc.array([1, -1], "i4", place).apply(lambda x: 2**x)


def test_bools_views_and_shapes(device):
    data = np.arange(35, dtype="i4").reshape(7, 5)
    mask = hpc.array(data, device=device)[1:6].apply(lambda x: x % 3 == 0)
    assert np.array_equal(mask, data[1:6] % 3 == 0)
    assert np.array_equal(mask[1:4].apply(lambda x: ~x), data[2:5] % 3 != 0)
    assert hpc.array(np.int32(4), device=device).apply(lambda x: x % 3 == 0).read().shape == ()
    assert hpc.zeros((0, 3), "i4", device).apply(np.sqrt).read().dtype == np.float64


def test_a_small_type_is_refused_with_the_cure(device):
    data = hpc.array([1, 2], "u1", device)
    with pytest.raises(hpc.Unsupported, match=r"uint8 .* hpc\.array\(buffer\)\.apply"):
        data.apply(lambda x: x + 1)
    assert hpc.array(data).apply(lambda x: x + 1).read().tolist() == [2, 3]
