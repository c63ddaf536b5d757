"""The module-level declarations of a source that naga has accepted, and which of them each function uses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hpc_magic.compilers.wgsl.tokens import Token, Tokens, find, split_at_commas, tokenize

Attributes = Mapping[str, list[Tokens]]


@dataclass(frozen=True)
class Declaration:
    """A `var`, `const`, `override`, `alias`, `struct` or `fn`; or a member or parameter, with no keyword."""

    keyword: str
    name: Token
    attributes: Attributes = field(default_factory=dict)
    qualifiers: tuple[str, ...] = ()
    """A variable's address space and access mode."""
    type: Tokens = ()
    value: Tokens = ()
    """What follows `=`, or a function's body."""
    members: tuple[Declaration, ...] = ()
    """A struct's members or a function's parameters."""


def parse(code: str) -> dict[str, Declaration]:
    """Every named declaration, in the source's order."""
    tokens, position = tokenize(code), 0
    declarations = {}
    while position < len(tokens):
        attributes, position = _attributes(tokens, position)
        keyword = tokens[position].text
        if keyword in ("fn", "struct"):
            opening = find(tokens, "{", position)
            end = find(tokens, "}", opening + 1)
            declaration = _with_body(tokens[position:opening], tokens[opening + 1 : end], attributes)
            declarations[declaration.name.text] = declaration
        else:
            end = find(tokens, ";", position)
            if keyword in ("var", "const", "override", "alias"):
                declaration = _value(tokens[position:end], attributes)
                declarations[declaration.name.text] = declaration
        position = end + 1
    return declarations


def _attributes(tokens: Tokens, position: int) -> tuple[Attributes, int]:
    attributes: dict[str, list[Tokens]] = {}
    while tokens[position].text == "@":
        name, position = tokens[position + 1].text, position + 2
        attributes[name] = []
        if tokens[position].text == "(":
            end = find(tokens, ")", position + 1)
            attributes[name], position = list(split_at_commas(tokens[position + 1 : end])), end + 1
    return attributes, position


def _with_body(head: Tokens, body: Tokens, attributes: Attributes) -> Declaration:
    if head[0].text == "struct":
        return Declaration("struct", head[1], members=_members(body))
    return Declaration("fn", head[1], attributes, value=body, members=_members(head[3 : find(head, ")", 3)]))


def _members(tokens: Tokens) -> tuple[Declaration, ...]:
    members = []
    for item in split_at_commas(tokens):
        attributes, position = _attributes(item, 0)
        members.append(Declaration("", item[position], attributes, type=item[position + 2 :]))
    return tuple(members)


def _value(tokens: Tokens, attributes: Attributes) -> Declaration:
    name, equals = _declared_name(tokens, 0), find(tokens, "=")
    qualifiers = tuple(token.text for token in tokens[2 : name - 1] if token.text != ",")
    return Declaration(
        tokens[0].text, tokens[name], attributes, qualifiers, tokens[name + 2 : equals], tokens[equals + 1 :]
    )


def _declared_name(tokens: Tokens, keyword: int) -> int:
    return find(tokens, ">", keyword) + 1 if tokens[keyword + 1].text == "<" else keyword + 1


def used_by(function: Declaration, declarations: Mapping[str, Declaration]) -> list[Declaration]:
    """The declarations that `function` names, itself or through the functions that it calls."""
    used: dict[str, Declaration] = {}
    pending = [function]
    while pending:
        for name in _free_names(pending.pop()):
            if name in declarations and name not in used:
                used[name] = declarations[name]
                if used[name].keyword == "fn":
                    pending.append(used[name])
    return list(used.values())


def _free_names(function: Declaration) -> Iterator[str]:
    """The words of a body that are no member, parameter or local variable."""
    body = function.value
    scopes = [{parameter.name.text for parameter in function.members}]
    declared, in_for_header, position = None, False, 0
    while position < len(body):
        word = body[position].text
        if word in (".", "@"):
            position += 1
        elif word in ("let", "var", "const"):
            position = _declared_name(body, position)
            declared = body[position].text
        elif word == ";" and declared is not None:
            # Only now does it hide a binding: `let x = x[0];` reads the binding.
            scopes[-1].add(declared)
            declared = None
        elif word in ("for", "{"):
            if not in_for_header:
                scopes.append(set())
            in_for_header = word == "for"
        elif word == "}":
            scopes.pop()
        elif not any(word in scope for scope in scopes):
            yield word
        position += 1
