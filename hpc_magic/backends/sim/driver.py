"""The simulator behind the driver interface. Memory is a `Window`, and so is a pointer."""

from __future__ import annotations

import dataclasses
import functools
import struct
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil

from hpc_magic.backend import Bytes, DeviceSpec, Driver, Geometry, Launcher, Program
from hpc_magic.backends.common import MAX_OUTPUT_BYTES
from hpc_magic.backends.host import fill_bytes
from hpc_magic.backends.sim.fifo import Command, Fifo
from hpc_magic.compilers import for_simulator
from hpc_magic.errors import CompileError, KernelFault
from hpc_magic.signature import Signature, Symbol, TextureLayout
from hpc_magic.simulator import target, workers
from hpc_magic.simulator.launch import Job
from hpc_magic.simulator.machine import Machine
from hpc_magic.simulator.memory import Memory, Window
from hpc_magic.simulator.module import Code, Kernel, Module
from hpc_magic.simulator.observer import Observer
from hpc_magic.simulator.order import Order
from hpc_magic.source import Source

_VIEWS_KEPT = 256
_BYTES_KEPT_OF_A_FAULT = 256 << 20


class Allocation:
    """Memory, and the windows of its latest views, so that a pointer that a kernel stores stays good."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self.bytes = window.bytes
        self._views: dict[tuple[int, int], Window] = {}

    def view(self, memory: Memory, offset: int, nbytes: int) -> Window:
        if nbytes == self.window.nbytes:
            return self.window
        found = self._views.pop((offset, nbytes), None) or memory.window(self.window.host + offset, nbytes, self.bytes)
        self._views[offset, nbytes] = found
        if len(self._views) > _VIEWS_KEPT:
            del self._views[next(iter(self._views))]
        return found

    def close(self) -> None:
        for window in (self.window, *self._views.values()):
            window.close()


class Pointer(NamedTuple):
    memory: Allocation | None
    window: Window | None
    address: int


@dataclass
class Loaded:
    """A program's handle."""

    module: Module
    variables: dict[str, Allocation]
    writable: list[Allocation]


def _packer(kernel: Kernel, signature: Signature) -> struct.Struct:
    codes, end = ["<"], 0
    for (start, size), parameter in zip(kernel.parameters, signature.parameters, strict=True):
        code = parameter.element.struct_code if parameter.passing == "value" else "Q" if size == 8 else "I"
        codes.append(f"{start - end}x{code}")
        end = start + struct.calcsize(f"<{code}")
    return struct.Struct("".join(codes))


class SimDriver(Driver):
    """Commands run in the order in which they were queued, whatever their stream, so no stream waits for another."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec
        self.default_stream = object()
        self.machine = Machine()
        self.overruns: list[KernelFault] | None = None
        """While it is a list, new launches skip their overruns, and each leaves its first one here."""
        self._fifo = Fifo()
        self._printed: deque[tuple[str, int]] = deque()
        self._room = MAX_OUTPUT_BYTES
        self._freed: deque[tuple[Command, Allocation]] = deque()

    def allocate(self, nbytes: int) -> Allocation:
        self._close_freed()
        return Allocation(self.machine.memory.allocate(nbytes))

    def wrap_host(self, array: Bytes) -> Allocation:
        return Allocation(self.machine.memory.window(array.ctypes.data, array.nbytes, array))

    def free(self, memory: Allocation) -> None:
        if self._fifo.last.done:
            memory.close()
        else:
            self._freed.append((self._fifo.last, memory))

    def _close_freed(self) -> None:
        while self._freed and self._freed[0][0].done:
            self._freed.popleft()[1].close()

    def write(self, stream: object, memory: Allocation, offset: int, data: Bytes, blocking: bool) -> None:
        self._fifo.do(functools.partial(np.copyto, memory.bytes[offset : offset + data.size], data), [memory], blocking)

    def read(self, stream: object, memory: Allocation, offset: int, out: Bytes, blocking: bool) -> None:
        self._fifo.do(functools.partial(np.copyto, out, memory.bytes[offset : offset + out.size]), [], blocking)

    def copy(
        self, stream: object, target: Allocation, target_offset: int, source: Allocation, offset: int, nbytes: int
    ) -> None:
        self.write(stream, target, target_offset, source.bytes[offset : offset + nbytes], blocking=False)

    def fill(self, stream: object, memory: Allocation, offset: int, nbytes: int, pattern: bytes) -> None:
        self._fifo.do(functools.partial(fill_bytes, memory.bytes[offset : offset + nbytes], pattern), [memory], False)

    def compile(self, source: Source) -> Program:
        compiled = for_simulator.compile_source(source)
        describe = functools.partial(for_simulator.describe, source, compiled)
        registers = functools.partial(for_simulator.registers, source, target.ARCHITECTURE)
        module = self.machine.load(Code(compiled.ptx, source, describe, registers, "-G" in source.options))
        variables = {name: Allocation(window) for name, window in module.variables.items()}
        writable = [each for each in variables.values() if each.window.space == "global"]
        return compiled.program(Loaded(module, variables, writable))

    def precompile(self, sources: Sequence[Source]) -> None:
        with ThreadPoolExecutor(workers.count()) as pool:
            for pending in [pool.submit(for_simulator.compile_source, each) for each in sources]:
                if not isinstance(pending.exception(), CompileError):
                    pending.result()

    def pointer(self, memory: Allocation | None, offset: int, nbytes: int) -> Pointer:
        if memory is None:
            return Pointer(None, None, 0)
        window = memory.view(self.machine.memory, offset, nbytes)
        return Pointer(memory, window, window.address)

    def borrow(self, data: Bytes, phase: int) -> Pointer:
        """A pointer to host memory, for a dry run. It lies `phase` bytes past an aligned address."""
        window = self.machine.memory.window(data.ctypes.data, data.size, data, phase=phase)
        return Pointer(None, window, window.address)

    def launcher(self, stream: object, program: Loaded, kernel: Signature, geometry: Geometry) -> Launcher:
        return self.observed_launcher(stream, program, kernel, geometry, None)

    def observed_launcher(
        self,
        stream: object,
        program: Loaded,
        kernel: Signature,
        geometry: Geometry,
        observer: Observer | None,
        blocks: Sequence[int] | None = None,
        dry: bool = False,
        instead: Callable[[Job], object] | None = None,
    ) -> Launcher:
        """A launcher whose kernel reports to `observer`, and runs only `blocks`, given by linear number.

        With `instead`, that function gets the job when its turn comes, and the kernel is neither compiled nor run.
        """
        code, grid, block = program.module.kernels[kernel.entry], geometry.grid, geometry.block or (1, 1, 1)
        environment = (*geometry.offset, geometry.dimensions) if self.spec.framework == "opencl" else None
        shape = grid, block, geometry.shared_bytes
        order = Order(code, kernel.name, *shape, observer, blocks, environment, dry, cluster=geometry.cluster)
        if instead is None:
            self.machine.prepare(order)
        pack, starts = _packer(code, kernel).pack, [start for start, _ in code.parameters]
        written = [index for index, each in enumerate(kernel.parameters) if each.writes]
        local = [index for index, each in enumerate(kernel.parameters) if each.passing == "local"]

        layouts = [each.texture if each.passing == "pointer" else None for each in kernel.parameters]
        has_textures = any(layouts)

        def queue(*values: Any) -> None:
            if has_textures:
                values = tuple(map(self._as_texture, values, layouts))
            packed = pack(*[value.address if isinstance(value, Pointer) else value for value in values])
            ordered = order if self.overruns is None else dataclasses.replace(order, keeps_going=True)
            job = self.machine.job(ordered, packed, {starts[index]: values[index] for index in local})
            writes = [] if dry else [values[index].memory for index in written] + program.writable
            self._fifo.put(Command(functools.partial(self._run, job, values, instead), writes, job))

        return queue

    def _as_texture(self, value: Any, layout: TextureLayout | None) -> Any:
        if layout is None:
            return value
        window = self.machine.memory.texture(value.window, 0, layout)
        return Pointer(value.memory, window, window.address)

    def _run(self, job: Job, kept_alive: object, instead: Callable[[Job], object] | None) -> None:
        if instead is not None:
            instead(job)
            return
        try:
            job.run()
        except KernelFault as fault:
            fault._scene = job.scene(most=_BYTES_KEPT_OF_A_FAULT)
            raise
        finally:
            if job.overrun and self.overruns is not None:
                self.overruns.append(job.overrun)
            text = job.output
            kept = text if len(text) <= self._room else text[: text.rfind("\n", 0, self._room) + 1]
            self._room = self._room - len(text) if kept is text else 0
            if text or job.dropped:
                self._printed.append((kept, job.dropped + text.count("\n", len(kept))))

    def take_output(self) -> str:
        if not self._printed:
            return ""
        texts, counts = zip(*(self._printed.popleft() for _ in range(len(self._printed))), strict=True)
        self._room = MAX_OUTPUT_BYTES
        return "".join(texts) + (f"[printf output cut off: {sum(counts)} more lines dropped]\n" if any(counts) else "")

    def create_stream(self) -> object:
        return object()

    def record(self, stream: object, timed: bool) -> Command:
        return self._fifo.stamp() if timed else self._fifo.last

    def enqueue_wait(self, stream: object, marker: Command) -> None:
        """The marker is ahead in the same queue."""

    def reached(self, marker: Command) -> bool:
        return self._fifo.reached(marker)

    def wait(self, marker: Command) -> None:
        self._fifo.wait(marker)
        self._close_freed()

    def interrupt(self) -> None:
        self._fifo.interrupt()

    def elapsed(self, start: Command, end: Command) -> float:
        return end.finished_at - start.finished_at

    def close(self) -> None:
        self._fifo.close()

    def host_view(self, memory: Allocation) -> Bytes:
        return memory.bytes

    def symbol(self, program: Loaded, symbol: Symbol) -> Allocation:
        return program.variables[symbol.entry]

    def resources(self, program: Loaded, kernel: Signature) -> dict[str, Any]:
        """Registers and occupancy are decided by NVIDIA's assembler, which the simulator does not run."""
        code = program.module.kernels[kernel.entry]
        return {
            "shared_bytes": code.static_shared,
            "local_bytes": code.local_bytes,
            "max_threads": code.max_threads or self.spec.limits.max_threads,
        }

    def memory_free(self) -> int:
        return int(psutil.virtual_memory().available)
