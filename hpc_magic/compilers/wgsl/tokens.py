"""WGSL text as tokens that remember their place."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# `>` always stands alone, since `>>` and `>=` may close template lists.
_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\n\v\f\x85\u2028\u2029]*)
      | (?P<comment>/\*)
      | 0[xX][0-9a-fA-F.]*(?:[pP][+-]?\d+)?\w*
      | (?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*
      | [\w\u0080-\U0010ffff]+
      | << | <= | \S""",
    re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    """A word, a number or a sign, and where it starts in the text."""

    text: str
    start: int

    @property
    def stop(self) -> int:
        """Where it ends."""
        return self.start + len(self.text)


Tokens = Sequence[Token]


def tokenize(code: str) -> list[Token]:
    """All of `code` but its blanks and comments. Any text can be split, valid or not."""
    tokens, position = [], 0
    while match := _TOKEN.match(code, position):
        position = match.end()
        if match.lastgroup == "comment":
            position = _end_of_comment(code, position)
        elif match.lastgroup is None:
            tokens.append(Token(match[0], match.start()))
    return tokens


def _end_of_comment(code: str, position: int) -> int:
    depth = 1  # Unlike C's, WGSL's comments nest.
    for edge in _COMMENT_EDGE.finditer(code, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(code)


def find(tokens: Tokens, text: str, start: int = 0) -> int:
    """The index of the first `text` from `start` on that is outside brackets, or the number of tokens."""
    depth = 0
    for index in range(start, len(tokens)):
        if depth == 0 and tokens[index].text == text:
            return index
        depth += _DEPTH.get(tokens[index].text, 0)
    return len(tokens)


def split_at_commas(tokens: Tokens) -> Iterator[Tokens]:
    """The items of a list, which may hold brackets and template lists, and may end in a comma."""
    depth = templates = start = 0
    for index, token in enumerate(tokens):
        depth += _DEPTH.get(token.text, 0)
        if depth == 0:
            templates += (token.text == "<") - (token.text == ">" and templates > 0)
            if token.text == "," and not templates:
                yield tokens[start:index]
                start = index + 1
    if start < len(tokens):
        yield tokens[start:]


def spell(tokens: Tokens) -> str:
    """The tokens on one line, with one space wherever the text had a gap."""
    words = []
    for index, token in enumerate(tokens):
        words.append(f" {token.text}" if index and tokens[index - 1].stop < token.start else token.text)
    return "".join(words)
