"""Each math function's exact value, and the error that OpenCL 1.2 allows it, in units of the last place."""

import functools
import math

import mpmath
import numpy as np

PI = np.longdouble("3.14159265358979323846264338327950288")
# Where long double is only double, the reference itself errs.
SLACK = 0 if np.finfo(np.longdouble).nmant > 52 else 2


def precisely(function, limits):
    """`function` by mpmath. `limits` gives the value at NaN and wherever else it is not None."""

    def one(x):
        if (limit := limits(x)) is not None:
            return np.longdouble(limit)
        with mpmath.workprec(80):
            fraction, exponent = mpmath.frexp(function(mpmath.mpf(x)))
            return np.ldexp(np.longdouble(int(fraction * 2**63)), max(-9999, min(9999, int(exponent) - 63)))

    known = functools.cache(lambda x, sign: one(x))
    return lambda values: np.array([np.nan if x != x else known(x, np.signbit(x)) for x in map(float, values)], "g")


def is_pole(x):
    return x == -math.inf or (x <= 0 and x == math.floor(x))


def gamma_limits(x):
    if x == 0 or x > 200:
        return math.copysign(math.inf, x)
    return math.nan if is_pole(x) else None


def sinpi(x):
    turn = np.fmod(np.abs(x), 2)
    folded = np.where(turn > 1.5, turn - 2, np.where(turn > 0.5, 1 - turn, turn))
    return np.where(folded == 0, np.copysign(0, x), np.sin(PI * folded) * np.sign(x))


def cospi(x):
    return sinpi(0.5 - np.abs(1 - np.abs(1 - np.fmod(np.abs(x), 2)))) + 0


def remainder(x, y):
    def one(a, b):
        return math.remainder(a, b) if math.isfinite(a) and b != 0 else math.nan

    return np.array(list(map(one, map(float, x), map(float, y))))


def powr(x, y):
    undefined = ~(x >= 0) | np.isnan(y) | ((y == 0) & ((x == 0) | np.isinf(x))) | ((x == 1) & np.isinf(y))
    return np.where(undefined, np.nan, np.abs(x) ** y)


def rootn(x, n):
    root = np.abs(x) ** (1 / n.astype("g"))
    return np.where((n == 0) | ((x < 0) & (n % 2 == 0)), np.nan, np.where(n % 2, np.copysign(root, x), root))


def round_away(x):
    return np.where(np.abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


UNARY = {
    "exp": (np.exp, 3),
    "exp2": (np.exp2, 3),
    "exp10": (lambda x: 10**x, 3),
    "expm1": (np.expm1, 3),
    "log": (np.log, 3),
    "log2": (np.log2, 3),
    "log10": (np.log10, 3),
    "log1p": (np.log1p, 2),
    "logb": (lambda x: np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log(np.abs(x))), 0),
    "sqrt": (np.sqrt, 0.501),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "cbrt": (np.cbrt, 2),
    "sin": (np.sin, 4),
    "cos": (np.cos, 4),
    "tan": (np.tan, 5),
    "sinpi": (sinpi, 4),
    "cospi": (cospi, 4),
    "tanpi": (lambda x: sinpi(x) / cospi(x), 6),
    "asin": (np.arcsin, 4),
    "acos": (np.arccos, 4),
    "atan": (np.arctan, 5),
    "asinpi": (lambda x: np.arcsin(x) / PI, 5),
    "acospi": (lambda x: np.arccos(x) / PI, 5),
    "atanpi": (lambda x: np.arctan(x) / PI, 5),
    "sinh": (np.sinh, 4),
    "cosh": (np.cosh, 4),
    "tanh": (np.tanh, 5),
    "asinh": (np.arcsinh, 4),
    "acosh": (np.arccosh, 4),
    "atanh": (np.arctanh, 5),
    "erf": (precisely(mpmath.erf, lambda x: x if x == 0 else math.erf(x) if abs(x) > 30 else None), 16),
    "erfc": (precisely(mpmath.erfc, lambda x: math.erfc(x) if abs(x) > 30 else None), 16),
    "tgamma": (precisely(mpmath.gamma, gamma_limits), 16),
    "fabs": (np.abs, 0),
    "ceil": (np.ceil, 0),
    "floor": (np.floor, 0),
    "trunc": (np.trunc, 0),
    "rint": (np.rint, 0),
    "round": (round_away, 0),
}
BINARY = {
    "pow": (np.power, 16),
    "powr": (powr, 16),
    "atan2": (np.arctan2, 6),
    "atan2pi": (lambda y, x: np.arctan2(y, x) / PI, 6),
    "hypot": (np.hypot, 4),
    "fmod": (np.fmod, 0),
    "remainder": (remainder, 0),
    "copysign": (np.copysign, 0),
    "fdim": (lambda x, y: np.where(x <= y, 0, x - y), 0.501),
}
lgamma = precisely(lambda x: mpmath.loggamma(x).real, lambda x: math.inf if is_pole(x) or x == math.inf else None)


def exact(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*(each.astype("g") if each.dtype.kind == "f" else each for each in arguments))
