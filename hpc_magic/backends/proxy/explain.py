"""Words a worker's end, or an overrun, in terms of the user's kernels and arguments."""

from __future__ import annotations

from collections.abc import Sequence

from hpc_magic.backend import DeviceSpec
from hpc_magic.backends.proxy.handles import Launch, Move, Pending
from hpc_magic.backends.proxy.protocol import BadAccess, WorkerDied
from hpc_magic.errors import DeviceUnavailable, Error, KernelFault, TransferError

_NULL_PAGES = 1 << 24
_NAMES_SHOWN = 4
_STACK = "Most likely it overflowed its stack, with a private or local array that is too big. Use a buffer for that."
_CRASHES = {
    "SIGSEGV": _STACK,
    "SIGBUS": _STACK,
    "stack overflow": _STACK,
    "SIGFPE": "Most likely it divided an integer by zero.",
    "SIGILL": "It reached code that the compiler took to be impossible, such as a write through a null pointer.",
    "SIGTRAP": "It reached code that the compiler took to be impossible, such as a write through a null pointer.",
}
_KILLED = "Something outside killed it: the system does that when memory runs out."


def bad_access(spec: DeviceSpec, access: BadAccess, unfinished: Sequence[Pending]) -> KernelFault:
    """The first of the unfinished commands is a launch that made this access."""
    name = _names(unfinished[:1])
    return KernelFault(
        f"{name} failed on {spec.id}: {_describe(access, unfinished[0])}. "
        f"To find the line, run the same launch with .check(...).{_aftermath(unfinished)}"
    )


def death(spec: DeviceSpec, died: WorkerDied, unfinished: Sequence[Pending], in_turn: bool, asked: str | None) -> Error:
    """`in_turn` says that commands ran one at a time, and `asked` names a request that got no answer."""
    suspects = unfinished[:1] if in_turn else unfinished
    launches = [each for each in suspects if isinstance(each[1], Launch)]
    if launches and died.access is not None:
        return bad_access(spec, died.access, unfinished)
    hint = f"\n{_KILLED}" if died.signal == "SIGKILL" else ""
    if launches:
        if died.signal in _CRASHES and in_turn and died.access is None:
            hint = f"\n{_CRASHES[died.signal]} To find the line, run the same launch with .check(...)."
        return KernelFault(
            f"{_names(launches)} failed on {spec.id}: its worker process {died}.{hint}{_aftermath(unfinished)}"
        )
    if unfinished:
        return TransferError(
            f"{_names(unfinished[:1]).capitalize()} failed on {spec.id}: its worker process {died}.{hint}"
            f"{_aftermath(unfinished)}"
        )
    when = {None: "", "open": " while it opened the device", "compile": " while it compiled"}.get(asked, "")
    return DeviceUnavailable(f"The worker process of {spec.id}{when} {died}.{hint}\nThe next command starts another.")


def stopped(spec: DeviceSpec, unfinished: Sequence[Pending], in_turn: bool) -> str:
    """What an interrupt ended."""
    if not unfinished:
        return f"Stopped the worker process of {spec.id}."
    text = f"Stopped {_names(unfinished[:1] if in_turn else unfinished)} on {spec.id}."
    if spec.framework != "wgpu" and isinstance(unfinished[0][1], Launch):
        text += " If it has no endless loop, .check(...) looks for a barrier that only some threads reach."
    return text


def losses(count: int) -> str:
    """What to add when a worker's end took device memory with it."""
    buffers = "1 buffer" if count == 1 else f"{count} buffers"
    return f"\nThe worker held {buffers} in its own memory: any with no current copy elsewhere are lost."


def _names(commands: Sequence[Pending]) -> str:
    names = list(dict.fromkeys(work.label if isinstance(work, Move) else work.kernel.name for _, work, _ in commands))
    return " or ".join(names[:_NAMES_SHOWN]) + (" or a later command" if len(names) > _NAMES_SHOWN else "")


def _aftermath(unfinished: Sequence[Pending]) -> str:
    count = len(unfinished) - 1
    dropped = f"; {count} later command{'s were' if count > 1 else ' was'} dropped" if count > 0 else ""
    return f"\nBuffers that it could write are partial{dropped}. The device is ready again."


def _describe(access: BadAccess, command: Pending) -> str:
    _, launch, values = command
    parameters = launch.kernel.parameters if isinstance(launch, Launch) else ()
    pointers = [(each, value.key) for each, value in zip(parameters, values, strict=True) if each.passing == "pointer"]
    views = [(each, key) for each, key in pointers if key is not None and key[0] == access.memory]
    if views:
        # Of several views of one buffer, the one that lies nearest to the access.
        parameter, (_, start, nbytes) = min(views, key=lambda view: abs(view[1][1] + view[1][2] // 2 - access.offset))
        size, name = parameter.element.size or 1, parameter.name
        return f"it accessed {name}[{(access.offset - start) // size}], but {name} has {nbytes // size} elements"
    if 0 <= access.address < _NULL_PAGES and access.memory is None:
        nulls = " and ".join(f"`{each.name}`" for each, key in pointers if key is None)
        return f"it used a null pointer (address {access.address:#x})" + (f"; {nulls} got None" if nulls else "")
    if access.address == -1:
        return "it used a wild or misaligned pointer"
    return (
        f"it used a wild pointer or index, or a private array that is too big: address {access.address % 2**64:#x} "
        "is in none of its arguments"
    )
