"""Math, common and geometric functions, against exact values and against PoCL."""

import functools

import numpy as np
import pytest
from clang import harness, references
from clang.harness import COUNT, SIM, assert_close, evaluate, reals
from clang.references import BINARY, SLACK, UNARY, exact

each_real = pytest.mark.parametrize("ctype", ["float", "double"])
SMALL = np.resize([0, 1, -1, 2, -2, 3, -3, 4, 7, 40, -149, 200, -1074, 2100, -2100, 2**31 - 1, -(2**31)], COUNT)
GROUPS = 4


@functools.cache
def library(ctype, group):
    """A few functions a kernel: the time to compile one grows faster than its length."""
    calls = [*(f"{name}(x)" for name in UNARY), *(f"{name}(x, y)" for name in BINARY)]
    variables = {"x": (ctype, reals(ctype, 0)), "y": (ctype, reals(ctype, 1))}
    return evaluate(SIM, variables, dict.fromkeys(calls[group::GROUPS], ctype))


@each_real
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_is_within_opencl_bound(name, ctype):
    function, bound = {**UNARY, **BINARY}[name]
    arguments = [reals(ctype, position) for position in range(1 + (name in BINARY))]
    results = library(ctype, [*UNARY, *BINARY].index(name) % GROUPS)
    actual = results[f"{name}(x, y)" if name in BINARY else f"{name}(x)"]
    assert_close(actual, exact(function, *arguments), bound + SLACK, *arguments, name=name)


@each_real
def test_functions_with_integers_or_second_results(ctype):
    x, y, n = reals(ctype, 0), reals(ctype, 1), SMALL.astype("i4")
    with np.errstate(all="ignore"):
        wanted = {
            "ldexp(x, n)": (np.ldexp(x, n), 0),
            "pown(x, n)": (exact(np.power, x, n.astype("g")), 16),
            "rootn(x, n)": (exact(references.rootn, x, n), 16),
            "nextafter(x, y)": (np.where(x == y, y, np.nextafter(x, y)), 0),
            "lgamma(x)": (references.lgamma(x), 256),  # OpenCL sets no bound: it has roots below zero.
            "frexp(x, &e)": (np.frexp(x)[0], 0),
            "(frexp(x, &e), e)": (np.where(np.isfinite(x), np.frexp(x)[1], 0), 0),
            "modf(x, &w)": (np.modf(x)[0], 0),
            "(modf(x, &w), w)": (np.modf(x)[1], 0),
            "(sincos(x, &w), w)": (exact(np.cos, x), 4),
        }
    variables = {"x": (ctype, x), "y": (ctype, y), "n": ("int", n), "e": ("int", n), "w": (ctype, x)}
    results = evaluate(SIM, variables, dict.fromkeys(wanted, ctype))
    for call, (value, bound) in wanted.items():
        assert_close(results[call], value, bound + SLACK, x, y, n, name=call)


def test_whole_results_are_exact():
    n = np.arange(COUNT) % 19 + 1
    wanted = {
        "pow(10.0, n)": 10.0**n,
        "pow(n, 3.0)": n**3,
        "exp10(n)": 10.0**n,
        "log10(exp10(n))": n,
        "log2(exp2(n))": n,
        "cbrt(n * n * n)": n,
        "tgamma(n + 1)": np.cumprod(np.arange(1.0, 20))[n - 1],
        "pow((float)n, 2.0f)": n**2,
    }
    results = evaluate(SIM, {"n": ("double", n)}, dict.fromkeys(wanted, "double"))
    for call, value in wanted.items():
        np.testing.assert_array_equal(results[call], value, call)


def test_native_and_half_functions():
    x = np.linspace(0.05, 1.5, COUNT, dtype="f4")
    names = ["sin", "cos", "tan", "exp", "exp2", "exp10", "log", "log2", "log10"]
    wanted = {f"{name}(x)": exact(UNARY[name][0], x) for name in names}
    wanted |= {"sqrt(x)": x**0.5, "rsqrt(x)": x**-0.5, "recip(x)": 1 / x, "divide(2, x)": 2 / x, "powr(x, x)": x**x}
    calls = {f"{prefix}_{call}": value for call, value in wanted.items() for prefix in ("native", "half")}
    results = evaluate(SIM, {"x": ("float", x)}, dict.fromkeys(calls, "float"))
    for call, value in calls.items():
        np.testing.assert_allclose(results[call], value, rtol=1e-4, atol=1e-6, err_msg=call)


@pytest.mark.parametrize("ctype", ["float", "float3", "double2"])
def test_exact_functions_equal_pocl(ctype):
    lane = ctype.rstrip("23")
    whole = ctype.replace(lane, "int")
    variables = {name: (ctype, reals(lane, position)) for position, name in enumerate("xyzw")}
    variables |= {"s": (lane, reals(lane, 5)), "e": (whole, SMALL)}
    calls = [
        *(f"{name}(x, y)" for name in ("fmin", "fmax", "maxmag", "minmag", "step", "fdim", "copysign")),
        *("fmin(x, s)", "fmax(x, s)", "step(s, x)", "sign(x)", "fma(x, y, z)", "round(x)", "rint(x)"),
        *("fract(x, &w)", "(fract(x, &w), w)", "modf(x, &w)", "frexp(x, &e)", "ldexp(x, 3)", "nextafter(x, y)"),
        f"nan(({ctype.replace('float', 'uint').replace('double', 'ulong')})5)",
    ]
    expressions = dict.fromkeys(calls, ctype) | {"ilogb(fmin(x, 9))": whole}
    ours, theirs = (evaluate(device, variables, expressions) for device in (SIM, harness.pocl()))
    for call in expressions:
        np.testing.assert_array_equal(ours[call], theirs[call], call)


@each_real
def test_remquo_and_gamma_sign(ctype):
    random = np.random.default_rng(1)
    x, y = random.integers(-4000, 4000, COUNT) / 4, random.choice([-3, -0.5, 0.25, 1, 2, 7], COUNT)
    variables = {"x": (ctype, x), "y": (ctype, y), "e": ("int", x)}
    calls = {"(remquo(x, y, &e), e)": "int", "(lgamma_r(x + 0.125f, &e), e)": "int"}
    quotient, sign = evaluate(SIM, variables, calls).values()
    np.testing.assert_array_equal(quotient, np.fmod(np.rint(x / y), 128))
    np.testing.assert_array_equal(sign, np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1))


@pytest.mark.parametrize("lane", ["float", "double"])
def test_common_and_geometric_functions_agree_with_pocl(lane):
    random, variables, expressions = np.random.default_rng(2), {"s": (lane, np.linspace(0, 1, COUNT))}, {}
    for width in ("", "2", "3", "4"):
        ctype, p, q = lane + width, f"p{width}", f"q{width}"
        variables |= {name: (ctype, random.uniform(-2, 2, COUNT)) for name in (p, q)}
        fast = ["fast_"] if lane == "float" else []
        for prefix in ["", *fast]:
            expressions |= {f"{prefix}length({p})": lane, f"{prefix}distance({p}, {q})": lane}
            expressions[f"{prefix}normalize({p})"] = ctype
        expressions[f"dot({p}, {q})"] = lane
    calls = ["cross(p4, q4)", "cross(p3, q3).xyzz", "mix(p4, q4, s)", f"mix(p4, q4, ({lane}4)s)", "degrees(p4)"]
    calls += ["radians(p4)", "clamp(p4, -s, s)", "clamp(p4, -fabs(q4), fabs(q4))", "smoothstep(-s - 1, s, p4)"]
    calls += [
        "mad(p4, q4, p4)",
        "min(p4, s)",
        "max(p4, q4)",
        "exp(p4)",
        "atan2(p4, q4)",
        "pown(p4, (int4)(0, 1, 2, 3))",
    ]
    expressions |= dict.fromkeys(calls, lane + "4")
    ours, theirs = (evaluate(device, variables, expressions) for device in (SIM, harness.pocl()))
    for call in expressions:
        tolerance = 2e-3 if "fast_" in call else 16 * np.finfo(harness.DTYPES[lane]).eps
        np.testing.assert_allclose(ours[call], theirs[call], rtol=tolerance, atol=tolerance, err_msg=call)


@each_real
def test_length_and_normalize_neither_overflow_nor_vanish(ctype):
    limits = np.finfo(harness.DTYPES[ctype])
    x = np.resize([limits.max / 8, limits.tiny, limits.smallest_subnormal, 1, 0, np.inf], COUNT).astype(limits.dtype)
    vector = f"({ctype}2)(3 * x, -4 * x)"
    length, unit = evaluate(
        SIM, {"x": (ctype, x)}, {f"length({vector})": ctype, f"normalize({vector})": f"{ctype}2"}
    ).values()
    assert_close(length, 5 * x, 2, x)
    np.testing.assert_allclose(unit[:6], [[0.6, -0.8]] * 4 + [[0, 0], [0.5**0.5, -(0.5**0.5)]], rtol=1e-6)
