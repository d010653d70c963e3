"""Flux installs real charts, we take them over, and Flux takes them back. Says what each move changed."""

from __future__ import annotations

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import yaml

from local_cluster import Json, SetupError

from . import facts
from .case import Case, Resource, condition, is_settled
from .charts import from_folder
from .plane import Controllers, Plane, Setup, control_plane
from .servers import digest_of
from .workloads import SIMULATE

# The charts take turns at these.
VARIANTS = [
    "index",
    "oci-repository",
    "post-rendered",
    "failed-install",
    "suspended",
    "registry",
    "rolled-back",
    "git",
    "drift-detection",
    "failed-upgrade",
]
WORKLOADS = ("deployments", "statefulsets", "daemonsets")
# The API server would call these, and nothing runs behind them.
CALLED = (b"WebhookConfiguration", b"kind: APIService", b"strategy: Webhook")


def annotating(key: str, value: str) -> list[Json]:
    """Post-renderers that annotate every workload's pods."""
    template = {"template": {"metadata": {"annotations": {key: value}}}}
    patch = yaml.safe_dump({"apiVersion": "apps/v1", "kind": "Any", "metadata": {"name": "any"}, "spec": template})
    return [{"kustomize": {"patches": [{"target": {"kind": "Deployment|StatefulSet|DaemonSet"}, "patch": patch}]}}]


@dataclass
class Installed:
    variant: str
    release: Resource
    source: Resource

    def __str__(self) -> str:
        return f"{self.release.namespace} ({self.variant})"

    def settle(self) -> Json:
        if not (obj := self.release.until(is_settled)):
            raise SetupError(f"{self} does not settle: {condition(self.release.latest() or {}, 'Ready')}")
        return obj

    def fetch(self) -> None:
        if self.variant != "registry":
            self.source.request().wait()
        if self.variant != "oci-repository":
            Resource(self.release.case, "HelmChart", f"{self.release.namespace}-app").request().wait()

    def reconcile(self) -> None:
        """Has whoever runs now look at the source and the release, unless that is suspended."""
        self.fetch()
        if not (self.release.latest() or {})["spec"].get("suspend"):
            self.release.request()
            self.settle()

    def state(self) -> Json:
        plane, namespace = self.release.case.plane, self.release.namespace
        obj = self.release.latest() or {}
        workloads = [it for plural in WORKLOADS for it in plane.items("/apis/apps/v1", namespace, plural)]
        secrets = plane.items("/api/v1", namespace, "secrets", facts.CHILDREN)
        return {
            "revision": max(record["version"] for _, record in facts.records_in(plane, namespace)),
            "pods": {it["metadata"]["uid"]: it["spec"]["template"] for it in workloads},
            "jobs": sorted(it["metadata"]["uid"] for it in plane.items("/apis/batch/v1", namespace, "jobs")),
            "secrets": digest_of(json.dumps([it.get("data") for it in secrets]).encode()),
            "conditions": [(condition(obj, kind).get("status"), condition(obj, kind).get("reason")) for kind in KEPT],
            "failures": [obj["status"].get(count) for count in ("installFailures", "upgradeFailures")],
        }


KEPT = ("Ready", "Stalled")


def install(case: Case, chart: dict[str, bytes], variant: str) -> Installed:
    metadata = yaml.safe_load(chart["Chart.yaml"])
    name, server = metadata["name"], case.server
    if variant == "oci-repository":
        server.push_chart(chart)
        source = case.oci_chart(chart=name, tag=metadata["version"])
    elif variant == "registry":
        server.push_chart(chart)
        source = case.registry()
    elif variant == "git":
        server.commit({f"{name}/{path}": content for path, content in chart.items()})
        source = case.git()
    else:
        server.publish(chart)
        source = case.helm_repository()
    failing = {"postRenderers": annotating(SIMULATE, "fail"), "timeout": "10s"}
    specs: dict[str, Json] = {
        "post-rendered": {"postRenderers": annotating("mark", "a"), "commonMetadata": {"labels": {"team": "a"}}},
        "failed-install": failing,
        "rolled-back": {"upgrade": {"remediation": {"remediateLastFailure": True}}, "rollback": {"timeout": "5m"}},
        "drift-detection": {"driftDetection": {"mode": "enabled"}},
    }
    spec = specs.get(variant, {})
    if variant != "oci-repository":
        strategy = "Revision" if variant == "git" else "ChartVersion"
        spec["chart"] = case.template(source, chart=name, reconcileStrategy=strategy)
    installed = Installed(variant, case.release_of(source, "app", **spec), source)
    obj = installed.settle()
    if variant in ("rolled-back", "failed-upgrade"):
        installed.release.set(values={"attempt": 2}, **failing)
        obj = installed.settle()
    if variant == "suspended":
        installed.release.set(suspend=True).until(bool)
    ready = condition(obj, "Ready")
    if (ready["status"] == "False") != variant.startswith(("failed", "rolled")):
        raise SetupError(f"{installed} is not as it should be under Flux: {ready}")
    print(f"flux: installed {installed}", file=sys.stderr)
    return installed


def tell(title: str, moves: list[tuple[Installed, Json, Json]]) -> bool:
    """Returns whether nothing has changed."""
    changes: Counter[str] = Counter()
    print(f"{title}: {len(moves)} releases")
    for installed, before, after in moves:
        for fact in (fact for fact in before if before[fact] != after[fact]):
            changes[fact] += 1
            detail = "" if fact in ("pods", "secrets", "jobs") else f" from {before[fact]} to {after[fact]}"
            print(f"    {installed}: {fact} changed{detail}")
    print("   ", ", ".join(f"{count} with other {fact}" for fact, count in changes.items()) or "nothing changed")
    return not changes


def move(releases: list[Installed], pool: ThreadPoolExecutor, before: list[Json]) -> list[tuple[Installed, Json, Json]]:
    list(pool.map(Installed.reconcile, releases))
    return list(zip(releases, before, pool.map(Installed.state, releases), strict=True))


def there_and_back(plane: Plane, charts: dict[str, dict[str, bytes]], cleanup: ExitStack) -> bool:
    pool = cleanup.enter_context(ThreadPoolExecutor(6))
    flux, ours = Controllers(plane, "flux", "takeover", ["--concurrent=6"]), Controllers(plane, "opwright", "takeover")
    cases = [Case(plane, name, flux, cleanup) for name in charts]
    with flux.running():
        releases = list(pool.map(install, cases, charts.values(), VARIANTS * len(cases)))
    print("Variants:", dict(Counter(it.variant for it in releases)))
    states = list(pool.map(Installed.state, releases))

    with ours.running():
        for it in releases:
            if it.variant == "suspended":
                it.reconcile()
                it.release.set(suspend=False)
        is_free = tell("Taking over", move(releases, pool, states))
        # Every third release gets a revision of ours.
        upgraded = [it for it in releases[::3] if not it.variant.startswith(("failed", "rolled"))]
        list(pool.map(lambda it: (it.release.set(values={"by": "opwright"}), it.settle()), upgraded))
    states = list(pool.map(Installed.state, releases))

    # helm-controller would spend minutes asking our address for charts, if their statuses still gave it.
    with flux.running(lambda: list(pool.map(Installed.fetch, releases))):
        moves = move(releases, pool, states)
        tell("Handing back, as Flux left them", [it for it in moves if it[0] not in upgraded])
        tell("Handing back, after an upgrade by Opwright", [it for it in moves if it[0] in upgraded])
        # Flux must also be able to work with what we leave.
        list(pool.map(lambda it: it.release.set(values={"by": "flux"}).wait(), upgraded))
        print(f"Flux then upgraded those {len(upgraded)}")
    return is_free


def take_over(setup: Setup, folder: Path, names: list[str]) -> bool:
    charts = {name: from_folder(folder, name) for name in names}
    for name, files in charts.items():
        objects = (data for path, data in files.items() if "templates/" in path or "crds/" in path)
        if any(word in data for data in objects for word in CALLED):
            raise SetupError(f"{name} has a webhook or an API service, which needs a pod")
    with control_plane(setup) as plane, ExitStack() as cleanup:
        return there_and_back(plane, charts, cleanup)
