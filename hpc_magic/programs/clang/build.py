"""Each file goes through clang twice, side by side: for the device to PTX, and for the host to assembly."""

from __future__ import annotations

import functools
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hpc_magic import cache
from hpc_magic.compilers import assembler, diagnostics, nvrtc, sass
from hpc_magic.compilers.clang import executable, rewriting, stages
from hpc_magic.compilers.side_by_side import side_by_side
from hpc_magic.errors import CompileError, DeviceUnavailable
from hpc_magic.programs import architecture, files
from hpc_magic.programs.architecture import USUAL
from hpc_magic.programs.arguments import Arguments
from hpc_magic.programs.build_log import clang_error, link_error
from hpc_magic.programs.clang import device_code, host_code, options, zig
from hpc_magic.programs.files import NATIVE, Binary
from hpc_magic.ptx import declarations, dwarf, names, parser
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import Source
from hpc_magic.text import without_comments

_COMMON = (
    *("-nostdsysteminc", "-nobuiltininc", "-fgnuc-version=4.2.1", "-target-sdk-version=12.0", "-fno-validate-pch"),
    *("-fdebug-compilation-dir=.", "-ferror-limit", "50", "-fshow-overloads=best", "-D_GNU_SOURCE"),
    *stages.AS_WRITTEN,
    # What C++17 removed, and g++ still has.
    *(f"-D_LIBCPP_ENABLE_CXX17_REMOVED_{name}" for name in ("RANDOM_SHUFFLE", "BINDERS", "UNARY_BINARY_FUNCTION")),
    # What nvcc lets pass, and what it warns of.
    *("-Wno-c++11-narrowing", "-Wno-register", "-Wno-duplicate-decl-specifier", "-Wno-writable-strings"),
    *("-Wno-ignored-attributes", "-Wno-vla-cxx-extension", "-Wno-unused-value", "-Wno-pass-failed"),
    "-Wno-implicit-const-int-float-conversion",
    *("-Wno-deprecated-declarations", "-Wno-reserved-user-defined-literal", "-Wunused-variable", "-Wuninitialized"),
)
_EXCEPTIONS = ("-fcxx-exceptions", "-fexceptions")
_OLD_C = ("-Wno-error=implicit-function-declaration", "-Wno-error=implicit-int", "-Wno-error=int-conversion")
"""gcc only warns of these."""
_LEADING_INCLUDE = re.compile(r"\s*#\s*include\s*<([\w./+]+)>")
_CXX_LIBRARY = re.compile(r"\b_{1,2}ZN?K?St3__1|__gxx_personality|__cxa_(?!atexit)|cxxabiv1")
_LACKS_CXX_LIBRARY = re.compile(r"undefined symbol: (?:std::|operator |_*Z[dn]|_*ZN?K?St)")
_FOR_THE_LIBRARY = re.compile(r"NDEBUG\b|_[A-Z_]")
_LINES_AND_FRAMES = (
    *("-debug-info-kind=line-tables-only", "-dwarf-version=4"),
    *("-mframe-pointer=all", "-fno-optimize-sibling-calls"),
)
_REPORT_ACCESSES = ("-fsanitize-coverage-type=1", "-fsanitize-coverage-trace-loads", "-fsanitize-coverage-trace-stores")
"""See native/host_accesses.h."""


class Compiled(NamedTuple):
    """One file."""

    ptx: str
    assembly: str
    log: str


class Build:
    """`purpose` is as for `programs.build.build`."""

    def __init__(self, sources: Sequence[Source], arguments: Arguments, purpose: str = "run") -> None:
        self._sources, self._arguments, self._purpose = sources, arguments, purpose
        self._cited = files.as_cited(sources)
        self.options = options.read(arguments)
        self._target, self._architecture = zig.target(), architecture.simulated(sources)
        self._basis = executable.identity(), self._target, files.own_code()

    def binary(self) -> Binary:
        """The program as a shared library, with our runtime in it."""
        if self._arguments.reads_unknown_files:
            return self._binary()
        return cache.cached(
            ("clang program", self._basis, tuple(self._sources), self._arguments, self._purpose), self._binary
        )

    def ptx(self) -> list[str]:
        """Of each file."""
        with self._units() as (folder, units):
            return [self._ptx(unit, folder) for unit in filter(files.has_device_code, units)]

    def described_ptx(self) -> list[str]:
        """Of each file, with the debug information that has its types."""
        return [ptx for _, ptx in self._described()]

    def _described(self) -> Iterator[tuple[str, str]]:
        with self._units() as (folder, units):
            for unit in filter(files.has_device_code, units):
                ir, _ = self._front_end(unit, is_device=True)
                yield ir, self._stages(folder).to_described_ptx(device_code.without_annotations(ir))

    def declarations(self) -> Declarations:
        """What the sources call their kernels' parameters and variables."""

        def read() -> Declarations:
            found = Declarations()
            for ir, ptx in self._described():
                document = parser.parse(ptx)
                found |= stages.dynamic_shared(ir) | declarations.read(dwarf.read(document), document.kernels)
            return found

        return cache.cached(("clang program declarations", self._basis, tuple(self._sources), self._arguments), read)

    @contextmanager
    def _units(self) -> Iterator[tuple[Path, list[Path]]]:
        with tempfile.TemporaryDirectory(prefix="hpc_magic_") as name:
            self._folder = folder = Path(name)
            # The simulator loads one PTX module at a time, so files that call each other's device code become one.
            units, self._include_words = files.write_units(self._sources, folder, self._arguments.relocatable)
            for path in filter(Path.is_file, folder.rglob("*")):
                device_code.rewrite_launches(path)
            self._last_resorts = files.last_resorts(folder, simulated=True)
            (folder / "marker").write_text(host_code.PTX_MARKER)
            yield folder, units

    def _binary(self) -> Binary:
        with self._units() as (folder, units):
            compiled = [self._compile(unit, folder) for unit in units]
            library = b"" if self._purpose == "compile" else self._link(compiled)
        log = "".join(each.log for each in compiled)
        warnings = "".join(f"{self._cited.quote(each)}\n" for each in diagnostics.parse(log, self._cited))
        warnings += (
            "warning: OpenMP runs on one thread here. With nvcc and g++ it has all.\n" * self.options.wants_openmp
        )
        warnings += "".join(self._host_uses_of_device_variables(each) for each in compiled if each.ptx)
        ptx = [each.ptx for each in compiled if ".entry" in each.ptx]
        for entry, used in _usage(ptx, self._architecture).items() if self._arguments.wants_usage else ():
            spills = f"{used.spilled_bytes} bytes spill stores"
            kernel = f"{names.spelled(entry)} for sm_{self._architecture}"
            warnings += f"ptxas info    : {kernel}: Used {used.registers} registers, {spills}\n"
        return Binary(library, None, warnings, functools.partial(registers, ptx, self._architecture))

    def _host_uses_of_device_variables(self, compiled: Compiled) -> str:
        """The host has a copy of each, which is only there to name it."""
        declared = parser.parse(compiled.ptx).variables.values()
        variables = {each.name for each in declared if each.spaces in (["global"], ["const"]) and not each.is_managed}
        if not variables:
            return ""
        problem = "is a variable of the device, and host code reaches only an unused copy of it"
        cure = "Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol, or declare it __managed__."
        return "".join(
            f"warning: {place.cite(f'{names.spelled(symbol)} {problem}. {cure}', self._cited)}\n"
            for symbol, place in host_code.accesses(compiled.assembly, self._cited).items()
            if symbol in variables
        )

    def _compile(self, unit: Path, folder: Path) -> Compiled:
        if not files.has_device_code(unit):
            return Compiled("", *self._front_end(unit, is_device=False))
        host, ptx = side_by_side(lambda: self._front_end(unit, is_device=False), lambda: self._ptx(unit, folder))
        return Compiled(ptx, *host)

    def _stages(self, folder: Path) -> stages.Build:
        return stages.Build(self._cited, (), folder)

    def _ptx(self, unit: Path, folder: Path) -> str:
        ir, _ = self._front_end(unit, is_device=True)
        plain, build = rewriting.for_cuda(device_code.without_annotations(ir)), self._stages(folder)
        keeps_variables = self._purpose == "debug"
        ptx = build.to_debug_ptx(plain, keeps_variables) if self._is_unoptimised else build.to_optimised_ptx(plain)
        return device_code.annotated(ptx, ir).replace(f".target sm_{USUAL}", f".target sm_{self._architecture}", 1)

    @property
    def _is_unoptimised(self) -> bool:
        return self._purpose in ("check", "debug") or self.options.is_debug

    def _language_flags(self, suffix: str) -> list[str]:
        if suffix == files.SUFFIXES["c"]:
            return ["-x", "c", "-std=gnu17", *_OLD_C]
        if suffix == files.SUFFIXES["c++"]:
            return ["-x", "c++", self.options.standard, *_EXCEPTIONS]
        return ["-x", "cuda", self.options.standard, *_EXCEPTIONS, "-fcuda-allow-variadic-functions"]

    def _flags(self, is_device: bool, suffix: str = files.SUFFIXES["cuda"]) -> list[str]:
        """Those that our own header is read with. A user's `-D T=32` must not reach it."""
        headers, code = zig.system_flags(self._target)
        folders = [word for each in (NATIVE / "include", stages.INCLUDE / "cuda") for word in ("-isystem", str(each))]
        flags = [*self._language_flags(suffix), *_COMMON, *folders, *headers, "-isystem", str(stages.INCLUDE)]
        flags += ["-D__HPC_MARKS"] * self._is_unoptimised
        defines = [*self.options.defines, *(f"{name}={value}" for name, value in self._cited.defines)]
        flags += [f"-D{each}" for each in defines if _FOR_THE_LIBRARY.match(each)]
        if is_device:
            own = ["-fcuda-is-device", "-aux-triple", code[code.index("-triple") + 1], "-fno-threadsafe-statics"]
            own += [f"-ffp-contract={'fast-honor-pragmas' if self.options.contracts else 'off'}"]
            own += ["-fdenormal-fp-math-f32=preserve-sign"] * self.options.flushes_denormals
            own += [word for word in code if word in ("-mms-bitfields", "-fblocks")]
            own += ["-U__CUDA_ARCH__", f"-D__CUDA_ARCH__={self._architecture}0"]
            return [*stages.TARGET, *own, *stages.UNOPTIMISED_IR, *flags, "-w"]
        # With hidden symbols, a global that the program calls `time` or `y0` is its own, as in an executable.
        own = ["-fvisibility=hidden", "-fmath-errno", self.options.optimisation]
        own += ["-aux-triple", stages.TRIPLE] * (suffix == files.SUFFIXES["cuda"])
        return ["-cc1", *code, *own, *_LINES_AND_FRAMES, *flags]

    def _front_end(self, unit: Path, is_device: bool) -> tuple[str, str]:
        """The device's IR or the host's assembly, and the log."""
        flags = self._flags(is_device, unit.suffix)
        action = ["-emit-llvm"] if is_device else ["-S", *files.plain_file_names(self._sources)]
        action += _REPORT_ACCESSES if self._purpose == "check" and not is_device else ()
        if files.has_device_code(unit):
            action += [] if is_device else ["-fcuda-include-gpubinary", str(self._folder / "marker")]
            header, prelude = unit.with_suffix(".device.pch" if is_device else ".host.pch"), self._prelude(unit)
            precompile = functools.partial(_run, [*flags, "-emit-pch", "-o", "-", "-"], prelude)
            header.write_bytes(cache.cached(("prelude", self._basis, flags, prelude), precompile))
            action += ["-include-pch", str(header)]
        folders = [*self._include_words, *(f"-idirafter{each}" for each in self._last_resorts)]
        users = [*(f"-D{each}" for each in self.options.defines), *self.options.common, *folders]
        result = executable.run([*flags, *action, *users, "-o", "-", unit], cwd=unit.parent)
        if result.returncode:
            raise clang_error(stages.text_of(result.stderr), self._sources, self._cited)
        return stages.text_of(result.stdout), stages.text_of(result.stderr)

    def _prelude(self, unit: Path) -> str:
        """Our header, and the C++ library's that the file starts with. Reading those is most of a compile's time."""
        headers = Path(zig.system_flags(self._target)[0][1])
        lines = ["#include <hpc_program.h>"]
        for line in without_comments(unit.read_text(encoding="utf-8")).splitlines():
            if (included := _LEADING_INCLUDE.match(line)) and (headers / included[1]).is_file():
                lines.append(included[0])
            elif line.strip() and not included and not line.startswith("#line"):
                break
        return "\n".join(lines)

    def _runtime(self) -> bytes:
        from hpc_magic.cudaapi.calls import forwarding_source  # It imports the whole simulator.

        (self._folder / "forwarded_calls.h").write_text(forwarding_source())
        flags = [*Build((self._cited,), Arguments(["-O1"]))._flags(is_device=False), "-I", str(self._folder)]
        return _run(
            [*flags, "-emit-obj", "-include", "hpc_program.h", "-o", "-", str(NATIVE / "simulated_runtime.cpp")]
        )

    def _assemble(self, compiled: Compiled, index: int, count: int, folder: Path) -> str:
        (folder / f"{index}.ptx").write_text(compiled.ptx, encoding="utf-8")
        wrapped = [*files.wrapped_by("host_heap.h"), *files.wrapped_by("host_accesses.h")]
        text = host_code.finished(compiled.assembly, f"{index}.ptx", self._cited, wrapped, index, count, self._target)
        code = zig.system_flags(self._target)[1]
        target = [word for name in ("-triple", "-target-cpu") for word in (name, code[code.index(name) + 1])]
        _run(["-cc1as", *target, "-filetype", "obj", "-o", f"{index}.o", "-"], text, folder)
        return f"{index}.o"

    def _link(self, compiled: list[Compiled]) -> bytes:
        for name in (name for each in compiled if each.ptx for name in device_code.undefined(each.ptx)):
            cure = "If another file does, add -rdc=true, or compile each with -dc."
            raise CompileError(f"Device code calls {names.spelled(name)}, which its own file does not define. {cure}")
        objects = [self._assemble(each, index, len(compiled), self._folder) for index, each in enumerate(compiled)]
        (self._folder / "runtime.o").write_bytes(cache.cached(("clang runtime", self._basis), self._runtime))
        objects, assemblies = [*objects, "runtime.o"], [each.assembly for each in compiled]
        output, needs_cxx_library = self._folder / "program.library", any(map(_CXX_LIBRARY.search, assemblies))
        status, log = zig.link(objects, output, self._target, needs_cxx_library)
        if status and not needs_cxx_library and _LACKS_CXX_LIBRARY.search(log):
            status, log = zig.link(objects, output, self._target, with_cxx_library=True)
        if status:
            uses = {name: place for each in assemblies for name, place in host_code.calls(each, self._cited).items()}
            raise link_error(log, self._cited, uses)
        return output.read_bytes()


def registers(ptx: Sequence[str], arch: int) -> dict[str, int]:
    """What NVIDIA's assembler gives each kernel, by entry. Without the assembler nothing is known."""
    return {entry: each.registers for entry, each in _usage(ptx, arch).items()}


def _usage(ptx: Sequence[str], arch: int) -> dict[str, assembler.Usage]:
    """Code that calls the runtime has no counts until it is linked with NVIDIA's."""
    whole = (each for each in ptx if names.DEVICE_RUNTIME not in each)
    documents = map(parser.parse, whole) if nvrtc.available() else ()
    return {entry: sass.assemble(each, entry, arch).usage for each in documents for entry in each.kernels}


def _run(arguments: Sequence[str], stdin: str = "", cwd: Path | None = None) -> bytes:
    """A step on our own code, which only a broken install can fail."""
    result = executable.run([*arguments, *["-fno-caret-diagnostics"] * (arguments[0] == "-cc1")], stdin, cwd)
    if result.returncode:
        log = stages.text_of(result.stderr)[:3000]
        raise DeviceUnavailable(f"clang cannot build programs here. Try {executable.CURE} --force-reinstall\n{log}")
    return result.stdout
