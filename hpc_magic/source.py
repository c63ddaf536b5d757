"""Kernel source as one self-contained value: cleaned text, included files, macros and options."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpc_magic.errors import CompileError, Diagnostic

LANGUAGES = ("cuda", "opencl", "wgsl")
MAIN_FILE = "hpc_magic_source"
"""The file name under which compilers see, and cite, the cell or source itself."""
MAX_SOURCE_BYTES = 16 << 20

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'""",
    re.DOTALL,
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_ERRORS_SHOWN = 2
KERNEL_MARKS = {
    "cuda": re.compile(r"\b__global__\b"),
    "opencl": re.compile(r"\b(?:__kernel\b|kernel\s+void\b)"),
    "wgsl": re.compile(r"@compute\b"),
}
_EXAMPLES = {
    "cuda": "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }",
    "opencl": "__kernel void twice(__global float* x) { x[get_global_id(0)] *= 2; }",
    "wgsl": "@compute @workgroup_size(64) fn nothing() {}",
}
_NOT_ASCII = re.compile(r"[^\x01-\x7f]")
_MEANT = {
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u2212\u2010\u2011\u2013\u2014", "-"),
    **dict.fromkeys("\u00d7\u2217", "*"),
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
}


@dataclass(frozen=True)
class Header:
    """An included file or cell. Includes of it are rewritten to `key`, a unique flat file name."""

    key: str
    name: str
    code: str
    first_line: int = 1
    preamble: str = ""

    def translation_unit(self) -> str:
        """The text that a compiler is given, citing the header by its key."""
        return f'{self.preamble}#line {self.first_line} "{self.key}"\n{self.code}\n'


@dataclass(frozen=True)
class Source:
    """All that a compiler needs, so that it can be hashed, pickled and compiled on another machine."""

    language: str
    text: str
    code: str
    first_line: int = 1
    headers: tuple[Header, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    instances: tuple[str, ...] = ()
    """Template instances to compile, such as `sum<float, 256>`."""

    def translation_unit(self) -> str:
        """The text that a C compiler is given. A given macro replaces the source's own `#define` of it."""
        code = self.code
        for name, _ in self.defines:
            own = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+{re.escape(name)}\b(?:\\\n|[^\n])*", re.MULTILINE)
            code = own.sub(lambda match: "\n" * match[0].count("\n"), code)
        macros = "".join(f"#define {name} {value}\n" for name, value in self.defines)
        return f'{macros}#line {self.first_line} "{MAIN_FILE}"\n{code}\n'

    def write_headers(self, directory: str | Path) -> None:
        """Save the included files, for a compiler that reads them from disk."""
        for header in self.headers:
            Path(directory, header.key).write_text(header.translation_unit(), encoding="utf-8")

    def line(self, number: int, file: str | None = None) -> str | None:
        """The text of an editor line, in the source itself or in the header named `file`."""
        text, first = self.text, self.first_line
        if file is not None:
            header = next((header for header in self.headers if file in (header.name, header.key)), None)
            if header is None:
                return None
            text, first = header.code, header.first_line
        lines = text.split("\n")
        return lines[number - first] if 0 <= number - first < len(lines) else None

    def quote(self, diagnostic: Diagnostic) -> str:
        """A diagnostic as users read it: its place and message, the line itself, and a caret."""
        if diagnostic.line is None:
            return f"{diagnostic.severity}: {diagnostic.message}"
        return _quote(diagnostic, self.line(diagnostic.line, diagnostic.file))

    def compile_error(self, diagnostics: Sequence[Diagnostic], log: str) -> CompileError:
        """The error for a failed compile. It shows the first few errors, and holds them all."""
        errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
        shown = [self.quote(error) for error in errors[:_ERRORS_SHOWN]] or [log.strip()[:2000]]
        if len(errors) > _ERRORS_SHOWN:
            shown.append(f"... and {len(errors) - _ERRORS_SHOWN} more, in the error's `diagnostics`.")
        return CompileError("\n".join(shown), diagnostics, log)


def _quote(diagnostic: Diagnostic, text: str | None) -> str:
    place = f"{diagnostic.file}, line" if diagnostic.file else "line"
    lines = [f"{place} {diagnostic.line}: {diagnostic.severity}: {diagnostic.message}"]
    if text is not None and text.strip():
        # A very long line is cut to the part around the caret.
        skipped = max(len(text) - len(text.lstrip()), (diagnostic.column or 0) - 100)
        lines.append(f"    {text[skipped : skipped + 160]}".replace("\t", " "))
        if diagnostic.column:
            lines.append(f"    {' ' * (diagnostic.column - 1 - skipped)}^")
        if re.search(r"(?:unrecognized|invalid) preprocessing directive", diagnostic.message):
            lines.append("A comment starts with // here, not with #.")
    return "\n".join(lines)


def language_of(text: str) -> str | None:
    """The language of the kernels in `text`, if it has any."""
    code = without_comments(text)
    return next((language for language, mark in KERNEL_MARKS.items() if mark.search(code)), None)


def refuse_other_language(source: Source) -> None:
    """Raise if the source is empty, or plainly in another language than it is said to be."""
    if not source.text.strip():
        raise CompileError(f"The source is empty. Write a kernel in it, such as\n    {_EXAMPLES[source.language]}")
    code = without_comments(source.text)
    if KERNEL_MARKS[source.language].search(code) or source.headers:
        return
    for language, telltale in KERNEL_MARKS.items():
        if match := telltale.search(code):
            line = source.first_line + code.count("\n", 0, match.start())
            message = f"`{match[0]}` is {language}, not {source.language}. Use %%{language}, or that language's name."
            column = match.start() - code.rfind("\n", 0, match.start())
            raise source.compile_error([Diagnostic(line, column, "error", message)], "")


def make_source(
    text: str,
    language: str,
    *,
    first_line: int = 1,
    defines: Mapping[str, object] | None = None,
    options: Iterable[str] = (),
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    cells: Mapping[str, Source] | None = None,
) -> Source:
    """Clean `text` and gather what it includes. `cells` are earlier sources, includable by name."""
    macros, directories, rest = dict(defines or {}), [os.fspath(path) for path in include_dirs], []
    words = iter(options)
    for word in words:
        if word[:2] not in ("-D", "-I"):
            rest.append(word)
        elif word[:2] == "-I":
            directories.append(word[2:] or next(words, ""))
        else:
            name, equals, value = (word[2:] or next(words, "")).partition("=")
            macros.setdefault(name, value if equals else 1)
    text = clean(text, first_line)
    includes = _Includes([Path(path).expanduser().resolve() for path in directories], cells or {})
    code = text if language == "wgsl" else includes.rewrite(text, Path.cwd())
    return Source(
        language=language,
        text=text,
        code=code,
        first_line=first_line,
        headers=tuple(includes.headers.values()),
        defines=macro_pairs(macros),
        options=tuple(rest),
        include_dirs=tuple(map(str, includes.directories)),
    )


def macro_pairs(macros: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    """Python values as macro texts, in a fixed order."""
    pairs = []
    for name, value in sorted(macros.items()):
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not isinstance(value, str):
            text = {"inf": "(1.0f / 0.0f)", "-inf": "(-1.0f / 0.0f)", "nan": "(0.0f / 0.0f)"}.get(text, text)
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or "\n" in text:
            raise CompileError(f"{name!r} = {text!r} is no macro: give a C name and a value on one line.")
        pairs.append((name, text))
    return tuple(pairs)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a source file in UTF-8, UTF-16, UTF-32 or a Western code page."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"Cannot read {os.path.abspath(path)}: {error.strerror}.") from None
    _refuse_if_huge(len(data))
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if data.count(0) > len(data) // 4:
        return data.decode("utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le", "replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _refuse_if_huge(size: int) -> None:
    if size > MAX_SOURCE_BYTES:
        raise CompileError(f"The source is over {MAX_SOURCE_BYTES >> 20} MiB. Pass large data as an array.")


def without_comments(text: str) -> str:
    """`text` with comments and literals blanked, and every other character where it was."""
    return _COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def clean(text: str, first_line: int = 1, file: str | None = None) -> str:
    """Mend line ends and invisible characters; refuse look-alikes of C's punctuation."""
    _refuse_if_huge(len(text))
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if not _NOT_ASCII.search(text):
        return text
    code = without_comments(text)

    def mend(match: re.Match[str]) -> str:
        character, category = match[0], unicodedata.category(match[0])
        if category in ("Zs", "Zl", "Zp"):
            return " "
        if category == "Cf":
            return ""
        if code[match.start()] != character or character.isidentifier() or category == "Mn":
            return character
        raise _stray_character(text, match.start(), first_line, file)

    return _NOT_ASCII.sub(mend, text)


def _stray_character(text: str, position: int, first_line: int, file: str | None) -> CompileError:
    character = text[position]
    index, column = text.count("\n", 0, position), position - text.rfind("\n", 0, position)
    meant = _MEANT.get(character) or unicodedata.normalize("NFKC", character)
    cure = f"type {meant} instead" if meant.isascii() and meant.isprintable() else "delete it"
    name = unicodedata.name(character, "a control character")
    message = f"{character!r} (U+{ord(character):04X} {name}) cannot be used in code: {cure}"
    diagnostic = Diagnostic(index + first_line, column, "error", message, file)
    return CompileError(_quote(diagnostic, text.split("\n")[index]), [diagnostic])


@dataclass
class _Includes:
    """Finds the user's own headers. The compiler's, and missing ones, are left to the compiler."""

    directories: list[Path]
    cells: Mapping[str, Source]
    headers: dict[str, Header] = field(default_factory=dict)

    def rewrite(self, text: str, here: Path) -> str:
        code = without_comments(text) if "include" in text else ""

        def replace(match: re.Match[str]) -> str:
            if "#" not in code[match.start() : match.end()]:
                return match[0]
            key = self._find(match[1], [here]) if match[1] else self._find(match[2], [])
            return f'#include "{key}"' if key else match[0]

        return _INCLUDE.sub(replace, text)

    def _find(self, name: str, nearby: list[Path]) -> str | None:
        if nearby and name in self.cells:
            cell = self.cells[name]
            self.headers.update((header.key, header) for header in cell.headers)
            # Guards make a cell safe to include twice, and its own macros yield to the includer's.
            macros = "".join(f"#ifndef {key}\n#define {key} {value}\n#endif\n" for key, value in cell.defines)
            key = _header_key(cell.code + macros, name)
            self.headers[key] = Header(key, name, cell.code, cell.first_line, f"#pragma once\n{macros}")
            return key
        for directory in [*nearby, *self.directories]:
            if os.path.isfile(directory / name):
                return self._add_file((directory / name).resolve(), name)
        return None

    def _add_file(self, path: Path, name: str) -> str:
        key = _header_key(str(path), path.name)
        if key not in self.headers:
            self.headers[key] = Header(key, name, "")  # Ends a cycle of includes.
            self.headers[key] = Header(key, name, self.rewrite(clean(read_text(path), 1, name), path.parent))
        return key


def _header_key(identity: str, name: str) -> str:
    digest = hashlib.sha256(identity.encode("utf-8", "replace")).hexdigest()[:10]
    return f"{digest}_{re.sub(r'[^A-Za-z0-9_.]', '_', name)}"


def bare_name(kernel: str) -> str:
    """A kernel's name as its definition spells it: without namespaces or template arguments."""
    return kernel.partition("<")[0].rpartition("::")[2]
