"""An in-order stream that pays for profiling only while it is being timed."""

from __future__ import annotations

from typing import Any

from hpc_magic.backends.opencl.library import cl


class Stream:
    """Commands go to `queue`: the plain one, or from a timed marker until it is next idle, a profiling one."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._profiling: Any = None
        self.plain = self.queue = cl.CommandQueue(context)

    def marker(self, timed: bool) -> Any:
        if timed and self.queue is self.plain:
            if self._profiling is None:
                self._profiling = cl.CommandQueue(
                    self._context, properties=cl.command_queue_properties.PROFILING_ENABLE
                )
            cl.enqueue_barrier(self._profiling, wait_for=[self.marker(False)])
            self.queue = self._profiling
        marker = cl.enqueue_marker(self.queue)
        self.queue.flush()
        return marker

    def finish(self) -> None:
        self.queue.finish()
        self.queue = self.plain
