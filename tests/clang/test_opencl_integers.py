"""Integer and relational functions and conversions, against Python's exact numbers and against PoCL."""

import math
from fractions import Fraction

import numpy as np
import pytest
from clang import harness
from clang.harness import COUNT, DTYPES, INTEGERS, SIM, evaluate, integers, lanes, reals

ROUNDINGS = {"_rte": round, "_rtz": math.trunc, "_rtp": math.ceil, "_rtn": math.floor}


def unsigned(ctype):
    return "u" + ctype.removeprefix("u")


def integer_functions(ctype):
    limits = np.iinfo(DTYPES[ctype])
    bits, mask = limits.bits, 2**limits.bits - 1

    def saturated(value):
        return max(limits.min, min(limits.max, value))

    functions = {
        "abs(x)": lambda x, y, z: abs(x),
        "abs_diff(x, y)": lambda x, y, z: abs(x - y),
        "add_sat(x, y)": lambda x, y, z: saturated(x + y),
        "sub_sat(x, y)": lambda x, y, z: saturated(x - y),
        "hadd(x, y)": lambda x, y, z: (x + y) >> 1,
        "rhadd(x, y)": lambda x, y, z: (x + y + 1) >> 1,
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted([x, y, z])[1],
        "clz(x)": lambda x, y, z: bits - (x & mask).bit_length(),
        "popcount(x)": lambda x, y, z: (x & mask).bit_count(),
        "mul_hi(x, y)": lambda x, y, z: x * y >> bits,
        "mad_hi(x, y, z)": lambda x, y, z: (x * y >> bits) + z,
        "mad_sat(x, y, z)": lambda x, y, z: saturated(x * y + z),
        "rotate(x, y)": lambda x, y, z: (x & mask) << y % bits | (x & mask) >> (bits - y % bits),
        "bitselect(x, y, z)": lambda x, y, z: x & ~z | y & z,
    }
    if bits == 32:
        functions["mad24(x >> 8, y >> 8, z)"] = lambda x, y, z: (x >> 8) * (y >> 8) + z
    return functions


@pytest.mark.parametrize(("lane", "width"), [*((lane, 1) for lane in INTEGERS), ("uchar", 4), ("short", 2), ("int", 3)])
def test_integer_functions(lane, width):
    ctype, functions = lane + str(width) * (width > 1), integer_functions(lane)
    variables = {name: (ctype, integers(lane, position)) for position, name in enumerate("xyz")}
    results = evaluate(SIM, variables, {f"as_{unsigned(ctype)}({call})": unsigned(ctype) for call in functions})
    arguments = [values.tolist() for _, values in variables.values()]
    for (call, function), actual in zip(functions.items(), results.values(), strict=True):
        wanted = np.array([each % 2 ** (8 * actual.itemsize) for each in map(function, *arguments)], actual.dtype)
        np.testing.assert_array_equal(actual.reshape(COUNT, -1), lanes(wanted, width), call)


def test_relational_and_vector_functions_equal_pocl():
    variables, expressions = {}, {}
    for ctype, truth in {"float": "int", "double": "int", "float4": "int4", "double2": "long2"}.items():
        x, y = f"x_{ctype}", f"y_{ctype}"
        variables |= {x: (ctype, reals(ctype.rstrip("24"), 0)), y: (ctype, reals(ctype.rstrip("24"), 1))}
        binary = "equal notequal greater greaterequal less lessequal lessgreater ordered unordered"
        expressions |= {f"is{name}({x}, {y})": truth for name in binary.split()}
        expressions |= {f"{name}({x})": truth for name in ("isnan", "isinf", "isfinite", "isnormal", "signbit")}
    for position, ctype in enumerate(["char16", "uchar16", "short3", "ushort3", "int", "int4", "uint4", "long2"]):
        variables[f"a_{ctype}"] = ctype, integers(ctype.rstrip("123468"), position % 3)
    expressions |= {f"{name}(a_{ctype})": "int" for name in ("any", "all") for ctype in ("char16", "short3", "int")}
    expressions |= {
        "select(x_float, y_float, a_int)": "float",
        "select(x_float4, y_float4, a_int4)": "float4",
        "select(x_float4, y_float4, a_uint4)": "float4",
        "select(x_double2, y_double2, a_long2)": "double2",
        "as_int4(bitselect(x_float4, y_float4, as_float4(a_int4)))": "int4",
        "upsample(a_short3, a_ushort3)": "int3",
        "upsample(a_char16.lo, a_uchar16.hi)": "short8",
        "upsample(a_int4, a_uint4)": "long4",
        "clamp(a_int4, -5, 9) + min(a_int4, 0) / 2": "int4",
        "mul24(a_int4 >> 20, a_int4 >> 20)": "int4",
        "shuffle(x_float4, a_uint4.wzyxxyzw)": "float8",
        "shuffle2(a_char16, -a_char16, a_uchar16.s0123)": "char4",
        "as_uint4(a_char16)": "uint4",
        "(float4)(x_float4.odd, 1, 2).wzyx": "float4",
    }
    ours, theirs = (evaluate(device, variables, expressions) for device in (SIM, harness.pocl()))
    for call in expressions:
        np.testing.assert_array_equal(ours[call], theirs[call], call)


def test_conversions_between_integers():
    variables = {f"x_{source}": (source, integers(source, 2)) for source in INTEGERS}
    pairs = [(source, target) for source in INTEGERS for target in INTEGERS]
    results = evaluate(SIM, variables, {f"convert_{to}{sat}(x_{of})": to for of, to in pairs for sat in ("", "_sat")})
    for source, target in pairs:
        x, limits = integers(source, 2), np.iinfo(DTYPES[target])
        assert results[f"convert_{target}(x_{source})"].tolist() == x.astype(DTYPES[target]).tolist()
        saturated = [max(limits.min, min(limits.max, each)) for each in x.tolist()]
        assert results[f"convert_{target}_sat(x_{source})"].tolist() == saturated


@pytest.mark.parametrize("source", ["float", "double"])
def test_reals_round_and_saturate(source):
    x = reals(source, 1)
    x[:96] = [
        sign * 2.0**bits + off
        for bits in (7, 8, 15, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for off in np.arange(-1.5, 1.5, 0.5)
    ]
    modes = {"": math.trunc, **ROUNDINGS}
    results = evaluate(SIM, {"x": (source, x)}, {f"convert_{to}_sat{mode}(x)": to for to in INTEGERS for mode in modes})
    for target in INTEGERS:
        limits = np.iinfo(DTYPES[target])
        for mode, rounded in modes.items():
            wanted = [0 if each != each else rounded(max(limits.min, min(limits.max, each))) for each in x.tolist()]
            assert results[f"convert_{target}_sat{mode}(x)"].tolist() == wanted, (target, mode)


def directed(values, dtype, mode):
    """Each value rounded to `dtype`, found by exact comparison with the neighbours of the nearest."""
    with np.errstate(over="ignore"):
        nearest = values.astype(dtype)
    exact = [Fraction(each) if math.isfinite(each) else each for each in values.tolist()]
    is_above = np.array([near > each for near, each in zip(nearest.tolist(), exact, strict=True)])
    is_below = np.array([near < each for near, each in zip(nearest.tolist(), exact, strict=True)])
    with np.errstate(over="ignore"):
        down = np.where(is_above, np.nextafter(nearest, nearest.dtype.type(-np.inf)), nearest)
        up = np.where(is_below, np.nextafter(nearest, nearest.dtype.type(np.inf)), nearest)
    return {"_rtp": up, "_rtn": down, "_rtz": np.where(values < 0, up, down)}.get(mode, nearest)


def test_conversions_to_reals_round_as_asked():
    variables = {f"x_{each}": (each, integers(each, 2)) for each in ("short", "int", "uint", "long", "ulong")}
    variables |= {f"x_{each}": (each, reals(each, 0)) for each in ("float", "double")}
    cases = [(name, to, mode) for name in variables for to in ("float", "double") for mode in ("", *ROUNDINGS)]
    results = evaluate(SIM, variables, {f"convert_{to}{mode}({name})": to for name, to, mode in cases})
    for (name, target, mode), (call, actual) in zip(cases, results.items(), strict=True):
        np.testing.assert_array_equal(actual, directed(variables[name][1], DTYPES[target], mode), call)


@pytest.mark.parametrize("source", ["float", "double"])
def test_half_storage_rounds_as_asked(source):
    x = reals(source, 0)
    x[:200] = np.random.default_rng(3).uniform(-1, 1, 200) * np.resize([1e-7, 1e-4, 7e4, 1.4e5], 200)
    modes = ["", *ROUNDINGS]
    calls = {f"(vstore_half{mode}(x, 0, (half*)&h), vload_half(0, (half*)&h))": "float" for mode in modes}
    results = evaluate(SIM, {"x": (source, x), "h": ("ushort", np.zeros(COUNT))}, calls)
    for mode, actual in zip(modes, results.values(), strict=True):
        np.testing.assert_array_equal(actual, directed(x, "f2", mode), mode)


def test_vector_conversions_equal_pocl():
    variables = {"f": ("float4", np.linspace(-300, 300, COUNT)), "n": ("int8", integers("int", 2))}
    expressions = {
        "convert_uchar4_sat_rte(f)": "uchar4",
        "convert_int3(f.xyz)": "int3",
        "convert_long2_rtn(f.zw)": "long2",
        "convert_double4(f)": "double4",
        "convert_short8_sat(n)": "short8",
        "convert_char16((int16)(n, n))": "char16",
        "convert_float8(n)": "float8",
    }
    ours, theirs = (evaluate(device, variables, expressions) for device in (SIM, harness.pocl()))
    for call in expressions:
        np.testing.assert_array_equal(ours[call], theirs[call], call)


@pytest.mark.parametrize(
    ("ctype", "options"), [("char2", []), ("uchar3", []), ("char4", []), ("short2", []), ("uchar4", ["-G"])]
)
def test_operators_on_narrow_vectors(ctype, options):
    """LLVM packs several such lanes into a register, by code paths that CUDA kernels never take."""
    lane, width = ctype[:-1], int(ctype[-1])
    x, y = (lanes(integers(lane, position), width) for position in (1, 2))
    count, divisor = y & (8 * x.itemsize - 1), y & 63 | 1
    wanted = {
        "x + y": x + y,
        "x - y": x - y,
        "x * y": x * y,
        f"x % (y & ({ctype})63 | ({ctype})1)": np.fmod(x, divisor),
        "x << y": x << count,
        "x >> y": x >> count,
        "~x ^ y": ~x ^ y,
        f"as_{ctype}(x < y)": -(x < y).astype(x.dtype),
        "x > y ? x : y": np.maximum(x, y),
        f"({ctype})x.y": np.repeat(x[:, 1:2], width, 1),
        f"convert_{ctype}(convert_float{width}(x))": x,
    }
    variables = {"x": (ctype, x[:, 0]), "y": (ctype, y[:, 0])}
    results = evaluate(SIM, variables, dict.fromkeys(wanted, ctype), options=options)
    for call, value in wanted.items():
        np.testing.assert_array_equal(results[call], value, call)
