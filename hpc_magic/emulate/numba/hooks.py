"""Has Numba's compiler work with no GPU, keep the user's lines, and say what each shared or constant array is."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from numba.cuda import cgutils, compiler, dispatcher, types
from numba.cuda.core.analysis import compute_cfg_from_blocks
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvvm
from numba.cuda.lowering import CUDALower
from numba.cuda.np import arrayobj

from hpc_magic.emulate.numba import lines, marks, passing
from hpc_magic.emulate.numba.variables import Variables
from hpc_magic.ptx.declarations import Declared
from hpc_magic.simulator.target import COMPUTE_CAPABILITY

_compile_extra = compiler.compile_extra
_lower_body, _lower_instruction = CUDALower.lower_function_body, CUDALower.lower_inst
_basic_indexing = arrayobj.basic_indexing
_stepped: list[Callable[..., Any]] = []


def _compile_with_lines(*, func: Callable[..., Any], flags: Any, **others: Any) -> Any:
    if func in _stepped:
        # Not `debug=True`, under which a division by zero would end the thread.
        flags.debuginfo, flags.dbg_directives_only = True, False
    elif not flags.debuginfo and lines.text_of(func) and not lines.does_nothing(func):
        flags.debuginfo = flags.dbg_directives_only = True
    return _compile_extra(func=func, flags=flags, **others)


def _lower_noting_function(lower: Any) -> Any:
    if text := lines.text_of(lower.func_ir.func_id.func):
        lower.module.hpc_text = text
        _move_inlined_code_to_its_call(lower.blocks, text, lower.func_ir.loc)
    if lower.func_ir.func_id.func in _stepped:
        lower.hpc_variables, lower.module.hpc_is_stepped = Variables(lower), True
    return _lower_body(lower)


def _move_inlined_code_to_its_call(blocks: dict[int, Any], text: lines.Text, start: Any) -> None:
    """Numba would cite a function with `inline="always"` by its own line numbers, but in its caller's file."""
    followers = compute_cfg_from_blocks(blocks).dominator_tree()
    work = [(min(blocks), start)]
    while work:
        label, place = work.pop()
        for instruction in blocks[label].body:
            if text.holds(instruction.loc.filename, instruction.loc.line):
                place = instruction.loc
            instruction.loc = place
        work += [(each, place) for each in followers.get(label, ())]


def _lower_noting_assignment(lower: Any, instruction: Any) -> None:
    known = len(lower.module.globals)
    _lower_instruction(lower, instruction)
    if type(instruction).__name__ != "Assign":  # Numba and numba-cuda each have such a class.
        return
    if hasattr(lower, "hpc_variables"):
        lower.hpc_variables.note(instruction)
    if passing.is_array_type(lower.typeof(instruction.target.name)):
        for variable in list(lower.module.globals.values())[known:]:
            if getattr(variable, "addrspace", None) in (nvvm.ADDRSPACE_SHARED, nvvm.ADDRSPACE_CONSTANT):
                variable.hpc_declared = _declared(lower, instruction, variable)


def _declared(lower: Any, assignment: Any, variable: Any) -> Declared | None:
    element = passing.element_of(lower.typeof(assignment.target.name).dtype)
    if element is None:
        return None
    if variable.addrspace == nvvm.ADDRSPACE_CONSTANT:
        count = variable.value_type.count // element.size
        return Declared(vars(assignment.value).get("name", "a constant array"), element.size, (count,), element)
    extents = lower.fndesc.calltypes[assignment.value].args[0]
    literals = [extents] if hasattr(extents, "literal_value") else list(extents)
    shape = tuple(getattr(each, "literal_value", 0) for each in literals)
    shape = shape if math.prod(shape) == variable.value_type.count else (variable.value_type.count,)
    name = "a shared array" if assignment.target.is_temp else assignment.target.unversioned_name
    return Declared(name, element.size, shape, element)


def _index_with_marks(context: Any, builder: Any, kind: Any, array: Any, *given: Any, **named: Any) -> Any:
    pointer, shape, strides = _basic_indexing(context, builder, kind, array, *given, **named)
    index_types, indices = given[:2]
    is_one_element = len(indices) == kind.ndim and all(isinstance(each, types.Integer) for each in index_types)
    if is_one_element and hasattr(builder.module, "hpc_is_stepped"):
        words = [context.cast(builder, *each, types.int64) for each in zip(indices, index_types, strict=True)]
        marks.mark_indices(builder, words, cgutils.unpack_tuple(builder, array.shape, kind.ndim), pointer)
    return pointer, shape, strides


HOOKS = [
    (arrayobj, "basic_indexing", _index_with_marks),
    (compiler, "compile_extra", _compile_with_lines),
    (CUDALower, "lower_function_body", _lower_noting_function),
    (CUDALower, "lower_inst", _lower_noting_assignment),
]
# Device functions are compiled for the current device, whatever their kernel is compiled for.
_NO_GPU = (dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=COMPUTE_CAPABILITY))


@contextlib.contextmanager
def compiling(stepped: Callable[..., Any] | None = None) -> Iterator[None]:
    """The hooks for one compile, so that `hpc.kernel` leaves Numba as it was. `stepped` is for debugging."""
    with global_compiler_lock, contextlib.ExitStack() as undo:
        for owner, name, replacement in [*HOOKS, _NO_GPU]:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        if stepped:
            _stepped.append(stepped)
            undo.callback(_stepped.pop)
        yield
