"""Forks a process for each module of one run, from one that has the run's variables and nothing of Ansible."""

from __future__ import annotations

import os
import selectors
import signal
import socket
from contextlib import ExitStack, suppress

from .forks import Forks, close, set_streams
from .program import Program

LONGEST_PATH = 4096
KILLED = 128 + signal.SIGKILL


def serve(requests: socket.socket) -> Program:
    """A request is a working folder, with the module's three streams and a pipe for its exit code."""
    # Ansible passes on none of the descriptors that the operator was started with.
    close(*(number for number in map(int, os.listdir("/proc/self/fd")) if number > 2 and _is_inherited(number)))
    forks = Forks()
    reported_to: dict[int, list[int]] = {}
    while True:
        is_asked = forks.wait(requests.fileno())
        for module, code in forks.collect().items():
            _report(code, *reported_to.pop(module))
        if not is_asked:
            continue
        folder, pipes, _, _ = socket.recv_fds(requests, LONGEST_PATH, 4)
        if not folder:
            os._exit(0)
        module = forks.fork()
        if module == 0:
            break
        close(*pipes[:2])
        reported_to[module] = pipes[2:]

    requests.close()
    set_streams(*pipes[:3])
    close(*pipes, *(pipe for others in reported_to.values() for pipe in others))
    os.chdir(folder)
    # The shell that Ansible puts before a module sets this.
    os.environ["PWD"] = os.getcwd()
    with open(0, "rb", closefd=False) as given:
        return Program(given.read(), "<stdin>", [""], "")


def _is_inherited(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _report(code: int, errors: int, codes: int) -> None:
    """Tells of a signal as that shell does."""
    with suppress(OSError):
        os.write(codes, bytes([code if code >= 0 else 128 - code]))
        if code < 0 and -code not in (signal.SIGINT, signal.SIGPIPE):
            os.write(errors, f"{signal.strsignal(-code)}\n".encode())
    close(errors, codes)


class Client:
    """What Ansible's workers use."""

    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._variables = dict(os.environb)

    def run(self, source: bytes, folder: bytes) -> tuple[int, bytes, bytes] | None:
        """Returns the exit code, output and errors, or None if the module must be started in the ordinary way."""
        # A plugin may have changed a variable, which a library would have read as it was imported.
        if os.environb != self._variables or not os.path.isdir(folder):
            return None
        (its_input, given), *answers = (os.pipe() for _ in range(4))
        its_ends = [its_input, *(written for _, written in answers)]
        with ExitStack() as own_ends:
            feed = own_ends.enter_context(open(given, "wb"))
            streams = [own_ends.enter_context(open(read, "rb", buffering=0)).fileno() for read, _ in answers]
            try:
                socket.send_fds(self._requests, [os.path.abspath(folder)], its_ends)
            except ConnectionError:
                return None
            finally:
                close(*its_ends)
            # The module prints nothing until it has read all of this.
            with suppress(BrokenPipeError), feed:
                feed.write(source)
            output, errors, code = _read_all(streams)
        return code[0] if code else KILLED, output, errors


def _read_all(pipes: list[int]) -> list[bytes]:
    chunks: dict[int, list[bytes]] = {pipe: [] for pipe in pipes}
    with selectors.PollSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            for ready, _ in selector.select():
                if chunk := os.read(ready.fd, 1 << 16):
                    chunks[ready.fd].append(chunk)
                else:
                    selector.unregister(ready.fd)
    return [b"".join(chunks[pipe]) for pipe in pipes]
