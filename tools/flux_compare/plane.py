"""A control plane with Flux's CRDs, and the controllers of either side."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from local_cluster import Cluster, Json, Mirror, SetupError, cpu_seconds, local_get, reserve_port, run

from . import workloads

Side = Literal["flux", "opwright"]
T = TypeVar("T")

CONTROL_PLANE = Path(__file__).resolve().parent.parent / "control-plane"
SOURCES = "source.toolkit.fluxcd.io/v1"
KINDS = {
    "HelmRelease": ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
    "Kustomization": ("kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
    "HelmRepository": (SOURCES, "helmrepositories"),
    "HelmChart": (SOURCES, "helmcharts"),
    "GitRepository": (SOURCES, "gitrepositories"),
    "OCIRepository": (SOURCES, "ocirepositories"),
}


@dataclass(frozen=True)
class Setup:
    """What the command line gives."""

    flux: Path
    crds: list[Path]
    opwright: Path
    patience: float
    logs: Path | None
    measured: list[Side]


class Plane:
    def __init__(self, setup: Setup, folder: Path, cluster: Cluster) -> None:
        self.setup, self.folder, self.cluster = setup, folder, cluster
        self.mirrors = {kind: Mirror(cluster, f"/apis/{api}/{plural}") for kind, (api, plural) in KINDS.items()}

    def wait(self, find: Callable[[], T | None], patience: float | None = None) -> T | None:
        """The first answer that is not empty, or None once patience runs out."""
        deadline = time.monotonic() + (patience or self.setup.patience)
        while not (found := find()):
            if time.monotonic() > deadline:
                return None
            time.sleep(0.05)
        return found

    def items(self, root: str, namespace: str, plural: str, query: str = "") -> list[Json]:
        listed: list[Json] = self.cluster.call("GET", f"{root}/namespaces/{namespace}/{plural}{query}")["items"]
        return listed


@contextmanager
def control_plane(setup: Setup) -> Iterator[Plane]:
    with tempfile.TemporaryDirectory(prefix="flux-compare-") as name, ExitStack() as cleanup:
        folder = Path(name)
        cleanup.callback(run, CONTROL_PLANE, "down", folder)
        controllers = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,pvc-protection"
        run(CONTROL_PLANE, "up", folder, env=os.environ | {"CONTROLLERS": controllers})
        cluster = Cluster(folder)
        cleanup.callback(setattr, cluster, "closed", True)
        files = [f"--filename={path}" for path in setup.crds]
        run("kubectl", "create", *files, env=cluster.env)
        run("kubectl", "wait", "--for=condition=Established", "--timeout=2m", *files, env=cluster.env)
        workloads.simulate(cluster)
        yield Plane(setup, folder, cluster)


class Controllers:
    """Flux's `programs` or our one. `flags` are for all of Flux's, and `helm_flags` for helm-controller."""

    def __init__(
        self,
        plane: Plane,
        side: Side,
        name: str,
        flags: Sequence[str] = (),
        helm_flags: Sequence[str] = (),
        programs: Sequence[str] = ("source-controller", "helm-controller"),
    ) -> None:
        self.plane, self.side, self.name, self.programs = plane, side, name, programs
        self.flags, self.helm_flags = list(flags), list(helm_flags)
        self.home = plane.folder / f"{side}-{name}"
        (self.home / "storage").mkdir(parents=True, exist_ok=True)
        self.reserved = [reserve_port() for _ in range(1 + len(programs))]
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self, once_sources_run: Callable[[], object] = lambda: None) -> None:
        setup = self.plane.setup
        storage, *probes = (reserved.getsockname()[1] for reserved in self.reserved)
        serving = [f"--storage-{flag}=127.0.0.1:{storage}" for flag in ("addr", "adv-addr")]
        serving.append(f"--storage-path={self.home / 'storage'}")
        commands = [(setup.opwright, ["run", "--builtin=flux", *serving, *self.helm_flags])]
        if self.side == "flux":
            # By default Flux looks at what it waits for only every 30 s.
            eager = ["--requeue-dependency=2s"]
            own = {"source-controller": serving, "helm-controller": self.helm_flags}
            commands = [(setup.flux / program, own.get(program, []) + eager) for program in self.programs]
        env = {"KUBECONFIG": str(self.plane.folder / "operator.kubeconfig"), "HOME": str(self.home)}
        for (program, arguments), probe in zip(commands, probes, strict=False):
            log = (setup.logs or self.home) / f"{self.name}-{program.name}.log"
            listeners = [f"--health-addr=127.0.0.1:{probe}", "--metrics-addr=0"]
            with log.open("a") as output:
                process = subprocess.Popen(
                    [str(program), *arguments, *self.flags, *listeners],
                    cwd=self.home,
                    env=env | {"TMPDIR": str(self.home)},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            self.processes.append(process)
            self._wait_until_up(process, probe, log)
            if len(self.processes) == 1:
                once_sources_run()

    def _wait_until_up(self, process: subprocess.Popen[bytes], probe: int, log: Path) -> None:
        has_ended_waiting = self.plane.wait(lambda: process.poll() is not None or bool(local_get(probe, "/readyz")))
        if not has_ended_waiting or process.poll() is not None:
            raise SetupError(f"{log.stem} did not start: {log.read_text()[-500:]}")

    def cpu_seconds(self, only: Sequence[subprocess.Popen[bytes]] = ()) -> float:
        return sum(cpu_seconds(process.pid) for process in only or self.processes)

    def peak_mib(self, only: Sequence[subprocess.Popen[bytes]] = ()) -> float:
        """The sum of each process's own peak of resident memory."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in only or self.processes)
        return sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) / 1024

    def stop(self) -> None:
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()

    @contextmanager
    def running(self, once_sources_run: Callable[[], object] = lambda: None) -> Iterator[Controllers]:
        try:
            self.start(once_sources_run)
            yield self
        finally:
            self.stop()
