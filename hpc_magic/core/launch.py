"""A kernel with a shape and options, ready to be called."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hpc_magic.backend import DeviceSpec, Geometry, Launcher
from hpc_magic.core import arguments, registry, shapes, torch_streams
from hpc_magic.core.call import Call
from hpc_magic.core.conversion import Local
from hpc_magic.core.device import Device
from hpc_magic.core.locking import lock
from hpc_magic.core.queue import Event, Queue, Stream, as_events
from hpc_magic.core.repeater import Repeater, can_repeat
from hpc_magic.errors import ArgumentError, LaunchError, Unsupported
from hpc_magic.hardware import gpus
from hpc_magic.hardware.gpus import Gpu
from hpc_magic.signature import Signature
from hpc_magic.source import FOR_CLUSTERS, GUARDED

if TYPE_CHECKING:
    from hpc_magic.analysis.bench import Timing
    from hpc_magic.analysis.check import Report
    from hpc_magic.analysis.debug import Recording
    from hpc_magic.analysis.predict import Occupancy, Prediction
    from hpc_magic.analysis.trace import Trace
    from hpc_magic.core.kernel import Kernel

_DERIVED_KEPT = 16


@dataclass(frozen=True)
class Options:
    """What `on`, `after`, `sample`, `timing`, `like` and `guarded` set."""

    queue: Queue | None = None
    after: tuple[Event, ...] = ()
    sample: int | tuple[Any, ...] | None = None
    bytes: float | None = None
    flops: float | None = None
    cold: bool = False
    gpu: Gpu | None = None
    guarded: bool = False


class Launch:
    """`launch(*args, **by_name)` queues the kernel and returns an `Event`. Its methods return new launches."""

    # `__call__` is a slot, so that a repeated launch runs its generated function with no frame in between.
    __slots__ = (
        "__call__", "__weakref__", "_derived", "_geometry", "_kernel", "_launcher", "_options", "_route", "_shape"
    )  # fmt: skip
    __call__: Callable[..., Event]
    _route: Any
    """What the generated function queues the kernel with."""

    def __init__(self, kernel: Kernel, shape: shapes.Shape, options: Options = Options()) -> None:
        self._kernel = kernel
        self._shape = shape
        self._options = options
        self._geometry: tuple[Signature, Geometry] | None = None
        self._launcher: tuple[Signature, Stream, Launcher] | None = None
        self._derived: dict[object, Launch] | None = None
        self.__call__ = self._run_checked

    @property
    def kernel(self) -> Kernel:
        """The kernel that it runs."""
        return self._kernel

    @property
    def device(self) -> Device:
        """Where it would run now."""
        queue = self._options.queue
        return self._kernel.device if queue is None else queue.device

    def on(self, target: Device | Queue | str) -> Launch:
        """The same launch on another device or queue."""
        queue = target if isinstance(target, Queue) else registry.device(target)._default_queue
        if self._derived is not None and queue in self._derived:
            return self._derived[queue]
        self._kernel._module._require_runs_on(queue.device)
        return self._derive(queue, self._with(queue=queue))

    def cluster(self, blocks: int | tuple[int, ...]) -> Launch:
        """The same launch in clusters of this many blocks, (x, y, z), which can reach each other's shared memory."""
        shape = shapes.in_clusters(self._shape, self._kernel.language, blocks)
        return (self._derived or {}).get(shape) or self._derive(shape, Launch(self._kernel, shape, self._options))

    def guarded(self) -> Launch:
        """The same launch with its accesses checked on the GPU. An overrun is skipped, and raises `KernelFault`."""
        return (self._derived or {}).get("guarded") or self._derive("guarded", self._with(guarded=True))

    def after(self, *events: Event | Iterable[Event]) -> Launch:
        """The same launch, started only once `events` are done."""
        added = tuple(event for each in events for event in as_events(each))
        return self._with(after=self._options.after + added)

    def sample(self, blocks: int | Iterable[Any]) -> Launch:
        """Limit `check`, `trace` and `debug` to this many blocks, or to the listed ones."""
        chosen = tuple(blocks) if isinstance(blocks, Iterable) else shapes.whole(blocks, "number of blocks")
        if not chosen:
            raise LaunchError("A sample needs at least one block.")
        return self._with(sample=chosen)

    def timing(self, *, bytes: float | None = None, flops: float | None = None, cold: bool | None = None) -> Launch:
        """Tell `bench` the bytes moved and the flops done, and whether to empty the caches before each run."""
        given = {"bytes": bytes, "flops": flops, "cold": cold}
        for name in ("bytes", "flops"):
            count = given[name]
            if count is not None and (isinstance(count, str) or not 0 <= count < float("inf")):
                raise ArgumentError(f"{name}= is a count, so it cannot be {count!r}.")
        return self._with(**{name: value for name, value in given.items() if value is not None})

    def like(self, gpu: Gpu | str | os.PathLike[str]) -> Launch:
        """Choose the GPU of `predict` and `occupancy`: one of `hpc.gpus()`, its name, or a calibration's file."""
        return self._with(gpu=gpus.find(gpu))

    def occupancy(self, /, *args: Any, **by_name: Any) -> Occupancy:
        """How many blocks a multiprocessor holds, and why. Only templates and `hpc.local` need the arguments."""
        from hpc_magic.analysis.predict import occupancy

        return occupancy(self, args, by_name)

    def predict(self, /, *args: Any, **by_name: Any) -> Prediction:
        """Predict the kernel's time on a real GPU, what bounds it, and what to change. It leaves the data as it was."""
        from hpc_magic.analysis.predict import predict

        return predict(self, args, by_name)

    def check(self, /, *args: Any, **by_name: Any) -> Report:
        """Run on the simulator, on copies, and report races, overruns and other mistakes."""
        from hpc_magic.analysis.check import check

        return check(self, args, by_name)

    def debug(self, /, *args: Any, **by_name: Any) -> Recording:
        """Record a run on the simulator, on copies, to step through any thread and ask where a value came from."""
        from hpc_magic.analysis.debug import record

        return record(self, args, by_name)

    def trace(self, /, *args: Any, **by_name: Any) -> Trace:
        """Run on the simulator, on copies, and count each line's memory traffic, branches and flops."""
        from hpc_magic.analysis.trace import trace

        return trace(self, args, by_name)

    def bench(self, /, *args: Any, **by_name: Any) -> Timing:
        """Time the kernel on its device's own clock, on copies."""
        from hpc_magic.analysis.bench import bench

        return bench(self, args, by_name)

    def __repr__(self) -> str:
        return f"<Launch of {self._kernel.name}: {self._shape}; call it with its arguments to run it>"

    def _repr_html_(self) -> str:
        from hpc_magic.notebook.display.kernel_reprs import launch_html

        return str(launch_html(self))

    def _with(self, **changes: Any) -> Launch:
        return Launch(self._kernel, self._shape, dataclasses.replace(self._options, **changes))

    def _derive(self, key: object, launch: Launch) -> Launch:
        """Keep `launch`, so that `k[...].on(queue)(...)` in a loop is one launch repeated."""
        if self._derived is None or len(self._derived) >= _DERIVED_KEPT:
            self._derived = {}
        self._derived[key] = launch
        if (repeater := self._kernel._repeaters.get(launch._family())) is not None:
            repeater.adopt(launch)
        return launch

    def _family(self) -> object:
        """What launches that can share a repeater have in common. None for one that cannot be repeated."""
        options = self._options
        if (
            options.after
            or options.sample is not None
            or options.guarded
            or (options.queue and options.queue.out_of_order)
        ):
            return None
        return self._shape[2:], len(self._shape.grid or self._shape.size or ()), options.queue

    def _prepare(
        self, args: Sequence[Any], named: Mapping[str, Any], device: Device, variant: tuple[str, ...] = ()
    ) -> Call:
        """Compile for `device`, with the extra compiler options `variant`, and check shape and arguments."""
        if self._options.guarded and not variant:
            variant = guard_options(self._kernel.language, device._spec)
        with lock:
            program, signature = self._kernel._compiled_for(device, args, named, variant + self._features(device))
            given = arguments.in_order(signature, args, named)
            if self._geometry is None or self._geometry[0] is not signature:
                self._geometry = signature, shapes.resolve(self._shape, signature, device._spec)
            local_bytes = sum(value.nbytes for value in given if isinstance(value, Local))
            shapes.check_shared_memory(signature, device._spec, self._shape.shared_bytes + local_bytes)
            checked = arguments.check(signature, given, device)
            return Call(self._kernel._module, device, program, signature, self._geometry[1], checked)

    def _features(self, device: Device) -> tuple[str, ...]:
        """Code for clusters is often under `#if __CUDA_ARCH__ >= 900`, and must not be left out silently."""
        if not self._shape.cluster or device.kind != "simulator":
            return ()
        texts = self._kernel._module._source.texts
        return (FOR_CLUSTERS,) if any("__CUDA_ARCH__" in text for text in texts) else ()

    def _run_checked(self, /, *args: Any, **named: Any) -> Event:
        options = self._options
        if options.sample is not None:
            raise LaunchError("sample() limits check and trace only. To run the kernel, leave it out.")
        with lock:
            queue = options.queue or self._kernel.device._default_queue
            stream = torch_streams.current(queue.device) if queue is queue.device._default_queue else next(queue._turns)
            if is_captured := stream.is_capturing():
                signature = self._kernel._compiled_for(queue.device, args, named)[1]
                given = arguments.in_order(signature, args, named)
                torch_streams.refuse_waiting(signature, arguments.converted(signature, given))
            call = self._prepare(args, named, queue.device)
            if call.is_empty:
                return call.submit(stream, after=options.after)
            if is_captured:
                torch_streams.prepare_capture(call)
            launcher = self._launcher_for(call, stream)
            event = call.submit(stream, launcher, options.after)
            if not is_captured and (family := self._family()) is not None and can_repeat(call, stream):
                self._repeat_quickly(family, call, arguments.in_order(call.signature, args, named), stream, launcher)
            return event

    def _repeat_quickly(self, family: object, call: Call, given: list[Any], stream: Stream, launcher: Launcher) -> None:
        repeaters = self._kernel._repeaters
        if family not in repeaters or not repeaters[family].serves(call, given, stream):
            if len(repeaters) >= _DERIVED_KEPT:
                repeaters.clear()
            repeaters[family] = Repeater(self, call, given, stream, launcher)
        repeaters[family].take(self, launcher)

    def _launcher_for(self, call: Call, stream: Stream) -> Launcher:
        known = self._launcher
        if known is None or known[0] is not call.signature or known[1] is not stream:
            known = self._launcher = call.signature, stream, call.make_launcher(stream)
        return known[2]


def guard_options(language: str, spec: DeviceSpec) -> tuple[str, ...]:
    """What compiles a kernel with guards for this device. A simulator always has them."""
    if spec.kind != "simulator" and spec.framework != "cuda":
        raise Unsupported(
            f"guarded() is for CUDA kernels, not {language}. Use check(...), which finds the same and more."
        )
    return () if spec.kind == "simulator" else (GUARDED,)
