"""The server's process: imports the simulator once, then forks a child for each program."""

from __future__ import annotations

import os
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from hpc_magic.programs.simulated import hosting
from hpc_magic.programs.simulated.client import Request


def serve(control: socket.socket) -> None:
    """Take requests until the notebook closes the socket. A request is two descriptors: a connection and a pipe."""
    waiting: dict[int, Connection] = {}

    def report_endings(number: int, frame: object) -> None:
        for pid in list(waiting):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with waiting.pop(pid) as connection:
                    connection.send(os.waitstatus_to_exitcode(status))

    # Handlers run only while we wait for a request, so that an exit status never overtakes its process id.
    signal.signal(signal.SIGCHLD, report_endings)
    while True:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        _, descriptors, _, _ = socket.recv_fds(control, 1, 2)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if not descriptors:
            return
        connection, output = Connection(descriptors[0]), descriptors[1]
        request = connection.recv()
        pid = os.fork()
        if pid == 0:
            for inherited in (control, connection, *waiting.values()):
                inherited.close()
            _become_program(request, output)
        os.close(output)
        os.setpgid(pid, pid)
        waiting[pid] = connection
        connection.send(pid)


def _become_program(request: Request, output: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        for descriptor, target in ((os.open(request.stdin, os.O_RDONLY), 0), (os.dup(output), 1), (output, 2)):
            os.dup2(descriptor, target)
            os.close(descriptor)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.chdir(request.directory)
        os.environ.clear()
        os.environ.update(request.environment)
        hosting.run_main(request)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(os.EX_SOFTWARE)


if __name__ == "__main__":
    hosting.prepare()
    serve(socket.socket(fileno=int(sys.argv[1])))
