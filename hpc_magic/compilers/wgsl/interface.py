"""Each compute entry point as a signature, whose parameters are the bindings that it uses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from hpc_magic.compilers.wgsl.declarations import Declaration, parse, used_by
from hpc_magic.compilers.wgsl.layout import Evaluate, Layout, Scope
from hpc_magic.compilers.wgsl.tokens import spell
from hpc_magic.errors import Unsupported
from hpc_magic.signature import Parameter, Signature
from hpc_magic.source import Source

_WORKGROUP_GRANULE = 16


@dataclass(frozen=True)
class Binding:
    """Where a parameter is bound, and how its type is laid out."""

    group: int
    index: int
    parameter: Parameter
    layout: Layout


@dataclass(frozen=True)
class EntryPoint:
    """A kernel, with one binding for each of its parameters."""

    signature: Signature
    bindings: tuple[Binding, ...]
    line: int
    function: Declaration
    struct_members: Mapping[str, tuple[Declaration, ...]]
    """The members of each of the function's own parameters, of which only structs have any."""
    shared: tuple[tuple[str, Layout], ...]
    """The workgroup variables that it uses."""
    has_loop: bool


def entry_points(source: Source, code: str, evaluate: Evaluate) -> list[EntryPoint]:
    """The kernels of `code`, which is `source` with its macros applied and has been accepted by naga."""
    module = _Module(source, code, evaluate)
    return [module.entry_point(each) for each in module.declarations.values() if "compute" in each.attributes]


class _Module:
    def __init__(self, source: Source, code: str, evaluate: Evaluate) -> None:
        self.declarations = parse(code)
        self._scope = Scope(self.declarations, evaluate)
        self._code = code
        self._first_line = source.first_line

    def entry_point(self, function: Declaration) -> EntryPoint:
        used = used_by(function, self.declarations)
        variables = [each for each in used if each.keyword == "var"]
        shared = tuple((each.name.text, self._layout(each)) for each in variables if each.qualifiers == ("workgroup",))
        bindings = [self._binding(each) for each in variables if each.qualifiers not in (("workgroup",), ("private",))]
        bindings.sort(key=lambda binding: (binding.group, binding.index))
        x, y, z = [*map(self._scope.integer, function.attributes["workgroup_size"]), 1, 1][:3]
        signature = Signature(
            name=function.name.text,
            entry=function.name.text,
            parameters=tuple(binding.parameter for binding in bindings),
            required_block=(x, y, z),
            static_shared=sum(layout.size + -layout.size % _WORKGROUP_GRANULE for _, layout in shared),
        )
        members = {each.name.text: self._members_of(each.type[0].text) for each in function.members}
        has_loop = any(token.text in ("for", "while", "loop") for each in (function, *used) for token in each.value)
        return EntryPoint(signature, tuple(bindings), self._line(function), function, members, shared, has_loop)

    def _members_of(self, type_name: str) -> tuple[Declaration, ...]:
        declaration = self.declarations.get(type_name)
        if declaration is not None and declaration.keyword == "alias":
            return self._members_of(declaration.value[0].text)
        return () if declaration is None else declaration.members

    def _binding(self, variable: Declaration) -> Binding:
        if variable.qualifiers[:1] not in (("uniform",), ("storage",)):
            raise self._no_buffer(variable)
        name, written, layout = variable.name.text, spell(variable.type), self._layout(variable)
        if variable.qualifiers[0] == "uniform":
            parameter = Parameter(name, written, layout.as_value(), "value", const=True)
        else:
            const = variable.qualifiers[1:] in ((), ("read",))
            spelled = f"const {written}" if const else written
            # Bindings are padded to whole words, so bytes that are packed into an array of them need not fill one.
            min_bytes = 1 if layout.name == "array<u32>" else layout.size
            parameter = Parameter(name, spelled, layout.as_pointee(), "pointer", const, min_bytes)
        group, index = (self._scope.integer(variable.attributes[each][0]) for each in ("group", "binding"))
        return Binding(group, index, parameter, layout)

    def _layout(self, variable: Declaration) -> Layout:
        try:
            return self._scope.layout(variable.type)
        except LookupError:
            raise self._no_buffer(variable) from None

    def _no_buffer(self, variable: Declaration) -> Unsupported:
        line = self._line(variable)
        return Unsupported(
            f"line {line}: `{variable.name.text}: {spell(variable.type)}` cannot be given an argument. "
            "A kernel's bindings are var<storage> for arrays and var<uniform> for values.",
            line,
        )

    def _line(self, declaration: Declaration) -> int:
        return self._first_line + self._code.count("\n", 0, declaration.name.start)
