"""The primitives in CUDA and in OpenCL C."""

from __future__ import annotations

import numpy as np

from hpc_magic.core.elementwise.terms import BOOL, Code, DType, Term

NO_DOUBLES = "this device has no float64"
_CUDA_VIEWS = {
    ("f4", "u4"): "__float_as_uint({})",
    ("u4", "f4"): "__uint_as_float({})",
    ("f8", "u8"): "(unsigned long long)__double_as_longlong({})",
    ("u8", "f8"): "__longlong_as_double((long long){})",
}
# Through double the result is the correctly rounded one, which OpenCL does not promise for float. The zero
# from `constants` stops NVIDIA's compiler from narrowing the division again, to its approximate one.
_OPENCL_PRELUDE = """#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define WIDEST(a) as_double(as_ulong((double)a) | constants[0])
#else
#define WIDEST(a) a
#endif
"""


class _C(Code):
    _long: str
    _global: str

    def _type(self, dtype: DType) -> str:
        name = {"b1": "bool", "f4": "float", "f8": "double"}.get(dtype.str[1:])
        integer = {1: "char", 4: "int", 8: self._long}[dtype.itemsize]
        return name or (f"unsigned {integer}" if dtype.kind == "u" else integer)

    def spell_assignment(self, term: Term, expression: str) -> str:
        return f"const {self._type(term.dtype)} {term} = {expression};"

    def spell_unsigned(self, value: int, dtype: DType) -> str:
        return f"{value:#x}u"

    def spell_binary(self, symbol: str, left: Term, right: Term) -> str:
        return f"{left} {symbol} {right}"

    def spell_select(self, condition: Term, if_true: Term, if_false: Term) -> str:
        return f"{condition} ? {if_true} : {if_false}"

    def spell_conversion(self, term: Term, dtype: DType) -> str:
        return f"({self._type(dtype)}){term}"

    def stored_as(self, dtype: DType) -> DType:
        return np.dtype("u1") if dtype == BOOL else dtype

    def _function(self, keyword: str, index: str, given: DType, result: Term) -> str:
        parameters = [
            "unsigned int count",
            f"{self._global}const unsigned int* constants",
            f"{self._global}const {self._type(self.stored_as(given))}* source",
            f"{self._global}{self._type(self.stored_as(result.dtype))}* result",
            *[f"{self._global}unsigned int* refused"] * self.may_refuse,
        ]
        body = [
            f"const unsigned int i = {index};",
            "if (i >= count) return;",
            f"const {self._type(given)} x = source[i];",
            *self.statements,
            f"result[i] = {result};",
        ]
        return f"{keyword} void apply({', '.join(parameters)}) {{\n    " + "\n    ".join(body) + "\n}\n"


class Cuda(_C):
    """CUDA C++."""

    language, _long, _global = "cuda", "long long", ""

    def spell_binary(self, symbol: str, left: Term, right: Term) -> str:
        if symbol == "*" and left.dtype.kind == "f":  # These are never fused with an addition.
            return f"{'__fmul_rn' if left.dtype.itemsize == 4 else '__dmul_rn'}({left}, {right})"
        return super().spell_binary(symbol, left, right)

    def spell_call(self, function: str, *operands: Term) -> str:
        suffix = "f" if operands[0].dtype.itemsize == 4 and not function.startswith("is") else ""
        return f"{function}{suffix}({', '.join(map(str, operands))})"

    def spell_view(self, name: str, source: DType, target: DType) -> str:
        return _CUDA_VIEWS.get((source.str[1:], target.str[1:]), f"({self._type(target)}){{}}").format(name)

    def kernel(self, given: DType, result: Term) -> str:
        return self._function("__global__", "blockIdx.x * blockDim.x + threadIdx.x", given, result)


class OpenCl(_C):
    """OpenCL C 1.2."""

    language, _long, _global = "opencl", "long", "__global "

    def spell_binary(self, symbol: str, left: Term, right: Term) -> str:
        if symbol == "/" and left.dtype == np.float32:
            return f"(float)(WIDEST({left}) / WIDEST({right}))"
        return super().spell_binary(symbol, left, right)

    def spell_call(self, function: str, *operands: Term) -> str:
        if function == "sqrt" and operands[0].dtype == np.float32:
            return f"(float)sqrt(WIDEST({operands[0]}))"
        return f"{function}({', '.join(map(str, operands))})"

    def spell_view(self, name: str, source: DType, target: DType) -> str:
        return f"as_{self._type(target).replace('unsigned ', 'u')}({name})"

    def kernel(self, given: DType, result: Term) -> str:
        check = f"#ifndef cl_khr_fp64\n#error {NO_DOUBLES}\n#endif\n" if np.dtype("f8") in self.types_used else ""
        return check + _OPENCL_PRELUDE + self._function("__kernel", "get_global_id(0)", given, result)
