"""`cupy.random`. The distributions are the same, but the numbers are NumPy's and not cuRAND's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hpc_magic.emulate.cupy.arrays import ndarray
from hpc_magic.emulate.kernels.arrays import forward
from hpc_magic.emulate.kernels.namespaces import lacking

_BELOW_ONE = ("rand", "random", "random_sample")
_TAKE_DTYPE = ("randint", "integers")
_ALIASES = {"ranf": "random_sample", "sample": "random_sample"}
_NOT_IN_CUPY = ("get_state", "set_state")
_OF_A_GENERATOR = """beta binomial chisquare dirichlet exponential f gamma geometric hypergeometric integers logseries
    poisson power random standard_exponential standard_gamma standard_normal uniform"""


def _drawing(source: Any, name: str) -> Callable[..., Any]:
    def draw(*args: Any, **named: Any) -> Any:
        dtype = None if name in _TAKE_DTYPE else named.pop("dtype", None)
        out = named.pop("out", None)
        if out is not None:
            named["size"], dtype = out.shape, out.dtype
        if name == "choice":
            _refuse_choice(*args, **named)
        drawn = getattr(source, name)(*args, **named)
        if drawn is None:
            return None
        values = np.asarray(drawn, dtype)
        if name in _BELOW_ONE:  # Rounding to float32 may have reached 1.
            np.minimum(values, 1 - np.finfo(values.dtype).epsneg, out=values)
        return values if out is None else np.positive(values, out=out)

    return lambda *args, **named: forward(ndarray, draw, args, named, takes_host=name != "shuffle")


def _refuse_choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> None:
    if size is None or (p is not None and not replace):
        raise NotImplementedError("CuPy's choice needs a size, and takes p only with replace=True. Use NumPy's.")


class RandomState:
    """The generator behind the module's functions."""

    def __init__(self, seed: int | None = None, method: int | None = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Start again. CuPy's seeds have 64 bits."""
        self._source = np.random.RandomState(np.random.SFC64(None if seed is None else int(seed)))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name[0] == "_" or name in _NOT_IN_CUPY or not hasattr(np.random.RandomState, name):
            raise lacking(__name__, name)
        return lambda *args, **named: _drawing(self._source, name)(*args, **named)


class Generator:
    """What `default_rng` gives. CuPy's has fewer distributions than NumPy's."""

    def __init__(self, bit_generator: Any) -> None:
        self._source = np.random.default_rng(bit_generator)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _OF_A_GENERATOR.split():
            raise lacking(f"{__name__}.Generator", name, "CuPy 14 may lack it too. Use cupy.random's own functions.")
        return _drawing(self._source, name)


def default_rng(seed: Any = None) -> Generator:
    """A new generator."""
    return seed if isinstance(seed, Generator) else Generator(seed)


XORWOW = MRG32k3a = Philox4x3210 = np.random.PCG64
_state = RandomState()


def get_random_state() -> RandomState:
    """The generator behind the module's functions."""
    return _state


def __getattr__(name: str) -> Any:
    return getattr(_state, _ALIASES.get(name, name))
