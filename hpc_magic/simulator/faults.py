"""Words a fault for the kernel's author."""

from __future__ import annotations

from hpc_magic.errors import FaultKind
from hpc_magic.ptx.declarations import Declared
from hpc_magic.ptx.provenance import Argument
from hpc_magic.simulator import naming, textures
from hpc_magic.simulator.binding import Binding, Bound
from hpc_magic.simulator.lowering.context import Spot
from hpc_magic.simulator.module import Kernel
from hpc_magic.simulator.observer import Region
from hpc_magic.simulator.passes.linking import STACK
from hpc_magic.simulator.passes.shapes import signed
from hpc_magic.simulator.runtime import abi
from hpc_magic.simulator.runtime.abi import Frame

KINDS = {
    abi.OUTSIDE: FaultKind.OUT_OF_BOUNDS,
    abi.MISALIGNED: FaultKind.MISALIGNED,
    abi.LOCAL_ATOMIC: FaultKind.LOCAL_ATOMIC,
}
TEXTURE_KINDS = {
    abi.NO_TEXTURE: FaultKind.TEXTURE,
    abi.TEXTURE_DIMENSIONS: FaultKind.TEXTURE,
    abi.SPLIT_TEXEL: FaultKind.MISALIGNED,
    abi.OFF_IMAGE: FaultKind.OUT_OF_BOUNDS,
}
_VERBS = {abi.LOAD: "reads", abi.STORE: "writes", abi.ATOMIC: "atomically updates"}
_NULL_PAGE = 1 << 20
_REACH_OF_AN_INDEX = 1 << 37


def bad_access(kernel: Kernel, kind: int, spot: Spot, address: int, binding: Binding) -> str:
    """What a thread did, as the end of a sentence that starts with its name."""
    verb, size = _VERBS[spot.access["action"]], spot.access["size"]
    if kind == abi.LOCAL_ATOMIC:
        return "uses an atomic operation on its own local variable. Atomics need global or shared memory"
    expected = binding.of_origin(spot.origin) if spot.origin else None
    if isinstance(spot.origin, Argument) and expected is None and spot.origin.parameter.points_to != "shared":
        name = naming.of_pointer(kernel, *binding.position(binding.offset_of(spot.origin))).name
        pointer = binding.value_of(spot.origin)
        if not pointer and abs(address) < _REACH_OF_AN_INDEX:
            return f"{verb} through {name}, which is a null pointer"
        if abs(address - pointer) < _REACH_OF_AN_INDEX:
            return f"{verb} through {name} ({pointer:#x}), which {_not_device_memory(pointer)}"
    bound = binding.at(address)
    if kernel.reaches_other_blocks and (problem := in_cluster(address, bound, size)):
        return f"{verb} {problem}"
    if expected is not None and (bound is None or bound.address == expected.address):
        bound = expected
    if bound is None:
        if 0 <= address - spot.access["window"] < _NULL_PAGE:
            return f"{verb} through a null pointer"
        return f"{verb} address {address % 2**64:#x}, which {_not_device_memory(address)}"
    if bound.region.symbol == STACK.name:
        return f"overflows its call stack of {STACK.size >> 10} KiB. The recursion is too deep, or never ends"
    offset = signed(address - bound.address, 32 if spot.access["address_mask"] > 0 else 64)
    array = naming.of_region(kernel, bound.region)
    if kind == abi.MISALIGNED:
        return (
            f"{verb} {size} bytes at byte {offset} of {array.name or 'local memory'}, a misaligned address. "
            f"An access of {size} bytes needs an address that is a multiple of {size}"
        )
    return f"{verb} {outside(bound.region, array, offset, size, kernel.module.code.source.written_in)}"


def in_cluster(address: int, bound: Bound | None, size: int) -> str:
    """What is wrong with an access to another block's shared memory, unless it is an overrun, or nothing."""
    number = (address % (1 << abi.SLOT_BITS) >> abi.SUBSLOT_BITS) - 1
    if address >> abi.SLOT_BITS != abi.SHARED_SLOT:
        return ""
    if bound and bound.region.rank is not None and address % size == 0:
        is_inside = 0 <= address - bound.address <= bound.region.nbytes - size
        cure = "End the kernel with cluster.sync(), so that no block leaves while another needs its memory"
        return f"shared memory of the block with rank {bound.region.rank}, which has finished. {cure}" * is_inside
    if bound is None and number >= abi.ARRAYS_OF_A_RANK:
        rank = number // abi.ARRAYS_OF_A_RANK - 1
        return (
            f"shared memory of rank {rank}{' or more' * (rank == abi.MAX_CLUSTER)}, and its cluster has no such block"
        )
    return ""


def bad_texture(kernel: Kernel, frame: Frame, spot: Spot, binding: Binding) -> str:
    """The same for a fault of a texture or a surface."""
    bound = binding.at(frame.fault_texture) if frame.fault == abi.OFF_IMAGE else None
    name = naming.of_region(kernel, bound.region).name if bound else "a handle"
    if not bound and isinstance(spot.origin, Argument):
        name = naming.of_pointer(kernel, *binding.position(binding.offset_of(spot.origin))).name
    verb = _VERBS[spot.access["action"]] if spot.access else "asks about"
    return textures.deed(frame.fault, frame.fault_address, verb, name, bound.region.window.texture if bound else None)


def _not_device_memory(address: int) -> str:
    if abi.FIRST_FREE_SLOT <= address >> abi.SLOT_BITS < abi.SLOT_COUNT:
        return "is not device memory any more: it was freed"
    return "is not device memory. A kernel cannot use a host pointer, or one that was never set"


def outside(region: Region, array: Declared, offset: int, size: int, language: str = "cuda") -> str:
    """The element that an access out of bounds is to, and the array's length."""
    if not array.name:
        return f"byte {offset} of its local arrays, which have {region.nbytes} bytes"
    item = array.itemsize or (size if region.nbytes % size == 0 else 1)
    count = region.nbytes // item
    # Of a wide access that starts inside the array, the first element outside is the one to name.
    index = max(offset // item, count) if offset >= 0 else offset // item
    length = f"{count} element{'s' * (count != 1)}" + ("" if array.itemsize else f" of {item} byte{'s' * (item != 1)}")
    text = f"{array.name}[{index}]; {array.name} has {length}"
    if region.space == "shared" and not region.nbytes and language == "python":
        return f"{text}. Give its size in bytes, as in Numba's k[blocks, threads, 0, size]"
    if region.space == "shared" and not region.nbytes:
        return f"{text}. Give the size of `extern __shared__` memory as the launch's third number, in bytes"
    return text
