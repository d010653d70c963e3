"""Forks a run for each folder that the operator names on stdin. `prepared.rs` is the other side."""

from __future__ import annotations

import json
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from . import hooks, libraries, modules
from .forks import Forks, close, set_streams
from .program import Program


class Pipes(NamedTuple):
    lifeline: int
    code: int
    output: int
    errors: int

    @staticmethod
    def open(folder: Path) -> Pipes:
        def take(name: str) -> int:
            # The operator may have given up, and then an open must not wait for it.
            pipe = os.open(folder / name, (os.O_RDONLY if name == "lifeline" else os.O_WRONLY) | os.O_NONBLOCK)
            os.set_blocking(pipe, True)
            (folder / name).unlink()
            return pipe

        return Pipes(*map(take, Pipes._fields))


def serve(operator: str, playbook: str, idle_seconds: float) -> Program:
    if not os.access(operator, os.X_OK):
        sys.exit(f"cannot run {operator}")
    forks = Forks()
    # Unlike sys.stdin, which forked programs inherit, this has no buffer.
    with open(0, "rb", buffering=0, closefd=False) as requests:
        while _await_request(forks, idle_seconds) and (line := requests.readline()) and not libraries.have_changed():
            folder = Path(os.fsdecode(bytes.fromhex(line.decode())))
            pipes = Pipes.open(folder)
            # The answer comes first, so that the operator never starts a run again that has already begun.
            os.write(1, b"\n")
            if forks.fork() == 0:
                return _start(operator, playbook, folder, pipes)
            close(*pipes)
    os.close(1)
    for supervisor in forks.running:
        os.waitpid(supervisor, 0)
    os._exit(0)


def _await_request(forks: Forks, idle_seconds: float) -> bool:
    """Returns False once no run has been under way for that long."""
    while True:
        is_idle = not forks.running
        is_asked = forks.wait(0, idle_seconds if is_idle else None)
        forks.collect()
        if is_asked or is_idle:
            return is_asked


def _start(operator: str, playbook: str, folder: Path, pipes: Pipes) -> Program:
    """Forks the run, and becomes its supervisor."""
    awaited, announced = os.pipe()
    leader = os.fork()
    if leader:
        os.setpgid(leader, leader)
        set_streams(pipes.lifeline, pipes.code, announced)
        os.execv(operator, ["opwright", "adopt", str(leader)])
    nothing = os.open(os.devnull, os.O_RDONLY)
    set_streams(nothing, pipes.output, pipes.errors)
    close(announced, nothing, *pipes)
    # No process may start before the supervisor is there to end it.
    if os.read(awaited, 1) != b"\0":
        os._exit(1)
    os.close(awaited)

    launch = json.loads((folder / "launch").read_bytes())
    (folder / "launch").unlink()
    os.chdir(folder)
    os.environ.update(launch["variables"])
    tempfile.tempdir = None
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        near.close()
        return modules.serve(far)
    far.close()
    hooks.install(modules.Client(near))
    beside = os.path.dirname(os.path.realpath(playbook))
    return Program(Path(playbook).read_bytes(), playbook, [playbook, *launch["arguments"]], beside)
