"""What each side spends on many releases, on many versions of one chart, and on many Kustomizations."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import yaml

from local_cluster import Json, SetupError

from .case import Case, Resource, condition, is_ready
from .charts import from_folder
from .kustomizations import kustomization, stream, web_app
from .plane import Controllers, Setup, control_plane
from .releases import add_account
from .servers import Files


def at_version(chart: dict[str, bytes], version: str) -> Files:
    metadata = yaml.safe_load(chart["Chart.yaml"]) | {"version": version}
    return chart | {"Chart.yaml": yaml.safe_dump(metadata).encode()}


def measure(case: Case, phase: str, count: int, write: Callable[[int], Resource], revision: str = "") -> Json:
    """From the first write until each is ready. A Kustomization must have applied `revision`, if one is given."""

    def is_done(obj: Json | None) -> bool:
        return bool(obj and is_ready(obj) and obj["status"].get("lastAppliedRevision", "").startswith(revision))

    def are_done() -> bool:
        while waiting and is_done(waiting[-1].latest()):
            waiting.pop()
        return not waiting

    controllers = case.controllers
    start, cpu = time.monotonic(), controllers.cpu_seconds()
    with ThreadPoolExecutor(4) as pool:
        waiting = list(pool.map(write, range(count)))
    if not case.plane.wait(are_done, case.plane.setup.patience + 10 * count):
        raise SetupError(f"{waiting[-1].name} is not ready: {condition(waiting[-1].latest() or {}, 'Ready')}")
    spent = {"seconds": time.monotonic() - start, "CPU seconds": controllers.cpu_seconds() - cpu}
    return {f"{phase}, {what}": figure for what, figure in (spent | {"peak MiB": controllers.peak_mib()}).items()}


def on_each_side(
    setup: Setup, flags: list[str], load: Callable[[Case], Json], applier: str = "helm-controller"
) -> None:
    figures = []
    for side in setup.measured:
        with control_plane(setup) as plane, ExitStack() as cleanup:
            controllers = cleanup.enter_context(
                Controllers(plane, side, "benchmark", flags, programs=["source-controller", applier]).running()
            )
            figures.append(load(Case(plane, "benchmark", controllers, cleanup)))
    print("| |", *(f"{side.title()} |" for side in setup.measured))
    print("|---|" + "--:|" * len(figures))
    for what in figures[0]:
        print(f"| {what} |", *(f"{measured[what]:.1f} |" for measured in figures))


def many_releases(setup: Setup, folder: Path, name: str, values: Json, count: int) -> None:
    """As Flux's benchmark does: each release has a HelmChart of its own from one registry, corrects drift
    and is impersonated. All are installed, and then upgraded by a change of their CPU request."""
    chart = from_folder(folder, name)

    def load(case: Case) -> Json:
        case.server.push_chart(chart)
        spec = {"chart": case.template(case.registry(), chart=name), "serviceAccountName": "deployer", "values": values}
        spec |= {"driftDetection": {"mode": "enabled"}, "upgrade": {"crds": "CreateReplace"}}
        add_account(case, "cluster-admin")

        def install(index: int) -> Resource:
            return case.create("HelmRelease", f"app-{index}", **spec)

        def upgrade(index: int) -> Resource:
            return Resource(case, "HelmRelease", f"app-{index}").set(values={"resources": {"requests": {"cpu": "2m"}}})

        return measure(case, "Install", count, install) | measure(case, "Upgrade", count, upgrade)

    on_each_side(setup, ["--concurrent=10"], load)


def many_versions(setup: Setup, folder: Path, name: str, values: Json, count: int) -> None:
    """Each release has a namespace and a version of its own."""
    chart = from_folder(folder, name)

    def load(case: Case) -> Json:
        for index in range(count):
            case.server.publish(at_version(chart, f"1.{index}.0"))
        source = case.helm_repository()

        def install(index: int) -> Resource:
            template = case.template(source, chart=name, version=f"1.{index}.0")
            place = {"releaseName": f"v{index}", "targetNamespace": case.add_namespace(f"version-{index}")}
            return case.release_of(source, f"v{index}", chart=template, values=values, **place)

        return measure(case, "Install", count, install)

    on_each_side(setup, [], load)


def many_kustomizations(setup: Setup, count: int) -> None:
    """As Flux's benchmark does: each has an OCIRepository of its own, is impersonated, and waits for its objects. All
    are applied, and then given another version."""

    def load(case: Case) -> Json:
        for version in ("1.0.0", "1.1.0"):
            case.server.push_files("app", version, {"all.yaml": stream(*web_app()).replace("app:1", f"app:{version}")})
        add_account(case, "cluster-admin")

        def install(index: int) -> Resource:
            name = f"app-{index}"
            source = case.oci(name, "app", ref={"tag": "1.0.0"})
            return kustomization(case, source, name, nameSuffix=f"-{index}", serviceAccountName="deployer", wait=True)

        def upgrade(index: int) -> Resource:
            Resource(case, "OCIRepository", f"app-{index}").set(ref={"tag": "1.1.0"})
            return Resource(case, "Kustomization", f"app-{index}")

        figures = measure(case, "Install", count, install) | measure(case, "Upgrade", count, upgrade, "1.1.0")
        applier = case.controllers.processes[-1:]
        alone = {"CPU seconds": case.controllers.cpu_seconds(applier), "peak MiB": case.controllers.peak_mib(applier)}
        return figures | {f"In all, without source-controller, {what}": figure for what, figure in alone.items()}

    on_each_side(setup, ["--concurrent=10"], load, "kustomize-controller")
