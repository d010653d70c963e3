"""What a process needs that forks a child for each request."""

from __future__ import annotations

import os
import select
import signal
from contextlib import suppress


class Forks:
    def __init__(self) -> None:
        self.running: set[int] = set()
        # A handler would miss a signal that comes just before a wait begins. A byte in a pipe is never missed.
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def fork(self) -> int:
        """Returns the child's number, or 0 in the child, which keeps nothing of this."""
        child = os.fork()
        if child:
            self.running.add(child)
        else:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
            close(self._woken, self._wake)
        return child

    def wait(self, requests: int, seconds: float | None = None) -> bool:
        """Returns whether a request has come. It also returns when a child has ended."""
        ready = select.select([requests, self._woken], [], [], seconds)[0]
        self._drain()
        return requests in ready

    def collect(self) -> dict[int, int]:
        """Returns the exit code of each child that has ended, which is negative for a signal."""
        codes = {}
        while self.running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            self.running.discard(ended[0])
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        if not self.running:
            # The signal of the last child must not end a later wait.
            self._drain()
        return codes

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._woken, 4096)


def set_streams(*streams: int) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)


def close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
