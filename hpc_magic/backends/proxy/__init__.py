"""A driver in another process: a worker on this machine, or one behind an ipyparallel engine.

The caller's side is `driver` over `session` over a `transport` (`local` or `engine`). The far side is
`server`, which `worker` runs in its own process and `relay` runs on an engine.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpc_magic.backend import DeviceSpec
from hpc_magic.backends.proxy.protocol import EngineLost, WorkerDied, WorkerTimeout, in_worker

if TYPE_CHECKING:
    from hpc_magic.backends.proxy.driver import ProxyDriver
    from hpc_magic.backends.proxy.private import PrivateWorker
    from hpc_magic.backends.proxy.transport import Transport

__all__ = ["EngineLost", "WorkerDied", "WorkerTimeout", "in_worker", "open_driver", "private_worker"]


# Workers import this package too, so the caller's side loads on use.
def open_driver(spec: DeviceSpec) -> ProxyDriver:
    """Open a device in a new worker, on the device's own machine."""
    from hpc_magic.backends.proxy.driver import ProxyDriver

    return ProxyDriver(spec, _transport(spec))


def private_worker(spec: DeviceSpec) -> PrivateWorker:
    """A disposable process on the device's machine, which runs functions."""
    from hpc_magic.backends.proxy.private import PrivateWorker

    return PrivateWorker(_transport(spec), spec.id.rpartition("/")[2])


def _transport(spec: DeviceSpec) -> Transport:
    if spec.machine is not None:
        from hpc_magic.backends.proxy.engine import transport_to

        return transport_to(spec)
    from hpc_magic.backends.proxy.local import LocalTransport

    return LocalTransport()
