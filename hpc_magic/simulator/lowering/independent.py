"""The general schedule: after each basic block, the runtime says which lanes of which warp run which block next.

Lanes can wait for each other in any order, as on a GPU since Volta, and a whole block of the grid can be suspended.
"""

from __future__ import annotations

from hpc_magic.simulator.ir import BITS, Block
from hpc_magic.simulator.lowering.blocks import lower_block
from hpc_magic.simulator.lowering.builder import Value
from hpc_magic.simulator.lowering.context import Context
from hpc_magic.simulator.runtime.abi import LEAVE, Frame, Warp


def write(context: Context) -> None:
    """Write the body of the kernel's function."""
    code = context.code
    chosen = code.allocate("i64")
    chosen.store(context.runtime("start"))
    code.jump("dispatch")
    code.begin("dispatch")
    code.switch(chosen.load("i64"), "leave", {block.index: f"block{block.index}" for block in context.graph.blocks})
    code.begin("leave")
    code.line("ret void")
    for block in context.graph.blocks:
        code.begin(f"block{block.index}")
        context.warp = context.field(context.frame, Frame, "warp").load("ptr")
        lower_block(context, block, context.field(context.frame, Frame, "mask").load(f"i{context.width}"))
        chosen.store(_end(context, block))
        code.jump("dispatch")


def _end(context: Context, block: Block) -> Value:
    targets, last = [target.index if target else LEAVE for target in block.targets], block.last
    if last and block.ending == "meet":
        for offered in last.sources[1:]:
            place = context.field(context.warp, Warp, "offered")
            value = context.read(offered, BITS[last.types[0]]).resize(64)
            place.store(context.active().select(value, place.load("i64", 32)))
        named = context.active().select(context.read(last.sources[0], 32), 0)
        return context.runtime("meet", context.code.call("llvm.vector.reduce.or.v32i32", [named], "i32"), targets[0])
    if last and block.ending == "barrier":
        number, threads = (context.first_active(context.read(source, 32)) for source in last.sources[:2])
        votes, passes = context.lanes_where(last.sources[2]), int("arrive" in last.modifiers)
        return context.runtime("barrier", context.spot(last), number, threads, votes, targets[0], passes)
    taken = context.lanes_where(last.guard) if last and last.guard else context.mask
    if last and context.observed and not last.synthetic:
        context.runtime("observe_branch", context.spot(last), context.mask ^ taken if last.negated else taken)
    backward = [target for target in targets if block.waits and LEAVE < target <= block.index]
    return context.runtime("go", taken, targets[0], targets[-1], backward[0] if backward else LEAVE)
