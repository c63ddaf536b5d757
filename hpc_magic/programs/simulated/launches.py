"""The runtime's launches, kernel attributes and occupancy."""

from __future__ import annotations

import ctypes
import math
import re
from ctypes import c_int, c_size_t
from dataclasses import dataclass

from hpc_magic.backend import Dim3
from hpc_magic.errors import KernelFault, LaunchError, Unsupported
from hpc_magic.programs import shapes
from hpc_magic.programs.simulated import device, parameters
from hpc_magic.programs.simulated.client import Request
from hpc_magic.programs.simulated.library import Library
from hpc_magic.programs.simulated.memory import Memory
from hpc_magic.programs.simulated.modules import Modules, Unit
from hpc_magic.programs.simulated.observing import Observations
from hpc_magic.programs.simulated.status import Code, Int, Refused, Status, store
from hpc_magic.programs.simulated.streams import Streams
from hpc_magic.simulator.launch import Job
from hpc_magic.simulator.module import Kernel, Label
from hpc_magic.simulator.target import MULTIPROCESSORS

_MAX_DYNAMIC_SHARED_ATTRIBUTE = 8
_USUAL_REGISTERS = 32


@dataclass
class _Kernel:
    unit: Unit
    entry: str
    code: Kernel
    name: str
    parameters: list[parameters.Parameter]
    registers: int
    max_dynamic_shared: int

    @property
    def max_threads(self) -> int:
        sizes = range(shapes.MAX_THREADS, 0, -device.WARP)
        by_registers = next(size for size in sizes if device.resident_blocks(size, self.registers, 0))
        return min(by_registers, self.code.max_threads or by_registers)

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        if not 0 < threads <= self.max_threads or shared_bytes > self.max_dynamic_shared:
            return 0
        return device.resident_blocks(threads, self.registers, self.code.static_shared + shared_bytes)


class Launches:
    """A launch runs to its end before the call returns. Its crash shows at the next call, as on a GPU."""

    def __init__(
        self,
        library: Library,
        status: Status,
        memory: Memory,
        modules: Modules,
        streams: Streams,
        observations: Observations,
        request: Request,
    ) -> None:
        self._library = library
        self._status = status
        self._memory = memory
        self._modules = modules
        self._streams = streams
        self._observations = observations
        self._request = request
        self._kernels: dict[int, _Kernel] = {}

    def _kernel(self, stub: int) -> _Kernel:
        if stub not in self._kernels:
            unit, entry = self._modules.kernel(stub)
            with self._streams.untimed():
                code = unit.module.kernels[entry]
            demangled = self._library.demangle(entry) if entry.startswith("_Z") else entry
            name, described = parameters.describe(demangled, len(code.parameters), self._request.source)
            # A check's unoptimised build needs more registers than the program really does.
            known = self._request.registers if self._observations.mode != "check" else {}
            max_dynamic_shared = shapes.DEFAULT_MAX_SHARED - code.static_shared
            registers = known.get(entry, _USUAL_REGISTERS)
            self._kernels[stub] = _Kernel(unit, entry, code, name, described, registers, max_dynamic_shared)
        return self._kernels[stub]

    def on_launch(
        self,
        stub: int,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        block_x: int,
        block_y: int,
        block_z: int,
        arguments: int,
        shared_bytes: int,
        stream: int,
        cooperative: int,
    ) -> None:
        kernel, grid, block = self._kernel(stub), (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        _check_launch(kernel, grid, block, shared_bytes, bool(cooperative))
        if not cooperative and "envreg1" in kernel.code.specials and kernel.code.executable(block).may_wait:
            problem = f"{kernel.name} waits for its whole grid, which a GPU allows only in cudaLaunchCooperativeKernel."
            self._status.report("warning", "", 0, problem)
        values = _read_arguments(kernel, arguments)
        self._streams.submit(stream, lambda: self._launch(kernel, grid, block, shared_bytes, values))

    def _launch(self, kernel: _Kernel, grid: Dim3, block: Dim3, shared_bytes: int, values: list[bytes]) -> None:
        packed = bytearray(kernel.code.parameter_bytes)
        labels = {}
        for (offset, size), value, parameter in zip(kernel.code.parameters, values, kernel.parameters, strict=True):
            packed[offset : offset + size] = value
            if parameter.is_pointer:
                labels[offset] = Label(parameter.name, parameter.itemsize)
        unwritten = self._memory.unwritten() if self._observations.mode == "check" else []
        with self._streams.untimed():
            windows = [allocation.window for allocation in unwritten]
            observer = self._observations.observer(kernel.entry, kernel.name, kernel.unit.ptx, windows)
            try:
                job = Job(kernel.code, grid, block, bytes(packed), shared_bytes, kernel.name, labels, observer)
            except LaunchError as error:
                raise Refused(Code.CooperativeLaunchTooLarge, str(error)) from None
        finished = self._run(job, kernel, values)
        if observer is not None and finished:
            self._observations.add(kernel.entry, observer)
        reached = (self._memory.find(int.from_bytes(value, "little")) for value in values if len(value) == 8)
        if finished and any(allocation and allocation.kind != "device" for allocation in reached):
            self._streams.unwaited = kernel.name
        for allocation in unwritten:
            allocation.written = True

    def _run(self, job: Job, kernel: _Kernel, values: list[bytes]) -> bool:
        try:
            job.run()
        except KernelFault as fault:
            message = str(fault)
            code = _code_of(message)
            hint = self._explain_pointers(kernel, values) if code == Code.IllegalAddress else ""
            self._status.report("fault", "", code, message + hint)
            self._status.crash = code
        self._streams.hold_output(job.output)
        if job.dropped:
            self._status.report("warning", "", 0, f"{job.dropped} printf calls of {kernel.name} are not shown.")
        return self._status.crash is None

    def _explain_pointers(self, kernel: _Kernel, values: list[bytes]) -> str:
        """A sentence for each pointer argument that no kernel could use."""
        sentences = []
        for parameter, value in zip(kernel.parameters, values, strict=True):
            address = int.from_bytes(value, "little")
            if not parameter.is_pointer or len(value) != 8 or self._memory.find(address):
                continue
            if address == 0:
                problem = "a null pointer. Allocate it with cudaMalloc before the launch"
            elif self._memory.was_freed(address):
                problem = "device memory that has been freed. Call cudaFree after the last launch that uses it"
            elif name := self._modules.variable_name(address):
                problem = f"the host's address for `{name}`. Use {name} in the kernel, or call cudaGetSymbolAddress"
            elif self._library.is_mapped(address):
                problem = (
                    "a host pointer, and a kernel cannot reach host memory. Pass memory from cudaMalloc, filled "
                    "with cudaMemcpy, or from cudaMallocManaged"
                )
            else:
                problem = "a pointer to no memory. Was it given to cudaMalloc?"
            sentences.append(f"\n`{parameter.name}` is {problem}{'' if problem.endswith('?') else '.'}")
        return "".join(sentences)

    def on_unconfigured_launch(self) -> None:
        raise Refused(Code.MissingConfiguration, "it was called with no <<<grid, block>>>.")

    def on_cluster_launch(self) -> None:
        raise Unsupported("cuda:sim has sm_80's features, and so no thread block clusters.")

    def on_exit(self) -> None:
        if name := self._streams.unwaited:
            problem = f"nothing waits for {name}, so on a GPU the host would read its memory too early."
            self._status.report("warning", "", 0, f"{problem} Call cudaDeviceSynchronize() after the launch.")
        self._streams.cudaDeviceSynchronize()
        self._observations.save_all()

    def on_kernel_attributes(
        self, stub: int, shared: int, local: int, max_threads: int, registers: int, max_dynamic_shared: int
    ) -> None:
        kernel = self._kernel(stub)
        store(shared, c_size_t, kernel.code.static_shared)
        store(local, c_size_t, kernel.code.local_bytes)
        store(max_threads, c_int, kernel.max_threads)
        store(registers, c_int, kernel.registers)
        store(max_dynamic_shared, c_int, kernel.max_dynamic_shared)

    def cudaFuncSetAttribute(self, stub: int, attribute: Int, value: Int) -> None:
        kernel = self._kernel(stub)
        if attribute != _MAX_DYNAMIC_SHARED_ATTRIBUTE:  # The others only tune a GPU.
            return
        if not 0 <= value <= (limit := device.MAX_SHARED - kernel.code.static_shared):
            raise Refused(Code.InvalidValue, f"it asks for {value} bytes of shared memory, and the limit is {limit}")
        kernel.max_dynamic_shared = value

    def cudaFuncSetCacheConfig(self, stub: int) -> None:
        self._modules.kernel(stub)

    def cudaFuncSetSharedMemConfig(self, stub: int) -> None:
        self._modules.kernel(stub)

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(self, result: int, stub: int, threads: Int, shared: int) -> None:
        if threads <= 0:
            raise Refused(Code.InvalidValue, f"its block size is {threads}")
        store(result, c_int, self._kernel(stub).resident_blocks(threads, shared))

    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor


def _check_launch(kernel: _Kernel, grid: Dim3, block: Dim3, shared_bytes: int, cooperative: bool) -> None:
    if problem := shapes.shape_problem(grid, block):
        raise Refused(Code.InvalidConfiguration, problem)
    if shared_bytes > kernel.max_dynamic_shared:
        raise Refused(Code.InvalidValue, shapes.shared_problem(shared_bytes, kernel.max_dynamic_shared))
    threads = math.prod(block)
    if threads > (bound := kernel.code.max_threads or threads):
        raise Refused(Code.InvalidValue, f"its block has {threads} threads, and its __launch_bounds__ allow {bound}.")
    if threads > kernel.max_threads:
        problem = f"its block has {threads} threads, and at {kernel.registers} registers each {kernel.max_threads} fit."
        raise Refused(Code.LaunchOutOfResources, problem)
    if cooperative:
        resident = kernel.resident_blocks(threads, shared_bytes) * MULTIPROCESSORS
        if (blocks := math.prod(grid)) > resident:
            problem = f"a cooperative launch keeps all its {blocks} blocks resident, and {resident} fit."
            raise Refused(Code.CooperativeLaunchTooLarge, problem)


def _read_arguments(kernel: _Kernel, arguments: int) -> list[bytes]:
    pointers = (ctypes.c_uint64 * len(kernel.parameters)).from_address(arguments)
    return [ctypes.string_at(pointers[index], size) for index, (_, size) in enumerate(kernel.code.parameters)]


def _code_of(message: str) -> Code:
    """The error that a GPU gives for the fault that the simulator describes."""
    for words, code in (("assert", Code.Assert), ("misaligned", Code.MisalignedAddress), ("trap", Code.LaunchFailure)):
        if re.search(rf"\b{words}", message.partition("\n")[0]):
            return code
    return Code.IllegalAddress
