"""Gives a source the user's files that it includes, as compilers decide them.

clang's preprocessor lists them at once. It lacks each device's own macros, so a device's compiler may still miss a
file, which is then added. No compiler sees any file but these, so a cache key that holds the source holds them all.
"""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from hpc_magic.compilers.clang import executable
from hpc_magic.errors import CompileError
from hpc_magic.source import Header, Source
from hpc_magic.text import clean, read_text

_LIST_FILES = (
    "-cc1",
    "-Eonly",
    "-w",
    "-nostdsysteminc",
    "-nobuiltininc",
    "-MG",
    "-MV",
    "-MT",
    "x",
    "-dependency-file",
    "-",
)
_LANGUAGE = {
    "cuda": ("-x", "c++", "-std=c++17", "-D__CUDACC__", "-D__NVCC__", "-D__CUDA_ARCH__=800"),
    "c++": ("-x", "c++", "-std=c++17"),
    "c": ("-x", "c"),
    "opencl": ("-x", "cl", "-triple", "spir64"),
}
_LISTED = re.compile(r'"([^"]+)"|([^\s"]+)')


def gather(source: Source, cells: Mapping[str, Source] | None = None) -> Source:
    """The source with its headers. `cells` are earlier sources, which it may include by name."""
    if not source.folder:
        return source
    cells = {name: cell for name, cell in (cells or {}).items() if cell.language != "wgsl"}
    source = _with_cells(source, cells, source.text)
    for path in _files_named(source, cells):
        if os.path.isabs(path) and os.path.isfile(path):
            source = _with_file(source, path)
    return _with_cells(source, cells, "".join(header.code for header in source.headers))


def of_libraries(source: Source) -> list[str]:
    """The headers that it includes and that are not the user's, as they are spelled."""
    return [name for name in _files_named(source, {}) if not os.path.isabs(name)]


def with_missing(source: Source, error: CompileError) -> Source | None:
    """The source with a file that its compiler asked for, or None if it asked for none that exists."""
    for diagnostic in error.diagnostics:
        if diagnostic.missing_header and source.folder:
            includers = [os.path.dirname(each.path) for each in source.headers if each.name == diagnostic.file]
            folders = [*includers, source.folder, *source.include_dirs]
            paths = (_normal(os.path.join(folder, diagnostic.missing_header)) for folder in folders)
            path = next(filter(os.path.isfile, paths), None)
            if path is not None and (wider := _with_file(source, path)) is not source:
                return wider
    return None


def preprocessed(source: Source) -> str:
    """The text with its own files and macros expanded. Libraries' headers are left out."""
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as root:
        folder, include_dirs = source.unpack(Path(root))
        folders = ["-iquote", str(folder), *(f"-I{each}" for each in include_dirs)]
        # Listing dependencies is what lets it go on past a header that it lacks.
        arguments = ["-cc1", "-E", "-P", *_LIST_FILES[2:-1], os.devnull, *_LANGUAGE[source.language], *folders, "-"]
        return os.fsdecode(executable.run(arguments, source.translation_unit(Path(root)), cwd=root).stdout)


def _files_named(source: Source, cells: Mapping[str, Source]) -> list[str]:
    """What the preprocessor cannot find is listed too, as it was spelled."""
    if not executable.available():
        return []
    with tempfile.TemporaryDirectory(prefix="hpc_magic_") as folder:
        for name, cell in cells.items():
            Path(folder, name).write_text(_preamble(cell) + cell.code, "utf-8", "replace")
        folders = ["-iquote", folder, "-iquote", source.folder, *(f"-I{each}" for each in source.include_dirs)]
        arguments = [*_LIST_FILES, *_LANGUAGE[source.language], *folders, "-"]
        listing = os.fsdecode(executable.run(arguments, source.translation_unit(), cwd=folder).stdout)
        names = [quoted or bare for quoted, bare in _LISTED.findall(listing)]
        paths = [_normal(name) if os.path.isabs(name) else name for name in names]
        return [path for path in paths if not path.startswith(_normal(folder))]


def _with_file(source: Source, path: str) -> Source:
    if any(header.path == path for header in source.headers):
        return source
    name = _name_of(path, [source.folder, *source.include_dirs], {header.name for header in source.headers})
    header = Header(_key(path, name), name, clean(read_text(path), 1, name), path)
    return dataclasses.replace(source, headers=(*source.headers, header))


def _with_cells(source: Source, cells: Mapping[str, Source], text: str) -> Source:
    """Add each cell whose name the text has in quotes, with the files that the cell itself read."""
    for name, cell in cells.items():
        path = f"{source.folder.rstrip('/')}/{name}"
        if f'"{name}"' not in text or any(header.path == path for header in source.headers):
            continue
        own = Header(_key(cell.code + _preamble(cell), name), name, cell.code, path, cell.first_line, _preamble(cell))
        headers = {header.path: header for header in (*cell.headers, *source.headers, own)}
        folders = (*source.include_dirs, *([cell.folder] if cell.headers else []), *cell.include_dirs)
        source = dataclasses.replace(
            source, headers=tuple(headers.values()), include_dirs=tuple(dict.fromkeys(folders))
        )
    return source


def _preamble(cell: Source) -> str:
    """A cell is safe to include twice, and its own macros yield to the includer's."""
    macros = (f"#ifndef {name.partition('(')[0]}\n#define {name} {value}\n#endif\n" for name, value in cell.defines)
    return "".join(["#pragma once\n", *macros])


def _name_of(path: str, folders: Iterable[str], taken: set[str]) -> str:
    """The shortest name that leads to the file and to no other."""
    names = [path.removeprefix(f"{folder.rstrip('/')}/") for folder in folders if path.startswith(f"{folder}/")]
    return min((name for name in names or [os.path.basename(path)] if name not in taken), key=len, default=path)


def _normal(path: str) -> str:
    return Path(os.path.abspath(path)).as_posix()


def _key(identity: str, name: str) -> str:
    digest = hashlib.sha256(identity.encode("utf-8", "replace")).hexdigest()[:10]
    return f"{digest}_{re.sub(r'[^A-Za-z0-9_.]', '_', os.path.basename(name))}"
