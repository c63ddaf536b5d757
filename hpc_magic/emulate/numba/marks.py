"""What the checker must be told of a kernel's Python: where threads return, and which indices leave their axes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from llvmlite import ir as llvm

from hpc_magic.emulate.numba.lines import Text
from hpc_magic.ptx.debug_code import RETURNING
from hpc_magic.ptx.reader import MARK


def mark_returns(kernel: Any, text: Text) -> None:
    """Mark the written returns of an LLVM function, and send all through one exit that is not taken for the end.

    A thread that leaves by a `return` may miss a barrier. In C's debug builds a jump to the function's end says so, but
    Python gives each last branch a return of its own.
    """
    # Under an `if`, the text parses however it is indented, even with a string that reaches the margin.
    is_indented = text.code[:1].isspace()
    tree = ast.parse("if True:\n" * is_indented + text.code)
    written = {each.lineno - is_indented + text.first_line - 1 for each in ast.walk(tree) if type(each) is ast.Return}
    leaving = [block for block in kernel.blocks if isinstance(block.terminator, llvm.Ret)]
    last = llvm.IRBuilder(kernel.append_basic_block("exit"))
    last.debug_metadata = kernel.module.add_debug_info("DILocation", {"line": 0, "scope": kernel.metadata["dbg"]})
    _assembly(last, "{ bra hpc_exit; hpc_exit: }")
    last.ret_void()
    for block in leaving:
        place = block.instructions.pop().metadata.get("dbg")
        block.terminator = None
        builder = llvm.IRBuilder(block)
        builder.debug_metadata = place
        if place is not None and dict(place.operands)["line"] in written:
            _assembly(builder, _pragma(RETURNING))
        builder.branch(last.block)


def mark_indices(builder: Any, indices: Sequence[Any], extents: Sequence[Any], pointer: Any) -> None:
    """For one element's access, with 64-bit indices. A negative one counts from its axis's end."""
    word = llvm.IntType(64)
    for index, extent in zip(indices, extents, strict=True):
        from_start = builder.select(builder.icmp_signed("<", index, word(0)), builder.add(index, extent), index)
        both = builder.or_(builder.shl(index, word(32)), builder.and_(extent, word(0xFFFFFFFF)))
        text = f"{{ .reg .pred %leaves; setp.ge.u64 %leaves, $0, $1; {_pragma('index 0 1 inner %leaves $2 $3')} }}"
        _assembly(builder, text, "l,l,l,l", [from_start, extent, both, builder.ptrtoint(pointer, word)])


def _pragma(words: str) -> str:
    return f".pragma \\22{MARK} {words}\\22;"


def _assembly(builder: Any, text: str, constraints: str = "", operands: Sequence[Any] = ()) -> None:
    kind = llvm.FunctionType(llvm.VoidType(), [each.type for each in operands])
    builder.asm(kind, text, constraints, operands, side_effect=True)
