"""The runtime's launches, kernel attributes and occupancy."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_size_t
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hpc_magic.backend import Dim3
from hpc_magic.cudaapi import shapes
from hpc_magic.cudaapi.declaring import Int
from hpc_magic.cudaapi.device import Device
from hpc_magic.cudaapi.library import Library
from hpc_magic.cudaapi.memory import Memory
from hpc_magic.cudaapi.modules import Modules
from hpc_magic.cudaapi.observing import Observations
from hpc_magic.cudaapi.races import Races
from hpc_magic.cudaapi.results import Results
from hpc_magic.cudaapi.status import SKIPPED, Code, Refused, Status, store
from hpc_magic.cudaapi.streams import Streams
from hpc_magic.errors import FaultKind, KernelFault, LaunchError
from hpc_magic.ptx import names
from hpc_magic.simulator import naming
from hpc_magic.simulator.launch import Job
from hpc_magic.simulator.machine import DoesNotFit, Limit, Machine
from hpc_magic.simulator.module import Kernel
from hpc_magic.simulator.order import Order
from hpc_magic.simulator.runtime.abi import MAX_CLUSTER
from hpc_magic.simulator.target import MULTIPROCESSOR

if TYPE_CHECKING:
    from hpc_magic.analysis.predict import Prediction

_MAX_DYNAMIC_SHARED_ATTRIBUTE, _LARGE_CLUSTERS_ATTRIBUTE = 8, 14
_CODE_OF_FAULT: dict[FaultKind | None, Code] = {
    FaultKind.OUT_OF_BOUNDS: Code.IllegalAddress,
    FaultKind.MISALIGNED: Code.MisalignedAddress,
    FaultKind.LOCAL_ATOMIC: Code.InvalidAddressSpace,
    FaultKind.ASSERTION: Code.Assert,
}
_CODE_OF_LIMIT: dict[Limit, Code] = {
    "launch bounds": Code.InvalidValue,
    "registers": Code.LaunchOutOfResources,
    "resident blocks": Code.CooperativeLaunchTooLarge,
}


@dataclass
class _Kernel:
    code: Kernel
    name: str
    max_dynamic_shared: int
    max_cluster: int = shapes.PORTABLE_CLUSTER


class Launches:
    """A launch runs to its end before the call returns. Its crash shows at the next call, as on a GPU."""

    def __init__(
        self,
        library: Library,
        machine: Machine,
        status: Status,
        memory: Memory,
        modules: Modules,
        streams: Streams,
        observations: Observations,
        results: Results,
        races: Races,
        device: Device,
    ) -> None:
        self._device = device
        self._races = races
        self._results = results
        self._library = library
        self._status = status
        self._memory = memory
        self._modules = modules
        self._streams = streams
        self._observations = observations
        self._machine = machine
        self._kernels: dict[int, _Kernel] = {}

    def _kernel(self, stub: int) -> _Kernel:
        if stub not in self._kernels:
            unit, entry = self._modules.kernel(stub)
            with self._streams.untimed():
                code = unit.module.kernels[entry]
            self._kernels[stub] = _Kernel(code, names.spelled(entry), shapes.DEFAULT_MAX_SHARED - code.static_shared)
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
        cluster: int,
    ) -> None:
        kernel, grid, block = self._kernel(stub), (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        if problem := shapes.shape_problem(grid, block):
            raise Refused(Code.InvalidConfiguration, problem)
        if (fixed := kernel.code.static_shared) > shapes.DEFAULT_MAX_SHARED:  # nvcc would not have built it.
            problem = f"its __shared__ arrays take {fixed} bytes, and the limit is {shapes.DEFAULT_MAX_SHARED}"
            raise Refused(Code.InvalidValue, f"{problem}. Use smaller tiles, or an extern __shared__ array.")
        if shared_bytes > kernel.max_dynamic_shared:
            raise Refused(Code.InvalidValue, shapes.shared_problem(shared_bytes, kernel.max_dynamic_shared))
        order = Order(kernel.code, kernel.name, grid, block, shared_bytes)
        order = replace(order, keeps_going=self._status.keeps_going, pending_launches=self._device.pending_launches)
        if cluster or kernel.code.function.cluster:
            order = replace(order, cluster=_cluster_of(kernel, grid, cluster))
        with self._streams.untimed():
            self._require_fit(order, bool(cooperative))
        values = _read_arguments(kernel.code, arguments)
        self._streams.submit(stream, lambda: self._launch(order, values))

    def _require_fit(self, order: Order, cooperative: bool) -> None:
        try:
            self._machine.require_block_fits(order)
            if cooperative or order.kernel.waits_for_grid(order.block):
                self._machine.require_grid_fits(order)
        except DoesNotFit as refusal:
            raise Refused(_CODE_OF_LIMIT[refusal.limit], str(refusal)) from None
        if not cooperative and order.kernel.waits_for_grid(order.block):
            problem = f"{order.name} waits for its whole grid, which a GPU allows only in cudaLaunchCooperativeKernel."
            self._status.report("warning", "", 0, problem)

    def _launch(self, order: Order, values: list[bytes]) -> None:
        entry, packed = order.kernel.function.name, bytearray(order.kernel.parameter_bytes)
        for (offset, size), value in zip(order.kernel.parameters, values, strict=True):
            packed[offset : offset + size] = value
        with self._streams.untimed():
            prediction = self._predict(order, bytes(packed))
            self._find_races(order, bytes(packed))
            problems = self._unusable_pointers(order.kernel, values) if self._observations.mode == "check" else ""
            observer = self._observations.observer(entry, order.name, self._results.partly_set(), problems)
            job = self._machine.job(replace(order, observer=observer), bytes(packed))
            scene = self._observations.scene(job)
            self._observations.keep(scene)
        finished = self._run(job, order, values)
        if finished:
            self._observations.add(entry, observer, prediction, scene)
        else:
            self._observations.keep(scene, has_faulted=True)
        reached = (self._memory.find(int.from_bytes(value, "little")) for value in values if len(value) == 8)
        if finished and any(allocation and allocation.kind != "device" for allocation in reached):
            self._streams.unwaited = order.name
        if finished:
            self._results.launched(order.kernel, order.name, bytes(packed), bool(job.output))

    def _find_races(self, order: Order, parameters: bytes) -> None:
        """It takes a dry run, so only where another stream or the host could race with the launch."""
        if not (self._races.is_on and (self._streams.are_several or self._may_use_host_memory(parameters))):
            return
        if not _can_run_dry(order):
            return
        from hpc_magic.cudaapi.footprints import Footprint

        footprint = Footprint(self._memory, order.name)
        try:
            self._machine.job(replace(order, observer=footprint, dry=True), parameters).run()
        except KernelFault:  # The launch itself meets it too, and reports it.
            return
        for access in footprint.accesses():
            self._races.add(access)
        if footprint.may_signal_host():
            self._races.wait()

    def _may_use_host_memory(self, parameters: bytes) -> bool:
        words = (int.from_bytes(parameters[at : at + 8], "little") for at in range(0, len(parameters), 8))
        reached = [*filter(None, map(self._memory.reached_by, words)), *self._memory.variables()]
        return any(allocation.kind != "device" for allocation in reached)

    def _predict(self, order: Order, parameters: bytes) -> Prediction | None:
        try:
            return self._observations.predict(order, lambda dry: self._machine.job(dry, parameters).run())
        except KernelFault:  # The launch itself meets it too, and reports it.
            return None
        except LaunchError as refusal:
            self._status.report("warning", "", 0, f"there is no prediction for this launch. {refusal}")
            return None

    def _run(self, job: Job, order: Order, values: list[bytes]) -> bool:
        try:
            job.run()
        except KernelFault as fault:
            code = _CODE_OF_FAULT.get(fault.kind, Code.LaunchFailure)
            hint = self._unusable_pointers(order.kernel, values) if fault.kind == FaultKind.OUT_OF_BOUNDS else ""
            self._status.report_in_kernel("fault", fault.place, code, f"{fault}{hint}")
            self._status.crash = code
        if job.overrun:
            self._status.report_overrun(f"{job.overrun}\n{SKIPPED}", job.overrun.place)
        self._streams.hold_output(job.output)
        if job.dropped:
            self._status.report("warning", "", 0, f"{job.dropped} printf calls of {order.name} are not shown.")
        return self._status.crash is None

    def _unusable_pointers(self, kernel: Kernel, values: list[bytes]) -> str:
        """A sentence for each pointer argument that no kernel could use."""
        sentences = []
        pointers = [
            (pointer.name, int.from_bytes(value[offset : offset + 8], "little"))
            for index, value in enumerate(values)
            for offset, pointer in naming.argument(kernel, index).pointers.items()
        ]
        for pointer, address in pointers:
            if self._memory.reached_by(address):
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
            sentences.append(f"\n`{pointer}` is {problem}{'' if problem.endswith('?') else '.'}")
        return "".join(sentences)

    def on_unconfigured_launch(self) -> None:
        raise Refused(Code.MissingConfiguration, "it was called with no <<<grid, block>>>.")

    def on_exit(self) -> None:
        if name := self._streams.unwaited:
            problem = f"nothing waits for {name}, so on a GPU the host would read its memory too early."
            self._status.report("warning", "", 0, f"{problem} Call cudaDeviceSynchronize() after the launch.")
        if lost := self._streams.lose_output().strip().partition("\n")[0][:80]:
            problem = f"nothing waits for the kernel that prints {lost!r}, so its output is lost, as on a GPU."
            self._status.report("warning", "", 0, f"{problem} Call cudaDeviceSynchronize() after the launch.")
        self._streams.cudaDeviceSynchronize()
        if self._status.crash is None:
            self._results.report_unused()
        self._observations.save_all()

    def on_kernel_attributes(
        self, stub: int, shared: int, local: int, max_threads: int, registers: int, max_dynamic_shared: int
    ) -> None:
        kernel = self._kernel(stub)
        store(shared, c_size_t, kernel.code.static_shared)
        store(local, c_size_t, kernel.code.local_bytes)
        store(max_threads, c_int, kernel.code.largest_block)
        store(registers, c_int, kernel.code.registers)
        store(max_dynamic_shared, c_int, kernel.max_dynamic_shared)

    def cudaFuncSetAttribute(self, stub: int, attribute: Int, value: Int) -> None:
        kernel = self._kernel(stub)
        if attribute == _LARGE_CLUSTERS_ATTRIBUTE:
            kernel.max_cluster = MAX_CLUSTER if value else shapes.PORTABLE_CLUSTER
        if attribute != _MAX_DYNAMIC_SHARED_ATTRIBUTE:  # The others only tune a GPU.
            return
        if not 0 <= value <= (limit := MULTIPROCESSOR.shared_per_block - kernel.code.static_shared):
            raise Refused(Code.InvalidValue, f"it asks for {value} bytes of shared memory, and the limit is {limit}")
        kernel.max_dynamic_shared = value

    def cudaFuncSetCacheConfig(self, stub: int) -> None:
        self._modules.kernel(stub)

    def cudaFuncSetSharedMemConfig(self, stub: int) -> None:
        self._modules.kernel(stub)

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(self, result: int, stub: int, threads: Int, shared: int) -> None:
        if threads <= 0:
            raise Refused(Code.InvalidValue, f"its block size is {threads}")
        kernel = self._kernel(stub)
        store(result, c_int, kernel.code.resident_blocks(threads, shared) if shared <= kernel.max_dynamic_shared else 0)

    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor


def _cluster_of(kernel: _Kernel, grid: Dim3, given: int) -> Dim3:
    """`given` is the address of the launch's own attribute, or 0."""
    fixed = kernel.code.function.cluster
    x, y, z = (ctypes.c_uint * 3).from_address(given) if given else fixed or (1, 1, 1)
    if problem := shapes.cluster_problem(grid, (x, y, z), fixed, kernel.max_cluster):
        raise Refused(Code.InvalidClusterSize, problem)
    return x, y, z


def _can_run_dry(order: Order) -> bool:
    """A dry run would keep its changes to the heap, and a cluster's blocks would not see each other's memory."""
    host_calls = (each for each in order.kernel.graph.instructions() if each.op == "host")
    return order.together == 1 and not any(each.modifier("malloc", "free") for each in host_calls)


def _read_arguments(kernel: Kernel, arguments: int) -> list[bytes]:
    pointers = (ctypes.c_uint64 * len(kernel.parameters)).from_address(arguments)
    return [ctypes.string_at(pointers[index], size) for index, (_, size) in enumerate(kernel.parameters)]
