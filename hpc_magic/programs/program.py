"""One built program, ready to run on a GPU or on the simulator."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpc_magic import settings
from hpc_magic.cudaapi.session import Session
from hpc_magic.errors import Unsupported, format_bytes
from hpc_magic.hardware.gpus import Gpu
from hpc_magic.hardware.gpus import default as default_gpu
from hpc_magic.programs import process
from hpc_magic.programs.architecture import simulated as simulated_architecture
from hpc_magic.programs.arguments import Arguments
from hpc_magic.programs.build import build
from hpc_magic.programs.failures import Verdict, judge
from hpc_magic.programs.files import PROGRAM_FILE, RUNTIME_FILE, Binary, as_cited
from hpc_magic.programs.simulated import hosting
from hpc_magic.programs.simulated.client import start_python, starter
from hpc_magic.programs.simulated.hosting import Request
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import Source
from hpc_magic.text import without_comments

if TYPE_CHECKING:
    from hpc_magic.core.device import Device

MAX_OUTPUT = 8 << 20
_READS_INPUT = re.compile(r"\b(?:scanf\s*\(|cin\s*>>|getline\s*\(\s*(?:std::)?cin\b)")


@dataclass(frozen=True)
class Program:
    """`source` holds every file that a message may cite. `observe` is None, `check`, `trace`, `predict` or `debug`."""

    folder: Path
    binary: Binary
    source: Source
    device: Device
    observe: str | None
    describe: Callable[[], Declarations]
    gpu: Gpu
    simulated_architecture: int

    @property
    def reads_input(self) -> bool:
        """Whether its text reads standard input."""
        texts = [self.source.text, *(header.code for header in self.source.headers)]
        return any(_READS_INPUT.search(without_comments(text)) for text in texts)

    def results(self) -> list[Any]:
        """After a run with `observe`, its result for each kernel. Reports with findings come last."""
        if self.observe == "debug":
            from hpc_magic.analysis.debug.launches import Launches

            return [launches] if (launches := Launches(self.folder)) else []
        found = [pickle.loads(path.read_bytes()) for path in sorted(self.folder.glob("*.pickle"))]
        if self.observe != "check":
            return found
        from hpc_magic.programs.host_report import host_report

        # It is worth showing for what it found, or to say that something was checked.
        if (of_host := host_report(self.folder, self.source)) is not None and not (of_host.ok and found):
            found.append(of_host)
        return sorted(found, key=lambda report: not report.ok)

    def run(
        self,
        write: Callable[[str], object],
        stdin: bytes | None = None,
        profiler: Sequence[str] = (),
        words: Sequence[str] = (),
        keeps_going: bool = False,
    ) -> Verdict:
        """Run it to its end, passing its output to `write` as it comes. `profiler` is a command to run it under."""
        path, input_file = self.folder / PROGRAM_FILE, self.folder / "stdin"
        input_file.write_bytes(stdin or b"")
        request = self.request([str(path), *words], str(input_file), keeps_going)
        if self.device.kind == "simulator":
            child = starter().start(request)
        else:
            child = process.start(
                [*profiler, *request.arguments], _with_gpu_first(request.environment, self.device), input_file
            )
        return self.verdict(process.follow(child, _limited(write)))

    def run_attached(self, command_line: Sequence[str], keeps_going: bool) -> int:
        """Run it on the simulator with this process's own input, output and interrupts. Returns its exit status."""
        (self.folder / "request").write_bytes(pickle.dumps(self.request(list(command_line), None, keeps_going)))
        with start_python(hosting.__name__, str(self.folder / "request")) as child:
            try:
                return child.wait()
            finally:
                child.kill()

    def request(self, command_line: list[str], stdin: str | None, keeps_going: bool = False) -> Request:
        """What the process of a new run is told. With no `stdin` it is attached, as in a shell."""
        (self.folder / "log").unlink(missing_ok=True)
        session = Session(
            source=self.source,
            describe=self.describe,
            registers=self.binary.registers,
            observe=self.observe,
            gpu=self.gpu,
            observations=str(self.folder),
            device_name=self.device.name,
            device_memory=self.device.memory,
            architecture=self.simulated_architecture,
            keeps_going=keeps_going,
            waits_at_exit=stdin is not None,
        )
        runtime = str(self.folder / RUNTIME_FILE) if self.binary.runtime else None
        environment = {**os.environ, settings.PROGRAM_LOG.name: str(self.folder / "log")}
        return Request(str(self.folder / PROGRAM_FILE), runtime, command_line, stdin, os.getcwd(), environment, session)

    def verdict(self, status: int = 0) -> Verdict:
        """What went wrong in a run that ended with this status, or so far in one that was interrupted."""
        return judge(self.folder / "log", self.folder / PROGRAM_FILE, self.source, status)


@contextlib.contextmanager
def built(
    sources: Sequence[Source],
    arguments: Arguments,
    device: Device,
    observe: str | None = None,
    gpu: Gpu | None = None,
    attached: bool = False,
) -> Iterator[Program]:
    """Build one program for `device`, which must be the simulator for `observe`, or if it is to run `attached`."""
    if device.framework != "cuda" or "/" in device.id:
        raise Unsupported(f"A program with main() runs on this machine's CUDA devices, not on {device.id}.")
    architecture = None if device.kind == "simulator" else str(device.info["arch"])
    if architecture is None and not attached:
        starter().warm_up()  # It starts while the compiler works.
    made = build(list(sources), arguments, architecture, observe if observe in ("check", "debug") else "run")
    with tempfile.TemporaryDirectory(prefix="hpc_magic_", ignore_cleanup_errors=True) as folder:
        made.binary.save(Path(folder))
        cited, simulated = as_cited(made.sources), simulated_architecture(made.sources)
        yield Program(Path(folder), made.binary, cited, device, observe, made.describe, gpu or default_gpu(), simulated)


def _with_gpu_first(environment: dict[str, str], device: Device) -> dict[str, str]:
    """Programs use GPU 0 unless they choose, so number the chosen one 0."""
    from hpc_magic.core.registry import devices

    index = int(device.id.partition(":")[2])
    if index == 0:
        return environment
    listed = settings.CUDA_VISIBLE_DEVICES.value
    visible = listed.split(",") if listed else [str(number) for number in range(len(devices("cuda", "gpu")))]
    return {**environment, settings.CUDA_VISIBLE_DEVICES.name: ",".join([visible.pop(index), *visible])}


def _limited(write: Callable[[str], object]) -> Callable[[str], None]:
    """A program that prints without end must not take the notebook down with it."""
    room = MAX_OUTPUT

    def write_some(text: str) -> None:
        nonlocal room
        if room >= 0:
            write(text[:room])
            room -= len(text)
            if room < 0:
                write(f"\n[Output past {format_bytes(MAX_OUTPUT)} is not shown. Write large results to a file.]\n")

    return write_some
