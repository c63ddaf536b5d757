"""The primitives in WGSL, whose compilers may reorder arithmetic and assume that there is no NaN."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from hpc_magic.core.elementwise import wgsl_math
from hpc_magic.core.elementwise.terms import BOOL, THREADS, Code, DType, Term
from hpc_magic.errors import Unsupported

_ROW = 32768 * THREADS
"""Threads along x. Longer launches have several rows."""
_BOOLS_PER_WORD = 4
_FEATURES_FOR = {"f8": {"shader-f64", "shader-int64"}, "i8": {"shader-int64"}, "u8": {"shader-int64"}}
_FLOAT_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "<": "less", "<=": "at_most", "==": "equal"}
_KERNEL = """
@group(0) @binding(0) var<uniform> count: u32;
@group(0) @binding(1) var<storage, read> constants: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<{source}>;
@group(0) @binding(3) var<storage, read_write> result: array<{stored}>;
@group(0) @binding(4) var<storage, read_write> refused: array<u32>;

fn element(i: u32) -> {result} {{
    let x = {load};
    {statements}
    return {value};
}}

@compute @workgroup_size({threads})
fn apply(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x + id.y * {row}u;
    unseen_zero = constants[0];
    other_zero = constants[1];
    {store}
}}
"""
_STORE = "if i < count { result[i] = element(i); }"
_STORE_BOOLS = """var word = 0u;
    for (var lane = 0u; lane < 4u && i * 4u + lane < count; lane++) {
        word |= u32(element(i * 4u + lane)) << (lane * 8u);
    }
    if i * 4u < count { result[i] = word; }"""


def lacks(device_id: str, dtype: DType) -> Unsupported:
    """The error for a 64-bit type on a device without it."""
    return Unsupported(
        f"apply() needs {dtype} here, which {device_id} lacks. NumPy widens to 64 bits where an integer meets `/` or a "
        "float, and where np.where has two Python numbers. Say the type, as in x.astype(np.float32) / 2 or "
        "np.float32(1); or compute on the host: hpc.array(buffer).apply(...)."
    )


def _type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{dtype.kind}{dtype.itemsize * 8}"


class Wgsl(Code):
    """WGSL, with wgpu's 64-bit types where the adapter has them. All float arithmetic is `wgsl_math`'s."""

    language = "wgsl"

    def __init__(self, device_id: str, features: Collection[str]) -> None:
        super().__init__(device_id)
        self._features = set(features)

    def require(self, dtype: DType) -> None:
        super().require(dtype)
        if not _FEATURES_FOR.get(dtype.str[1:], set()) <= self._features:
            raise lacks(self.device_id, dtype)

    def spell_assignment(self, term: Term, expression: str) -> str:
        return f"let {term}: {_type(term.dtype)} = {expression};"

    def spell_unsigned(self, value: int, dtype: DType) -> str:
        # Kept from the constant folder, to which an overflow or an infinity is an error.
        return f"{value}u | unseen_zero" if dtype.itemsize == 4 else f"{value}lu | u64(unseen_zero)"

    def spell_binary(self, symbol: str, left: Term, right: Term) -> str:
        if left.dtype.kind == "f":
            return self.spell_call(_FLOAT_OPERATORS[symbol], left, right)
        if symbol in ("<<", ">>"):
            return f"({left} {symbol} u32({right}))"
        return f"({left} {'!=' if symbol == '^' and left.dtype == BOOL else symbol} {right})"

    def spell_call(self, function: str, *operands: Term) -> str:
        return f"{function}_{_type(operands[0].dtype)}({', '.join(map(str, operands))})"

    def spell_select(self, condition: Term, if_true: Term, if_false: Term) -> str:
        return f"select({if_false}, {if_true}, {condition})"

    def spell_conversion(self, term: Term, dtype: DType) -> str:
        converted = f"{_type(dtype)}({term})"
        return f"keep_{_type(dtype)}({converted})" if dtype.kind == "f" else converted

    def spell_view(self, name: str, source: DType, target: DType) -> str:
        return f"bitcast<{_type(target)}>({name})"

    def stored_as(self, dtype: DType) -> DType:
        return np.dtype("u4") if dtype == BOOL else dtype

    def kernel(self, given: DType, result: Term) -> str:
        code = _KERNEL.format(
            source=_type(self.stored_as(given)),
            stored=_type(self.stored_as(result.dtype)),
            result=_type(result.dtype),
            load="((source[i / 4u] >> (i % 4u * 8u)) & 255u) != 0u" if given == BOOL else "source[i]",
            statements="\n    ".join(self.statements),
            value=result,
            threads=THREADS,
            row=_ROW,
            store=_STORE_BOOLS if result.dtype == BOOL else _STORE,
        )
        return wgsl_math.with_functions(code, has_doubles=_FEATURES_FOR["f8"] <= self._features)

    def threads(self, count: int, result: DType) -> tuple[int, int]:
        needed = -(-count // _BOOLS_PER_WORD) if result == BOOL else count
        return min(needed, _ROW), -(-needed // _ROW)
