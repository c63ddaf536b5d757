"""Our `nvcc`: objects and executables for the simulator."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from hpc_magic.emulate.shell import command_line, libraries, listings, products, running, scripts
from hpc_magic.emulate.shell.command_line import CommandLine
from hpc_magic.emulate.shell.products import Product
from hpc_magic.emulate.shell.units import source_of
from hpc_magic.errors import ArgumentError, CompileError, Error
from hpc_magic.programs.arguments import sort_arguments
from hpc_magic.programs.build import Built, build
from hpc_magic.source import Source, language_of

_VERSION = """nvcc: hpc_magic's stand-in. Its programs run on a simulated sm_80 GPU.
Cuda compilation tools, release 12.8, V12.8.0"""
_HELP = """It takes nvcc's usual arguments: -o -c -dc -lib -shared -run -D -I -l -O -G -std -arch -Xcompiler.
-ptx, -cubin and -Xptxas -v give NVIDIA's compiler's output."""
_LASTING = ("-rdc=true", "-G", "-DNDEBUG", "-O", "-std=", "-use_fast_math", "-ftz=", "-fmad=", "-Xcompiler=-fopenmp")


def main(words: list[str]) -> int:
    """Returns the exit status."""
    if {"-V", "--version", "-h", "--help"} & set(words):
        print(_VERSION if {"-V", "--version"} & set(words) else f"{_VERSION}\n{_HELP}")
        return 0
    line = command_line.read(words)
    if not line.inputs:
        raise ArgumentError("nvcc was given no file to compile.")
    if absent := [path for path in line.inputs if not path.is_file()]:
        raise ArgumentError(f"nvcc: there is no file {absent[0]} in {Path.cwd()}.")
    if line.output and line.output.exists() and any(map(line.output.samefile, line.inputs)):
        raise ArgumentError(f"nvcc: -o {line.output} would overwrite an input. Give the output another name.")
    try:
        return _make(line, words)
    except OSError as error:
        raise ArgumentError(f"nvcc cannot write {line.output or 'its output'}: {error.strerror}.") from None


def _make(line: CommandLine, words: list[str]) -> int:
    units = {path: source_of(path, line) for path in line.inputs if line.is_source(path)}
    if line.phases & listings.PHASES:
        return listings.write(line, words, units)
    others = line.others + ["-rdc=true"] * ("dc" in line.phases)
    if "dlink" in line.phases:  # Device code is joined when the program is.
        products.write_object(line.output or Path("a_dlink.o"), Product())
        return 0
    if line.phases & {"c", "dc"}:
        if line.output and len(units) > 1:
            raise ArgumentError("nvcc: with -c, -o names one object, but there are several files.")
        for path, unit in units.items():
            compiled = _built(Product([unit], others), "compile")
            products.write_object(output := line.output or Path(f"{path.stem}.o"), compiled)
            _write_dependencies(line, output, compiled)
    elif "lib" in line.phases:
        products.write_object(line.output or Path("a.a"), _joined(line, list(units.values()), others))
    elif "shared" in line.phases:
        output = line.output or Path("a.out")
        with _replacing(output):
            _show_warnings(libraries.write(output, _joined(line, list(units.values()), others)))
        running.announce(f"nvcc is hpc_magic's stand-in: {output} will run on the simulator.")
    else:
        output = line.output or Path("a.exe" if scripts.IS_WINDOWS else "a.out")
        with _replacing(scripts.script_path(output)):
            whole = _built(_joined(line, list(units.values()), others), "run")
        products.write_executable(output, whole)
        _write_dependencies(line, output, whole)
        running.announce(f"nvcc is hpc_magic's stand-in: {output} will run on the simulator.")
    for path, unit in units.items() if line.wants_usage else ():
        listings.print_usage(line, path, unit)
    if "run" in line.phases and not line.phases & {"c", "dc", "lib", "shared"}:
        return running.main([str(output), *line.run_arguments])
    return 0


def _write_dependencies(line: CommandLine, output: Path, product: Product) -> None:
    """For make. Each file also gets an empty rule, as -MP asks, so that it may be deleted."""
    if {"-MD", "-MMD"} & set(options := line.dependency_options):
        paths = dict.fromkeys(header.path.replace(" ", "\\ ") for unit in product.units for header in unit.headers)
        rules = [f"{options.get('-MT', output)}: {' '.join(paths)}", *(f"{path}:" for path in paths), ""]
        Path(options.get("-MF", output.with_suffix(".d"))).write_text("\n".join(rules), "utf-8")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[None]:
    """After a failed build the older program stays, as with NVIDIA's nvcc, and is easily taken for the new one."""
    try:
        yield
    except Error as error:
        error.args = (f"{error}\n{path} is still the program of an earlier build." if path.is_file() else str(error),)
        raise


def _joined(line: CommandLine, units: list[Source], others: list[str]) -> Product:
    """With what the objects and archives hold. Those of other compilers go to the linker."""
    whole = Product(units, list(others))
    for name in sort_arguments(others).libraries:
        paths = (Path(folder, f"lib{name}{suffix}") for folder in line.library_dirs for suffix in (".so", ".a"))
        if found := next(filter(None, map(products.read, filter(Path.is_file, paths))), None):
            whole = functools.reduce(_add, found, whole)
            whole.words = [word for word in whole.words if word != f"-l{name}"]
    for path in (each for each in line.inputs if not line.is_source(each)):
        found = products.read(path)
        whole = functools.reduce(_add, found, whole)
        whole.words += [] if found else [str(path.absolute())]
    whole.words += [f"-L{folder}" for folder in line.library_dirs if not any(Path(folder).glob("libcudart*"))]
    if not whole.units:
        raise ArgumentError("nvcc was given no source, and no object that it made itself. Compile the files again.")
    return whole


def _add(whole: Product, part: Product) -> Product:
    """Of an object's arguments, only these still matter when it is linked."""
    lasting = [word for word in part.words if word.startswith(_LASTING) and word not in whole.words]
    return Product([*whole.units, *part.units], whole.words + lasting)


def _built(product: Product, purpose: str) -> Product:
    """Raises the compiler's errors, and shows its warnings."""
    try:
        made = build(product.units, sort_arguments(product.words), None, purpose)
    except CompileError as error:
        if any(language_of(text) == "cuda" for unit in product.units if unit.language != "cuda" for text in unit.texts):
            error.args = (f"{error}\nA .c or .cpp file is not CUDA. If it has kernels, name it .cu, or add -x cu.",)
        raise
    _show_warnings(made)
    return Product(made.sources, product.words)


def _show_warnings(made: Built) -> None:
    if made.binary.warnings:
        running.say(made.binary.warnings.rstrip())
