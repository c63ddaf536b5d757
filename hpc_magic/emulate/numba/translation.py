"""A Python function, for one list of argument types, as a `Module` of ours."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numba.cuda import compiler, types
from numba.cuda.cudadrv import nvvm

from hpc_magic.compilers.compiled import Compiled
from hpc_magic.compilers.ready import Overriding, Ready
from hpc_magic.core.device import Device
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.module import Module
from hpc_magic.emulate.numba import exceptions, hooks, lines, linking, marks, passing
from hpc_magic.errors import ArgumentError
from hpc_magic.ptx import parser, references
from hpc_magic.ptx.declarations import Argument, Declared
from hpc_magic.signature import CType, Parameter, Signature, Symbol
from hpc_magic.simulator.target import ARCHITECTURE, COMPUTE_CAPABILITY
from hpc_magic.source import Source


@dataclass(frozen=True)
class Translation:
    """`options` are those of `@cuda.jit`."""

    function: Callable[..., Any]
    argument_types: tuple[Any, ...]
    options: Mapping[str, Any]

    def kernel(self, made: Any, device: Device | None = None) -> Kernel:
        """`made` comes from `lower`, or is a kernel that Numba has compiled under our hooks."""
        text = lines.text_of(self.function)
        code = text.code if text else f"# Python has no source for {self.function.__name__}."
        headers = tuple(each.header for each in lines.texts_in(made.library.modules[1:]))
        unoptimised = functools.cache(lambda: self._compile(self.lower(stepped=True), stepped=True))
        ready = Ready(self._compile(made, stepped=False), unoptimised)
        limit = self.options.get("max_registers")
        options = (f"--maxrregcount={limit}",) if limit else ()
        source = Source("cuda", code, code, headers=headers, options=options, ready=ready)
        return Module(source, device)[self.function.__name__]

    @property
    def _entry(self) -> str:
        """Numba's own name changes from build to build."""
        return "numba_" + "".join(each for each in self.function.__name__ if each.isascii() and each.isidentifier())

    def lower(self, stepped: bool = False) -> Any:
        """`compile_ptx` would not give us the LLVM modules, whose lines and arrays we need."""
        stepped = stepped and not lines.does_nothing(self.function)
        debug, fastmath = bool(self.options.get("debug")), bool(self.options.get("fastmath"))
        with hooks.compiling(self.function if stepped else None):
            made = compiler.compile_cuda(
                self.function,
                types.void,
                self.argument_types,
                debug=debug,
                fastmath=fastmath,
                nvvm_options={"fastmath": fastmath, "opt": 0 if stepped else 3},
                cc=COMPUTE_CAPABILITY,
            )
        entry = made.library.get_function(made.fndesc.llvm_func_name)
        compiler.kernel_fixup(entry, debug)
        if stepped and (text := lines.text_of(self.function)) and self.function.__name__ != "<lambda>":
            marks.mark_returns(entry, text)
        nvvm.set_launch_bounds(entry, self.options.get("launch_bounds"))
        return made

    def _compile(self, made: Any, stepped: bool) -> Compiled:
        modules = list(dict.fromkeys(made.library.modules))
        # NVVM takes full debug information for one module only.
        texts = [lines.renumbered(each, each is modules[0], stepped and each is modules[0]) for each in modules]
        for old, new in {made.fndesc.llvm_func_name: self._entry, **linking.RENAMED}.items():
            texts = [text.replace(old, new) for text in texts]
        # With its -g, NVVM would refuse several modules. It writes the debug information without it too.
        options = {"opt": 0 if stepped else 3, "fastmath": self.options.get("fastmath")}
        raw = nvvm.compile_ir(texts, arch=f"compute_{ARCHITECTURE}", **options)
        files = [*(self.options.get("link") or ()), *made.library._linking_files]
        ptx = linking.linked(raw.decode().strip("\0"), self._entry, files)
        document = parser.parse(ptx)
        routine, parameters = document.kernels[self._entry], self._parameters()
        shared = references.static_shared(document, routine)
        signature = Signature(self.function.__name__, self._entry, parameters, routine.max_threads, None, shared)
        declarations = Overriding(_arrays(modules), {self._entry: [_argument(each) for each in parameters]})
        symbols = tuple(
            Symbol(name, f"{self._entry}__{name}__", CType.scalar("int32", "i4"), (), const=False)
            for name in exceptions.VARIABLES
            if f"{self._entry}__{name}__" in document.variables
        )
        return Compiled(ptx, (signature,), symbols=symbols, declarations=declarations)

    def _parameters(self) -> tuple[Parameter, ...]:
        names = list(inspect.signature(self.function).parameters)
        if len(names) != len(self.argument_types):
            raise ArgumentError(f"{self.function.__name__} takes {len(names)} arguments. Give each one.")
        pairs = zip(names, self.argument_types, strict=True)
        return tuple(each for name, kind in pairs for each in passing.parameters(name, kind))


def _argument(parameter: Parameter) -> Argument:
    target = Declared(parameter.name, parameter.element.size, None, parameter.element)
    return Argument(parameter.name, {0: target} if parameter.passing == "pointer" else {})


def _arrays(modules: list[Any]) -> dict[str, Declared]:
    """By their names in the PTX. The first module to use a name keeps it, and NVVM renames the others' variables."""
    found: dict[str, Declared] = {}
    for variable in (each for module in modules for each in module.globals.values()):
        if declared := getattr(variable, "hpc_declared", None):
            found.setdefault(variable.name.replace(".", "_$_"), declared)
    return found
