"""Builds a program with nvcc: an executable for a GPU, or a shared object over our own runtime."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpc_magic import cache, settings
from hpc_magic.compilers import assembler
from hpc_magic.errors import CompileError, DeviceUnavailable
from hpc_magic.programs import files, libraries
from hpc_magic.programs.architecture import simulated as simulated_architecture
from hpc_magic.programs.arguments import ABSORBED_LIBRARIES, Arguments
from hpc_magic.programs.build_log import build_error, needs_separate_compilation, read_warnings
from hpc_magic.programs.files import NATIVE, PROGRAM_FILE, RUNTIME_FILE, Binary
from hpc_magic.programs.process import capture
from hpc_magic.programs.toolchain import Toolchain, find_toolchain
from hpc_magic.ptx import declarations, dwarf, parser
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import Source

_REGISTRATION = re.compile(r"undefined reference to .(__cudaRegisterLinkedBinary\w+)")


def build(sources: Sequence[Source], arguments: Arguments, architecture: str | None, is_whole: bool = True) -> Binary:
    """Build for a GPU's architecture, such as `90`, or with None for the simulator. A part need not link."""
    toolchain = find_toolchain(arguments.host_compiler)
    flags = [each.value for each in (settings.NVCC_PREPEND_FLAGS, settings.NVCC_APPEND_FLAGS, settings.HOST_INCLUDES)]
    wheels = [(folder, folder.stat().st_mtime_ns) for folder in toolchain.wheel_folders("include")]
    basis = (toolchain, files.own_code(), flags, architecture is None)

    def compile_and_link() -> Binary:
        support = cache.cached(("program support", basis), lambda: _build_support(toolchain, architecture is None))
        return _build_program(sources, arguments, architecture, toolchain, support, is_whole)

    if arguments.reads_unknown_files:
        return compile_and_link()
    return cache.cached(("program", basis, wheels, tuple(sources), arguments, architecture, is_whole), compile_and_link)


def checking_arguments(arguments: Arguments) -> list[str]:
    """Have g++ call host_accesses.h for the host's loads and stores. No other compiler does so without a library."""
    is_gnu = "Free Software Foundation" in find_toolchain(arguments.host_compiler).banners[1]
    return ["-Xcompiler", "-fsanitize=kernel-address,-fno-builtin-memcpy,-fno-builtin-memset"] * is_gnu


def describe(sources: Sequence[Source], arguments: Arguments) -> Declarations:
    """What the sources call their kernels' parameters and variables. Nothing, if a debug build fails."""
    toolchain = find_toolchain(arguments.host_compiler)

    def read_debug_build() -> Declarations:
        found = Declarations()
        for text, _ in _ptx_of_each(sources, arguments, toolchain, ["-G", "-rdc=true"]):
            if text is not None:
                document = parser.parse(text)
                found |= declarations.read(dwarf.read(document), document.kernels)
        return found

    return cache.cached(("program declarations", toolchain, tuple(sources), arguments), read_debug_build)


def ptx(source: Source, arguments: Arguments, is_debug: bool) -> str:
    """One source's device code."""
    mode = "-G" if is_debug else "-lineinfo"
    ((text, log),) = _ptx_of_each([source], arguments, find_toolchain(arguments.host_compiler), [mode])
    if text is None:
        raise build_error(log, [source], source, simulated=True)
    return text


def _ptx_of_each(
    sources: Sequence[Source], arguments: Arguments, toolchain: Toolchain, modes: Sequence[str]
) -> Iterator[tuple[str | None, str]]:
    """With its log. A file that does not compile has None."""
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as name:
        folder, output = Path(name), Path(name, "device.ptx")
        units, include_words = files.write_units(sources, folder, as_one=arguments.relocatable)
        words = [*arguments.passed, *include_words, *_header_arguments(toolchain, folder, simulated=True)]
        words += [*modes, "-ptx", f"-arch=sm_{simulated_architecture(sources)}", "-o", output]
        for unit in filter(files.has_device_code, units):
            status, log = _run_nvcc(toolchain, [unit, *words], folder)
            yield None if status else output.read_text(errors="replace"), log


def _run_nvcc(toolchain: Toolchain, words: Sequence[str | Path], folder: Path) -> tuple[int, str]:
    # With TMPDIR an interrupted nvcc leaves nothing behind; with LC_ALL its log is in the English that we parse.
    return capture([*toolchain.command(), *map(str, words)], {**os.environ, "TMPDIR": str(folder), "LC_ALL": "C"})


def _build_support(toolchain: Toolchain, simulated: bool) -> bytes:
    """Our own code in the program: the whole runtime for the simulator, or an object that watches NVIDIA's."""
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as name:
        folder = Path(name)
        words: list[str | Path] = ["-O1", "-Xcompiler", "-fPIC", "-o", folder / "support"]
        if simulated:
            from hpc_magic.cudaapi.calls import forwarding_source  # It imports the whole simulator.

            (folder / "forwarded_calls.h").write_text(forwarding_source())
            words += ["-shared", "-cudart", "none", "-cudadevrt", "none", "-nodlink", "-I", folder]
            words += ["-Xlinker", f"-soname={RUNTIME_FILE}", NATIVE / "simulated_runtime.cpp", "-ldl"]
        else:
            words += ["-c", NATIVE / "gpu_watch.cpp"]
        status, log = _run_nvcc(toolchain, words, folder)
        if status != 0:
            raise DeviceUnavailable(
                f"{toolchain.nvcc} with {toolchain.host_compiler} cannot build a program:\n{log.strip()[-2000:]}\n"
                'Choose another host compiler with -c "-ccbin g++-13", or another nvcc with HPC_MAGIC_NVCC.'
            )
        return (folder / "support").read_bytes()


def _build_program(
    sources: Sequence[Source],
    arguments: Arguments,
    architecture: str | None,
    toolchain: Toolchain,
    support: bytes,
    is_whole: bool,
) -> Binary:
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as name:
        folder = Path(name)
        # The simulator loads one PTX module at a time, so files that call each other's device code become one.
        units, include_words = files.write_units(sources, folder, as_one=architecture is None and arguments.relocatable)
        words: list[str | Path] = ["-o", folder / PROGRAM_FILE, "-Xcompiler", "-g1", *units, *arguments.passed]
        words += [*include_words, *_header_arguments(toolchain, folder, simulated=architecture is None)]
        words += [f"-Xcompiler={each}" for each in files.plain_file_names(sources)]
        if architecture is None:
            (folder / RUNTIME_FILE).write_bytes(support)
            words += _simulator_arguments(sources, arguments, folder)
            words += ["-Xlinker", "--no-undefined,--require-defined=main"] if is_whole else ["-rdc=true"]
        else:
            (folder / "watch.o").write_bytes(support)
            words += [folder / "watch.o", *_gpu_arguments(sources, arguments, architecture, toolchain)]
        status, log = _run_nvcc(toolchain, words, folder)
        if status != 0 and needs_separate_compilation(log):
            status, log = _run_relocatable(toolchain, words, folder, is_for_gpu=architecture is not None)
        cited = files.as_cited(sources)
        if status != 0:
            raise build_error(log, sources, cited, simulated=architecture is None)
        if not (folder / PROGRAM_FILE).is_file() or (folder / PROGRAM_FILE).read_bytes()[:4] != b"\x7fELF":
            raise CompileError(f"nvcc made no program with the arguments {' '.join(arguments.passed)}.\n{log}".strip())
        return Binary(
            (folder / PROGRAM_FILE).read_bytes(),
            support if architecture is None else None,
            log if arguments.wants_usage or arguments.has("-v") else read_warnings(log, cited),
            {entry: each.registers for entry, each in assembler.usage(log).items()}.copy,
        )


def _run_relocatable(toolchain: Toolchain, given: list[str | Path], folder: Path, is_for_gpu: bool) -> tuple[int, str]:
    """Build again, for kernels that launch kernels."""
    words = [*(word for word in given if not (is_for_gpu and word == "-nodlink")), "-rdc=true"]
    status, log = _run_nvcc(toolchain, words, folder)
    if is_for_gpu or not (names := set(_REGISTRATION.findall(log))):
        return status, log
    # The simulator takes each file's PTX unlinked, so we supply what the device linker would have, by nvcc's names.
    lines = [f'#include "{NATIVE / "relocatable.h"}"', *(f"REGISTER({name})" for name in names), ""]
    (folder / "registration.cpp").write_text("\n".join(lines))
    return _run_nvcc(toolchain, [*words, folder / "registration.cpp"], folder)


def _header_arguments(toolchain: Toolchain, folder: Path, simulated: bool) -> list[str | Path]:
    words: list[str | Path] = ["-include", NATIVE / "removed_calls.h"]
    for last_resort in [*toolchain.wheel_folders("include"), *files.last_resorts(folder, simulated)]:
        words += ["-Xcompiler", f'"-idirafter{last_resort}"'.replace(" ", "\\ ")]
    return words


def _wrapping(file: str) -> list[str]:
    """Linker arguments that send the program's calls to the wrappers which `file` defines."""
    return ["-Xlinker", ",".join(f"--wrap={name}" for name in files.wrapped_by(file))]


def _simulator_arguments(sources: Sequence[Source], arguments: Arguments, folder: Path) -> list[str | Path]:
    words: list[str | Path] = [f"-arch=sm_{simulated_architecture(sources)}", "--no-compress", "--resource-usage"]
    words += [] if arguments.has("-G") else ["-lineinfo"]
    words += ["-shared", "-Xcompiler", "-fPIC", "-cudart", "none", "-cudadevrt", "none", "-nodlink"]
    # With -Bsymbolic a global that the program calls `time` or `y0` is its own, as in an executable.
    words += ["-Xlinker", "-Bsymbolic", *_wrapping("host_heap.h"), *_wrapping("host_accesses.h")]
    nvidias = {*ABSORBED_LIBRARIES, *(library.link for library in libraries.LIBRARIES)}
    others = [f"-l{name}" for name in arguments.libraries if name not in nvidias]
    return [*words, "-L", folder, f"-l:{RUNTIME_FILE}", *others, "-lpthread", "-ldl", "-lrt"]


def _gpu_arguments(
    sources: Sequence[Source], arguments: Arguments, architecture: str, toolchain: Toolchain
) -> list[str]:
    # Notebooks name the GPU that they were written on. Only this GPU's own variants, such as 90a, are kept.
    variants = [name for name in arguments.architectures if name.rstrip("af") == architecture]
    target = max(variants, default=architecture, key=len)
    words = ["-gencode", toolchain.code_for(target), *arguments.gpu_only, *_wrapping("gpu_watch.cpp")]
    words += ["-rdc=true"] if arguments.relocatable else ["-nodlink"]
    for folder in toolchain.library_folders():
        words += ["-L", str(folder), "-Xlinker", f"-rpath={folder}"]
    called = [use.library.link for use in libraries.uses(sources) if use.library.link]
    for name in dict.fromkeys(arguments.libraries + called):
        if name not in ABSORBED_LIBRARIES:
            words += libraries.link_arguments(name, toolchain)
    return words
