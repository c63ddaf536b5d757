"""wgpu's error texts as diagnostics at the editor's lines."""

from __future__ import annotations

import re

from hpc_magic.compilers.wgsl.declarations import parse
from hpc_magic.errors import CompileError, Diagnostic
from hpc_magic.source import Source

_HEADLINE = re.compile(r"^\s*Shader (?:'.*?' parsing|validation) error: (.*)$", re.MULTILINE)
_PLACE = re.compile(r"┌─ .*:(\d+):(\d+)$", re.MULTILINE)
_NOTE = re.compile(r"^\s*= (?:note: )?(.*)$", re.MULTILINE)
_QUOTED_LINE = re.compile(r"^\s*(\d+) │")
_UNDERLINE = re.compile(r"^\s*│[ │]*\^")
_ABOUT_A_DECLARATION = re.compile(r"immutable binding|previous|defined|declared")
_NOISE = re.compile(r"Expression \[\d+\] is invalid|allowed type: .*|.* accepts the following types .*")
_LABEL = re.compile(r"^\s*│[ │^]*\^ +(?!naga::)([^ ^].*)$", re.MULTILINE)
_FRAME = re.compile(r"Validation Error|Caused by:|In wgpu\w+.*")
_UNSET_OVERRIDE = re.compile(r"Missing value for pipeline-overridable constant with identifier string: '(\w+)'")


def reason(log: str) -> str:
    """An error of wgpu's on one line, without the names of its own functions."""
    lines = [line.strip() for line in log.splitlines()]
    return ": ".join(line for line in lines if line and not _FRAME.fullmatch(line))


def module_error(source: Source, code: str, log: str) -> CompileError:
    """The error for `code`, which is `source` with its macros applied, from naga's refusal of it."""
    message, place = _message(log), _place(log)
    if place is None:
        return source.compile_error([Diagnostic(_line_of_named(source, code, log), None, "error", message)], log)
    line, column = place
    text = code.split("\n")[line - 1]
    if line > source.code.count("\n") + 1:
        diagnostic = Diagnostic(None, None, "error", f"{message}, in `{text}`, which a macro adds")
    else:
        if text.lstrip().startswith("#"):
            message += ". WGSL has no preprocessor: write `const NAME = value;`, which -D NAME=value can set"
        diagnostic = Diagnostic(source.first_line + line - 1, column, "error", message)
    return source.compile_error([diagnostic], log)


def pipeline_error(source: Source, code: str, line: int | None, log: str) -> CompileError:
    """The error for a valid module whose entry point, at `line`, cannot be built."""
    message = reason(log)
    if unset := _UNSET_OVERRIDE.search(log):
        for name, declaration in parse(code).items():
            ids = [token.text for argument in declaration.attributes.get("id", ()) for token in argument]
            if declaration.keyword == "override" and unset[1] in (name, *ids):
                line = source.first_line + code.count("\n", 0, declaration.name.start)
                message = f"the override `{name}` has no value. Give it a default, or set it with -D {name}=value"
    return source.compile_error([Diagnostic(line, None, "error", message)], log)


def _message(log: str) -> str:
    headline = _HEADLINE.search(log)
    if headline is None:
        return reason(log)
    # The chain of causes passes through naga's numbered expressions, which mean nothing to the author.
    notes = [note for note in _NOTE.findall(log) if not _NOISE.fullmatch(note)]
    labels = [label for label in _LABEL.findall(log) if label not in headline[1]]
    text = "; ".join([headline[1].rstrip("."), *labels[:1], *notes])
    text = re.sub(r"Scalar \{ kind: ([FSUB])\w*, width: (\d) \}", _scalar_name, text)
    text = re.sub(r"Scalar\((\w+)\)", r"\1", text)
    text = re.sub(r"Vector \{ size: (Bi|Tri|Quad), scalar: (\w+) \}", _vector_name, text)
    text = re.sub(r"\[\d+\] \(of type ([^()]*)\)", r"\1", text)
    return re.sub(r" \[\d+\](?= ['\"])", "", text)


def _scalar_name(match: re.Match[str]) -> str:
    letter = {"F": "f", "S": "i", "U": "u"}.get(match[1])
    return "bool" if letter is None else f"{letter}{int(match[2]) * 8}"


def _vector_name(match: re.Match[str]) -> str:
    return f"vec{['Bi', 'Tri', 'Quad'].index(match[1]) + 2}<{match[2]}>"


def _place(log: str) -> tuple[int, int | None] | None:
    """The most exact place. naga heads its message with the earliest one, which may be a whole function."""
    first = _PLACE.search(log)
    if first is None:
        return None
    quoted = underlined = int(first[1])
    for line in log.splitlines():
        if number := _QUOTED_LINE.match(line):
            quoted = int(number[1])
        elif _UNDERLINE.match(line) and not _ABOUT_A_DECLARATION.search(line):
            underlined = quoted
    return underlined, int(first[2]) if underlined == int(first[1]) else None


def _line_of_named(source: Source, code: str, log: str) -> int | None:
    """Where naga gives no place: the line of the entry point or the group that it names."""
    pattern = None
    if entry := re.search(r"Entry point (\w+) at", log):
        pattern = rf"\bfn\s+{entry[1]}\b"
    elif group := re.search(r"group: (\d+),", log):
        pattern = rf"@group\(\s*{group[1]}"
    found = re.search(pattern, code) if pattern else None
    return source.first_line + code.count("\n", 0, found.start()) if found else None
