"""PTX text to a `Unit`."""

from __future__ import annotations

import functools
import math
import re
import struct
from collections import ChainMap

from hpc_magic.simulator import arity
from hpc_magic.simulator.ir import (
    BITS,
    NOWHERE,
    Address,
    Function,
    Immediate,
    Initializer,
    Instruction,
    Name,
    Operand,
    Place,
    Refusal,
    Register,
    Special,
    Unit,
    Variable,
)

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STATEMENT = re.compile(
    r"""\s*(?:
        (?P<line>\.(?:loc|file|version|target|address_size)\s[^\n]*)
      | (?P<section>\.section\s[^{]*\{[^}]*\})
      | (?P<brace>[{}])
      | (?P<label>[\w$%]+)\s*:(?!:)
      | (?P<function>(?:\.(?:visible|extern|weak)\s+)*\.(?:entry|func)\b[^{;]*;?)
      | (?P<plain>[^;]*);
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$%]+)\s*(?:\(([^)]*)\))?(.*)", re.DOTALL)
_DECLARATION = re.compile(r"((?:\s*\.[\w:]+(?:\s+\d+|\s*\([^)]*\))?)+)\s*(.*)", re.DOTALL)
_DECLARATOR = re.compile(r"\s*([\w$%]+)\s*(?:<(\d+)>)?((?:\s*\[\s*\d*\s*\])*)")
_INSTRUCTION = re.compile(r"(?:@(!?)\s*([\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}(?:\s*\|\s*[\w$%]+)?|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")
_NUMBERED = re.compile(r"(.*?)(\d+)$")
_INITIALIZER = re.compile(r"(?:(0[xX]\w+)\()?(?:generic\()?([\w$%]+)\)?(?:\s*\+\s*(-?\d+))?\)?$")
_SPACES = {"reg", "global", "shared", "local", "const", "param"}
_NO_RESULT = {"st", "red", "bra", "brx", "bar", "barrier", "nanosleep", "cp", "prefetch", "prefetchu", "stackrestore"}
_TEXTURES = {"tex", "tld4", "txq", "suld", "sust", "sured", "suq"}


def parse(text: str) -> Unit:
    """Parse a PTX file. What cannot be read inside a function refuses only that function."""
    return _Parser().parse(_COMMENT.sub(lambda match: match[1] or " ", text))


@functools.cache
def _split_opcode(opcode: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    op, *parts = opcode.replace("shared::cta", "shared").replace("::entry", "").replace("::func", "").split(".")
    return op, tuple(part for part in parts if part in BITS), tuple(part for part in parts if part not in BITS)


def _literal(text: str) -> Immediate:
    if text[:2] in ("0f", "0F", "0d", "0D"):
        return Immediate(int(text[2:], 16), 32 if text[1] in "fF" else 64)
    digits = text.rstrip("Uu")
    if "x" not in digits.lower() and ("." in digits or "e" in digits.lower()):
        return Immediate(int.from_bytes(struct.pack("<d", float(digits)), "little"), 64)
    return Immediate(int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0))


def _initial_value(text: str) -> Immediate | Initializer:
    if text[0] in "-0123456789" and "(" not in text:
        return _literal(text)
    match = _INITIALIZER.match(text)
    if match is None:
        raise Refusal(f"the initial value `{text}`")
    return Initializer(match[2], int(match[3] or 0), (int(match[1], 16).bit_length() - 1) // 8 if match[1] else None)


class _Parser:
    def __init__(self) -> None:
        self._unit = Unit()
        self._scope: ChainMap[str, Register | Variable] = ChainMap()
        self._families: ChainMap[str, tuple[int, int]] = ChainMap()
        """Declarations such as `%r<40>`: the width, and the depth of the scope. Members are made on first use."""
        self._labels: list[tuple[set[str], list[Instruction]]] = []
        """For each open scope, its labels and the instructions that name labels not yet resolved."""
        self._tables: dict[str, list[str]] = {}
        self._function = Function("", False, [], [])
        self._body: list[Instruction] = []
        self._place = NOWHERE
        self._places: dict[tuple[str, ...], Place] = {}

    def parse(self, text: str) -> Unit:
        label, position = "", 0
        while match := _STATEMENT.match(text, position):
            position, kind = match.end(), match.lastgroup or ""
            statement = match[kind]
            try:
                if kind == "plain" and statement:
                    self._plain(statement, label)
                elif kind == "line":
                    self._line(statement)
                elif kind == "brace":
                    self._open() if statement == "{" else self._close()
                elif kind == "label" and self._labels:
                    label = statement
                    self._labels[-1][0].add(label)
                    self._labels[-1][1].append(self._add(Instruction("label", (), [], [Name(label)])))
                elif kind == "function":
                    self._header(statement)
            except (Refusal, ValueError, KeyError, IndexError) as error:
                feature = (
                    error.feature if isinstance(error, Refusal) else f"the PTX `{' '.join(statement.split())[:80]}`"
                )
                if not self._labels:
                    raise Refusal(feature) from error
                self._unit.refusals.setdefault(self._function.name, Refusal(feature, self._place))
        if text[position:].strip("\0 \t\r\n") or self._labels:
            raise Refusal("PTX that ends in the middle of a statement or function")
        return self._unit

    def _open(self) -> None:
        self._scope, self._families = self._scope.new_child(), self._families.new_child()
        if not self._labels:
            self._function.body = self._body = []
            self._scope.update((each.name, each) for each in self._function.parameters + self._function.results)
        self._labels.append((set(), []))

    def _close(self) -> None:
        """Inline assembly may use one label in many scopes, so each scope's labels get a suffix."""
        self._scope, self._families = self._scope.parents, self._families.parents
        defined, users = self._labels.pop()
        if self._labels:
            suffix = f".{len(self._body)}"
            for user in users if defined else ():
                user.sources = [
                    Name(each.text + suffix) if isinstance(each, Name) and each.text in defined else each
                    for each in user.sources
                ]
            self._labels[-1][1].extend(users)

    def _line(self, statement: str) -> None:
        words = statement.replace(",", " ").split()
        if words[0] == ".file":
            self._unit.files[int(words[1])] = re.split(r"[/\\]", statement.split('"')[1])[-1]
        elif words[0] == ".loc" and words[2] != "0":
            caller = None
            if "inlined_at" in words:
                at = tuple(words[words.index("inlined_at") + 1 :][:3])
                caller = self._places.get(at) or Place(int(at[0]), int(at[1]))
            self._place = self._places[tuple(words[1:4])] = Place(int(words[1]), int(words[2]), caller)

    def _header(self, statement: str) -> None:
        match = _HEADER.search(statement)
        if match is None:
            raise ValueError(statement)
        results, parameters = (
            [variable for text in (listed or "").split(",") if text.strip() for variable in self._variables(text)]
            for listed in (match[2], match[4])
        )
        self._function = Function(match[3], match[1] == "entry", parameters, results)
        if bounds := re.search(r"\.(?:max|req)ntid\s+([\d,\s]+)", match[5]):
            self._function.max_threads = math.prod(map(int, re.findall(r"\d+", bounds[1])))
        if not statement.endswith(";") or match[3] not in self._unit.functions:
            self._unit.functions[match[3]] = self._function
        self._place, self._places = NOWHERE, {}

    def _plain(self, statement: str, label: str) -> None:
        if statement[0] != ".":
            self._instruction(statement)
        elif statement.startswith(".branchtargets"):
            self._tables[label] = statement.replace(",", " ").split()[1:]
        elif statement.startswith(".alias"):
            alias, target = statement.replace(",", " ").split()[1:]
            self._unit.functions[alias] = self._unit.functions[target]
        elif not statement.startswith((".pragma", ".callprototype", ".calltargets")):
            for variable in self._variables(statement):
                self._scope[variable.name] = variable
                if variable.space in ("global", "const"):
                    self._unit.variables[variable.name] = variable

    def _variables(self, statement: str) -> list[Variable]:
        """Declares registers at once, and returns other variables."""
        match = _DECLARATION.match(statement)
        if match is None:
            raise ValueError(statement)
        words = match[1].replace(".", " ").split()
        spaces = [word for word in words if word in _SPACES]
        bits = next((BITS[word] for word in words if word in BITS), 64)  # The rest are texture and surface handles.
        elements = next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
        declarators, _, initial = match[2].partition("=")
        found = []
        for name, count, dimensions in _DECLARATOR.findall(declarators):
            if spaces[0] == "reg" and self._labels:
                self._declare_register(name, bits, elements, bool(count))
                continue
            values = [_initial_value(text.strip()) for text in re.split("[{},]", initial) if text.strip()]
            length = math.prod(int(size or len(values)) for size in re.findall(r"\[\s*(\d*)", dimensions))
            size = max(bits // 8, 1)
            variable = Variable(name, spaces[0], size * elements * length, size * elements, size, values)
            variable.external = "extern" in words
            if "ptr" in words:
                variable.points_to = spaces[-1] if spaces[1:] else "global"
            elif "align" in words:
                variable.align = int(words[words.index("align") + 1])
            found.append(variable)
        return found

    def _declare_register(self, name: str, bits: int, elements: int, is_family: bool) -> None:
        if elements > 1 or bits > 64:
            raise Refusal("vector or 128-bit registers in inline PTX")
        if is_family:
            self._families[name] = bits, len(self._scope.maps)
        else:
            self._scope[name] = Register(name, bits)

    def _add(self, instruction: Instruction) -> Instruction:
        instruction.place, instruction.function = self._place, self._function.name
        self._body.append(instruction)
        return instruction

    def _operand(self, text: str) -> Operand:
        text = text.strip()
        if text[0] in "-0123456789":
            return _literal(text)
        if text[0] == "!":
            inverse = Register("!", 1)
            self._add(Instruction("not", ("pred",), [inverse], [self._operand(text[1:])], synthetic=True))
            return inverse
        name, _, offset = text.replace(" ", "").partition("+")
        found = self._scope.get(name)
        if found is None and (numbered := _NUMBERED.match(name)) and numbered[1] in self._families:
            bits, depth = self._families[numbered[1]]
            found = self._scope.maps[-depth][name] = Register(name, bits)
        if isinstance(found, Variable):
            return Address(found, int(offset or "0", 0))
        if found is not None:
            return found
        if name == "WARP_SZ":
            return Immediate(32)
        return Special(name[1:]) if name[0] == "%" else Name(name)

    def _result(self, text: str, instruction: Instruction) -> Register:
        if text.strip() == "_":
            return Register("_", 1 if instruction.op == "setp" else 64)
        found = self._operand(text)
        if not isinstance(found, Register):
            raise ValueError(text)
        return found

    def _instruction(self, statement: str) -> None:
        match = _INSTRUCTION.match(statement)
        if match is None:
            raise ValueError(statement)
        op, types, modifiers = _split_opcode(match[3])
        if op in _TEXTURES:
            raise Refusal("textures, surfaces or images")
        instruction = Instruction(op, types, [], [], modifiers)
        if match[2]:
            instruction.guard, instruction.negated = self._result(match[2], instruction), bool(match[1])
        texts = _OPERAND.findall(match[4])
        if op == "call":
            self._call_operands(instruction, texts)
            texts = []
        elif texts and texts[0][0] != "[" and (op not in _NO_RESULT or "red" in modifiers):
            listed = re.split("[,|]", texts.pop(0).replace("{", "").replace("}", ""))
            instruction.results = [self._result(text, instruction) for text in listed]
        for text in texts:
            if text[0] == "[":
                self._address(instruction, text[1:-1].replace(" ", ""))
            else:
                listed = (
                    self._tables[text.strip()] if op == "brx" and instruction.sources else text.strip("{}").split(",")
                )
                instruction.sources += [self._operand(each) for each in listed]
        arity.check(instruction)
        self._add(instruction)
        if op in ("bra", "brx"):
            self._labels[-1][1].append(instruction)

    def _address(self, instruction: Instruction, text: str) -> None:
        """The first address's constant is `offset`; a later one's follows it as an operand."""
        split = max(text.find("+", 1), 0) or max(text.find("-", 1), 0) or len(text)
        offset = int(text[split:].lstrip("+") or "0", 0)
        if instruction.sources:
            instruction.sources += [self._operand(text[:split]), Immediate(offset)]
        else:
            instruction.sources, instruction.offset = [self._operand(text[:split])], offset

    def _call_operands(self, instruction: Instruction, texts: list[str]) -> None:
        """Sources are the callee, its results and its arguments; `offset` is the number of results."""

        def listed(text: str) -> list[Operand]:
            return [self._operand(each) for each in text.strip("()").split(",") if each.strip()]

        results = listed(texts.pop(0)) if texts[0][0] == "(" else []
        arguments = listed(texts[1]) if texts[1:] and texts[1][0] == "(" else []
        instruction.sources, instruction.offset = [self._operand(texts[0]), *results, *arguments], len(results)
