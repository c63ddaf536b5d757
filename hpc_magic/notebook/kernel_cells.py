"""Runs one `%%cuda`, `%%opencl` or `%%wgsl` cell, or the file of its line magic."""

from __future__ import annotations

from collections import ChainMap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.display import display

from hpc_magic.core.module import Module
from hpc_magic.errors import ArgumentError
from hpc_magic.notebook import binding, flags
from hpc_magic.source import make_source, read_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def run(shell: InteractiveShell, language: str, line: str, cell: str | None, local_ns: dict[str, Any] | None) -> None:
    """Compile, bind and show. Whatever goes wrong, the names of the cell stop launching its old code."""
    namespace = shell.user_ns
    text, name = cell or "", _name_despite_errors(line)
    try:
        given = flags.kernel_flags(flags.split(line, ChainMap(local_ns or {}, namespace)))
        name = given.name
        directories = list(given.include_dirs)
        if cell is None:
            path = _the_file(language, given)
            text = read_text(path)
            directories.insert(0, str(path.parent))
        elif given.files:
            raise ArgumentError(
                f"{given.files[0]!r} is no flag. Source goes below the %%{language} line, a file goes to "
                f"%{language} with one percent sign, and the flags are:\n{flags.describe(flags.KERNEL_FLAGS)}"
            )
        source = make_source(
            text,
            language,
            first_line=1 if cell is None else 2,
            defines=given.defines,
            options=given.options,
            include_dirs=directories,
            cells=binding.includable_cells(namespace, text, name),
        )
        module = Module(source, given.device)
    except BaseException:
        binding.unbind(namespace, text, language, name)
        raise
    binding.bind(namespace, module, name)
    for diagnostic in module.warnings:
        binding.warn(source.quote(diagnostic))
    if not given.quiet:
        display(module)


def _the_file(language: str, given: flags.KernelFlags) -> Path:
    if len(given.files) != 1:
        raise ArgumentError(
            f"%{language} takes one file, in quotes if its path has spaces, but was given {len(given.files)}. "
            f"For source in the cell, write %%{language} on its first line."
        )
    return Path(given.files[0]).expanduser()


def _name_despite_errors(line: str) -> str | None:
    """The value of --name, for when another part of the line cannot be read."""
    words = line.replace("--name=", "--name ").split()
    names = [value for flag, value in zip(words, words[1:], strict=False) if flag in ("-n", "--name")]
    return names[-1] if names and names[-1].isidentifier() else None
