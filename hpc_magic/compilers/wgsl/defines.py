"""WGSL has no preprocessor, so a macro sets the `const`, `override` or `alias` of its name, or adds one."""

from __future__ import annotations

import re

from hpc_magic.compilers.wgsl.tokens import Tokens, find, spell, tokenize
from hpc_magic.errors import CompileError
from hpc_magic.source import Source

_TYPE = re.compile(r"bool|[fiu](16|32|64)|(vec[234]|mat[234]x[234])([fhiu]|<\w+>)|array<.*>")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LITERAL = re.compile(
    r"-? ?(?:0[xX][0-9a-fA-F]+|\d+(?P<point>\.\d*)?|(?P<fraction>\.\d+))(?P<power>[eE][+-]?\d+)?(?P<suffix>l?[iufh])?"
)
_NUMPY_NAMES = {
    "float16": "f16", "float32": "f32", "float64": "f64",
    "int32": "i32", "int64": "i64", "uint32": "u32", "uint64": "u64",
}  # fmt: skip


def apply_defines(source: Source) -> str:
    """The text to compile. Every line keeps its number, and new declarations come last."""
    values = {name: _NUMPY_NAMES.get(value, value) for name, value in source.defines}
    if not values:
        return source.code
    for name in values:
        if not name.isidentifier():
            raise CompileError(f"WGSL has no macros with parameters, such as {name}. Write a function.")
    code, tokens, undeclared = source.code, tokenize(source.code), dict(values)
    for index in reversed(range(len(tokens) - 1)):
        name = tokens[index + 1].text
        if tokens[index].text in ("const", "override", "alias") and name in values:
            undeclared.pop(name, None)
            code = _with_value(code, tokens[index : find(tokens, ";", index)], values[name])
    for name, value in undeclared.items():
        code += f"\n{'alias' if _TYPE.fullmatch(value) else 'const'} {name} = {value};"
    return code


def _with_value(code: str, declaration: Tokens, value: str) -> str:
    equals = find(declaration, "=")
    value = _like(value, spell(declaration[3:equals]), spell(declaration[equals + 1 :]))
    start, stop = declaration[equals - 1].stop, declaration[-1].stop
    line_ends = "\n" * code.count("\n", start, stop)
    return f"{code[:start]} = {value}{line_ends}{code[stop:]}"


def _like(value: str, declared_type: str, old: str) -> str:
    """`value`, spelled so that the declaration keeps its type."""
    if declared_type == "bool" or old in ("true", "false"):
        return {"0": "false", "1": "true", "False": "false", "True": "true"}.get(value, value)
    literal = _LITERAL.fullmatch(old)
    if declared_type or not old or not _NUMBER.fullmatch(value):
        return value
    if literal is None:  # Only the compiler knows an expression's type, and a sum takes it on.
        return f"({old}) * 0 + ({value})"
    if literal["suffix"]:
        return value + literal["suffix"]
    was_float = literal["point"] or literal["fraction"] or literal["power"]
    return f"{value}.0" if was_float and value.lstrip("-").isdigit() else value
