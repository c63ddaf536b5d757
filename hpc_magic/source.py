"""Kernel source as one self-contained value: cleaned text, included files, macros and options."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from hpc_magic.errors import CompileError, Diagnostic, Place
from hpc_magic.text import clean, quote, without_comments

if TYPE_CHECKING:
    from hpc_magic.compilers.ready import Ready

LANGUAGES = ("cuda", "opencl", "wgsl")
GUARDED = "--guarded"
"""The option that has a GPU check each access. It is ours, and reaches no compiler."""
FOR_CLUSTERS = "-D__HPC_MAGIC_CLUSTERS__"
"""Asks the simulator's compiler for sm_90, though sm_80 would do."""
MAIN_FILE = "hpc_magic_source"
"""The file name under which compilers see, and cite, the cell or source itself."""

_ERRORS_SHOWN = 2
_IN_C = {"True": "1", "False": "0", "inf": "(1.0f / 0.0f)", "-inf": "(-1.0f / 0.0f)", "nan": "(0.0f / 0.0f)"}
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
_MACRO_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(define|undef)(?:[ \t]|\\\n)+(\w+)", re.MULTILINE)
_DIRECTIVE_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)


@dataclass(frozen=True)
class Header:
    """An included file or cell. Compilers cite it as `key`, a unique flat name, and messages as `name`."""

    key: str
    name: str
    code: str
    path: str
    """Where an `#include` finds it, with forward slashes. A cell lies beside the source."""
    first_line: int = 1
    preamble: str = ""


class Unpacked(NamedTuple):
    """Where a compiler is to find a source's headers: `folder` stands for the source's own."""

    folder: Path
    include_dirs: list[Path]


@dataclass(frozen=True)
class Source:
    """All that a compiler needs, so that it can be hashed, pickled and compiled on another machine.

    `text` is the user's, and `code` is what is compiled. `compilers.includes` fills in `headers`.
    """

    language: str
    text: str
    code: str
    first_line: int = 1
    headers: tuple[Header, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    guarded: bool = False
    include_dirs: tuple[str, ...] = ()
    instances: tuple[str, ...] = ()
    """Template instances to compile, such as `sum<float, 256>`."""
    folder: str = ""
    """Where a quoted `#include` looks first. It is empty if the source can include no file of the user's."""
    ready: Ready | None = None
    """What another compiler made of it. The text and the headers are then only quoted."""

    @property
    def written_in(self) -> str:
        """The language that its text is in, and so that cures are in."""
        return self.ready.written_in if self.ready else self.language

    @property
    def texts(self) -> list[str]:
        """All of the user's that is compiled: the code, its headers and the given macros."""
        return [self.code, *(header.code for header in self.headers), *(value for _, value in self.defines)]

    def translation_unit(self, root: Path | None = None) -> str:
        """The text that a C compiler is given, with its headers unpacked under `root`."""
        macros = "".join(f"#define {name} {value}\n" for name, value in self.defines)
        return f'{macros}#line {self.first_line} "{MAIN_FILE}"\n{self._for_compiler(self.code, root)}\n'

    def unpack(self, root: Path) -> Unpacked:
        """Save the headers under `root` as they lie on the user's disk, for a compiler to find by its own rules."""
        unpacked = Unpacked(_under(root, self.folder), [_under(root, folder) for folder in self.include_dirs])
        for folder in (unpacked.folder, *unpacked.include_dirs):
            folder.mkdir(parents=True, exist_ok=True)
        for header in self.headers:
            path, code = _under(root, header.path), self._for_compiler(header.code, root)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f'{header.preamble}#line {header.first_line} "{header.key}"\n{code}\n', "utf-8", "replace")
        return unpacked

    def owns(self, cited: str) -> bool:
        """Whether a path that a compiler cites is the source or one of its headers, and not a library's."""
        return _last_part(cited) == MAIN_FILE or any(header.key == _last_part(cited) for header in self.headers)

    def name_of(self, cited: str) -> str | None:
        """What messages call a file that a compiler cites: None for the source itself."""
        name = _last_part(cited)
        return None if name == MAIN_FILE else next((each.name for each in self.headers if each.key == name), name)

    def undone_macros(self) -> dict[str, Place]:
        """The given macros that the code itself undefines, and where."""
        undone: dict[str, Place] = {}
        files = [(None, self.first_line, self.code), *((h.name, h.first_line, h.code) for h in self.headers)]
        for file, first_line, code in files:
            for directive in self._about_given_macros(code):
                if directive[1] == "undef":
                    undone.setdefault(directive[2], Place(first_line + code.count("\n", 0, directive.end()), file))
        return undone

    def _about_given_macros(self, code: str) -> list[re.Match[str]]:
        given = {name.partition("(")[0] for name, _ in self.defines}
        if not any(name in code for name in given):
            return []
        return [each for each in _MACRO_DIRECTIVE.finditer(without_comments(code)) if each[2] in given]

    def _for_compiler(self, code: str, root: Path | None) -> str:
        """A given macro wins, since the code's own `#define` of it gets another name. One after an `#undef` stays."""
        undone, ends = set(), []
        for directive in self._about_given_macros(code):
            if directive[1] == "undef":
                undone.add(directive[2])
            elif directive[2] not in undone:
                ends.append(directive.end())
        for number, end in enumerate(reversed(ends)):
            code = f"{code[:end]}_replaced_{len(code)}_{number}{code[end:]}"
        if root is None or not self.headers:
            return code
        return _DIRECTIVE_LINE.sub(lambda line: self._with_paths_under(root, line[0]), code)

    def _with_paths_under(self, root: Path, directive: str) -> str:
        """An absolute path would lead a compiler past the unpacked copy, to a file that may have changed."""
        for named in re.findall(r'["<]((?:/|\w:)[^">]+)[">]', directive) if "include" in directive else ():
            if any(header.path == Path(os.path.abspath(named)).as_posix() for header in self.headers):
                directive = directive.replace(named, _under(root, Path(os.path.abspath(named)).as_posix()).as_posix())
        return directive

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
        quoted = quote(diagnostic, self.line(diagnostic.line, diagnostic.file))
        if diagnostic.unended_line is None:
            return quoted
        unended = (self.line(diagnostic.unended_line, diagnostic.file) or "").strip()[-160:]
        return f"{quoted}\nIt probably belongs at the end of line {diagnostic.unended_line}:\n    {unended}"

    def compile_error(self, diagnostics: Sequence[Diagnostic], log: str) -> CompileError:
        """The error for a failed compile. It shows the first few errors, and holds them all."""
        errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
        shown = [self.quote(error) for error in errors[:_ERRORS_SHOWN]] or [log.strip()[:2000]]
        if len(errors) > _ERRORS_SHOWN:
            shown.append(f"... and {len(errors) - _ERRORS_SHOWN} more, in the error's `diagnostics`.")
        return CompileError("\n".join([*shown, *self._macro_hints(errors[:1])]), diagnostics, log)

    def _macro_hints(self, errors: Sequence[Diagnostic]) -> list[str]:
        """A given macro cannot replace a variable's value: it replaces its name."""
        lines = [without_comments(self.line(each.line, each.file) or "") for each in errors if each.line]
        return [
            f"{name} was given as a macro, which turns this line's `{name}` into `{value}`. To let it be chosen, "
            f"write `#define {name} ...` in place of this declaration."
            for name, value in self.defines
            if any(re.search(rf"\w\s+{re.escape(name)}\s*=(?!=)", line) for line in lines)
        ]


def _under(root: Path, path: str) -> Path:
    return root.joinpath("files", *PurePosixPath(path.replace(":", "")).parts[path.startswith("/") :])


def _last_part(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def language_of(text: str) -> str | None:
    """The language of the kernels in `text`, if it has any."""
    code = without_comments(text)
    return next((language for language, mark in KERNEL_MARKS.items() if mark.search(code)), None)


def refuse_other_language(source: Source) -> None:
    """Raise if the source is empty, or plainly in another language than it is said to be."""
    if source.ready:
        return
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
    folder: str | os.PathLike[str] = ".",
) -> Source:
    """Clean `text`, and sort out its options. As for a compiler, the last `-D` of a name counts; `defines` beat it."""
    macros: dict[str, object] = {}
    directories, rest = [os.fspath(path) for path in include_dirs], []
    words = iter(options)
    for word in words:
        if word[:2] not in ("-D", "-I"):
            rest.append(word)
        elif word[:2] == "-I":
            directories.append(word[2:] or next(words, ""))
        else:
            name, equals, value = (word[2:] or next(words, "")).partition("=")
            macros[name] = value if equals else 1
    text = clean(text, first_line)
    # Angle brackets alone reach no file of the user's, and such a source is then the same in every folder.
    may_include = directories or re.search(r"include\s*[^<\s]", " ".join([text, *rest]))
    return Source(
        language=language,
        text=text,
        code=text,
        first_line=first_line,
        defines=macro_pairs({**macros, **(defines or {})}),
        options=tuple(word for word in rest if word != GUARDED),
        guarded=GUARDED in rest,
        include_dirs=tuple(map(_absolute, directories)),
        folder=_absolute(folder) if may_include and language != "wgsl" else "",
    )


def _absolute(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).expanduser().resolve().as_posix()
    except FileNotFoundError:
        cure = "Change to one that exists, as in os.chdir(os.path.expanduser('~'))."
        raise CompileError(f"The current folder has been deleted, so no included file can be found. {cure}") from None


def macro_pairs(macros: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    """Python values as macro texts, in a fixed order."""
    pairs = []
    for name, value in sorted(macros.items()):
        text = "1" if value is None else str(value)
        if not isinstance(value, str):
            text = _IN_C.get(text, text)
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or "\n" in text:
            raise CompileError(f"{name!r} = {text!r} is no macro: give a C name and a value on one line.")
        pairs.append((name, text))
    return tuple(pairs)


def bare_name(kernel: str) -> str:
    """A kernel's name as its definition spells it: without namespaces or template arguments."""
    return kernel.partition("<")[0].rpartition("::")[2]
