"""One scenario on one side: its namespace, its server, and the facts that it has noted."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from local_cluster import Json, SetupError

from . import facts
from .charts import app
from .plane import KINDS, Controllers, Plane
from .servers import CHART_LAYER, Server

# Says which controllers serve an object.
SHARD = "flux-compare"
REQUEST = "reconcile.fluxcd.io/{}At"
RECORDED = ("ReconciliationFailed", "HealthCheckFailed")
QUIET_SECONDS = 1.0
TOKENS = itertools.count()


@dataclass(frozen=True)
class Scenario:
    name: str
    play: Callable[[Case], None]
    # If given, it has controllers of its own, with these flags.
    flags: list[str] | None


SCENARIOS: list[Scenario] = []


def scenario(play: Callable[[Case], None], flags: list[str] | None = None) -> Callable[[Case], None]:
    SCENARIOS.append(Scenario(play.__name__.replace("_", "-"), play, flags))
    return play


def apart(*flags: str) -> Callable[[Callable[[Case], None]], Callable[[Case], None]]:
    return lambda play: scenario(play, list(flags))


def condition(obj: Json, kind: str) -> Json:
    return next((it for it in obj.get("status", {}).get("conditions", []) if it["type"] == kind), {})


def has_answered(obj: Json) -> bool:
    """Whether `Ready` is about the present spec, and any request has been taken up."""
    status, meta, ready = obj.get("status", {}), obj["metadata"], condition(obj, "Ready")
    is_handled = meta.get("annotations", {}).get(REQUEST.format("requested")) == status.get("lastHandledReconcileAt")
    return bool(is_handled and ready.get("observedGeneration") == meta["generation"] and ready["status"] != "Unknown")


def is_settled(obj: Json) -> bool:
    is_observed = obj.get("status", {}).get("observedGeneration") == obj["metadata"]["generation"]
    return has_answered(obj) and is_observed and not condition(obj, "Reconciling")


def is_true(obj: Json) -> bool:
    return bool(condition(obj, "Ready")["status"] == "True")


def is_ready(obj: Json) -> bool:
    return is_settled(obj) and is_true(obj)


class Resource:
    """An object of one of Flux's kinds."""

    def __init__(self, case: Case, kind: str, name: str) -> None:
        self.case, self.kind, self.name, self.namespace = case, kind, name, case.namespace
        api, plural = KINDS[kind]
        self.path = f"/apis/{api}/namespaces/{self.namespace}/{plural}/{name}"
        self.version = 0

    def latest(self) -> Json | None:
        """As the watch has it, unless that is older than our last write."""
        obj = self.case.plane.mirrors[self.kind].objects.get(f"{self.namespace}/{self.name}")
        return obj if obj and int(obj["metadata"]["resourceVersion"]) >= self.version else None

    def patch(self, body: Json) -> Resource:
        self.version = int(self.case.cluster.call("PATCH", self.path, body)["metadata"]["resourceVersion"])
        return self

    def set(self, **spec: Any) -> Resource:
        return self.patch({"spec": spec})

    def request(self, *more: str) -> Resource:
        """As `flux reconcile` does. `more` may be `force` and `reset`."""
        token = f"request-{next(TOKENS)}"
        return self.patch({"metadata": {"annotations": {REQUEST.format(it): token for it in ("requested", *more)}}})

    def until(self, holds: Callable[[Json], Any]) -> Json | None:
        return self.case.plane.wait(lambda: obj if (obj := self.latest()) and holds(obj) else None)

    def until_quiet(self, holds: Callable[[Json], Any]) -> Json | None:
        """Flux writes the conditions before the rest of a status, and often nothing marks its last write."""
        since: dict[str, float] = {}

        def has_lasted(obj: Json) -> bool:
            now = time.monotonic()
            return now - since.setdefault(obj["metadata"]["resourceVersion"], now) > QUIET_SECONDS

        return self.until(lambda obj: holds(obj) and has_lasted(obj))

    def wait(self) -> Resource:
        if not self.until(is_ready):
            raise SetupError(f"{self.kind} {self.name} is not ready: {condition(self.latest() or {}, 'Ready')}")
        return self

    def note(self, step: str, holds: Callable[[Json], Any], is_retrying: bool = False) -> Resource:
        """Waits for a state, and notes the facts. Flux must reach it, or else the scenario itself is wrong."""
        obj = self.until_quiet(holds)
        if obj is None:
            obj = self.latest() or {}
            self.case.missed.append(f"{step}: {condition(obj, 'Ready')}")
        noted = {"status": facts.of_status(obj, is_retrying)}
        if self.kind == "HelmRelease":
            noted |= facts.of_namespace(self.case.plane, self.namespace)
        elif self.kind == "Kustomization":
            noted["status"]["history"] = facts.of_history(obj)
            noted |= facts.of_namespace(self.case.plane, self.namespace)
        else:
            noted["artifact"] = facts.of_artifact(obj | {"kind": self.kind})
        self.case.note(step, noted)
        return self

    def ready(self, step: str, also: Callable[[Json], Any] = lambda _: True) -> Resource:
        return self.note(step, lambda obj: is_ready(obj) and also(obj["status"]))

    def ready_at(self, step: str, revision: int) -> Resource:
        return self.ready(step, lambda status: status["history"][0]["version"] >= revision)

    def stalled(self, step: str) -> Resource:
        return self.note(step, lambda obj: is_settled(obj) and condition(obj, "Stalled"))

    def failing(self, step: str, *reasons: str) -> Resource:
        """For a failure that is retried. A HelmRelease needs `reasons`, as it may fail for others on its way."""

        def holds(obj: Json) -> bool:
            ready = condition(obj, "Ready")
            # Flux writes a Kustomization's conditions before its history.
            latest = obj.get("status", {}).get("history", [{}])[0].get("lastReconciledStatus")
            if self.kind == "Kustomization" and ready.get("reason") in RECORDED and latest != ready["reason"]:
                return False
            return has_answered(obj) and ready["status"] == "False" and (not reasons or ready["reason"] in reasons)

        return self.note(step, holds, is_retrying=True)

    def ends(self, step: str) -> Resource:
        """For a source that one side may accept and the other not."""
        return self.note(
            step, lambda obj: has_answered(obj) and (is_settled(obj) or not is_true(obj)), is_retrying=True
        )

    def delete(self, step: str) -> None:
        self.case.cluster.call("DELETE", self.path)
        self.gone(step)

    def gone(self, step: str) -> None:
        if not self.case.plane.wait(lambda: self.latest() is None):
            self.case.missed.append(f"{step}: it is still there")
        self.case.look(step)


class Case:
    def __init__(self, plane: Plane, namespace: str, controllers: Controllers, cleanup: ExitStack) -> None:
        self.plane, self.cluster, self.namespace = plane, plane.cluster, namespace
        self.controllers, self.cleanup = controllers, cleanup
        self.labels = {SHARD: controllers.name}
        self.facts: Json = {}
        self.missed: list[str] = []
        self.server = Server(plane.folder / "servers" / namespace)
        cleanup.callback(self.server.close)
        self.add_namespace(namespace)

    def note(self, step: str, value: Any) -> None:
        text = json.dumps(value, default=str).replace(self.server.host, "SERVER")
        noted = facts.flatten(json.loads(text), step)
        self.facts |= {path: "present" if str(it).startswith("request-") else it for path, it in noted.items()}

    def look(self, step: str, namespace: str = "") -> None:
        self.note(step, facts.of_namespace(self.plane, namespace or self.namespace))

    def add_namespace(self, name: str) -> str:
        self.cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def add(self, kind: str, name: str, api: str = "v1", **content: Any) -> Json:
        meta = {"name": name, "namespace": self.namespace, "labels": self.labels}
        obj = {"apiVersion": api, "kind": kind, "metadata": meta} | content
        return self.cluster.call("POST", self.cluster.collection(obj), obj)

    def secret(self, name: str, texts: dict[str, str], kind: str = "Opaque") -> Json:
        """Returns a reference to it."""
        self.add("Secret", name, stringData=texts, type=kind)
        return {"name": name}

    def create(self, kind: str, name: str, /, **spec: Any) -> Resource:
        self.add(kind, name, KINDS[kind][0], spec={"interval": "1h0m0s"} | spec)
        return Resource(self, kind, name)

    def path(self, plural: str, name: str) -> str:
        root = next((root for root, plurals in facts.OBJECTS.items() if plural in plurals), "/api/v1")
        return f"{root}/namespaces/{self.namespace}/{plural}/{name}"

    # Sources

    def helm_repository(self, name: str = "repo", **spec: Any) -> Resource:
        return self.create("HelmRepository", name, **{"url": self.server.url} | spec)

    def registry(self, name: str = "repo", **spec: Any) -> Resource:
        url = f"oci://{self.server.host}/charts"
        return self.helm_repository(name, **{"url": url, "type": "oci", "insecure": not self.server.tls} | spec)

    def git(self, name: str = "repo", **spec: Any) -> Resource:
        return self.create("GitRepository", name, **{"url": f"{self.server.url}/repo.git"} | spec)

    def oci(self, name: str, repository: str, **spec: Any) -> Resource:
        given = {"url": f"oci://{self.server.host}/{repository}", "insecure": not self.server.tls}
        return self.create("OCIRepository", name, **given | spec)

    def oci_chart(self, name: str = "chart", chart: str = "app", **ref: str) -> Resource:
        layer = {"mediaType": CHART_LAYER, "operation": "copy"}
        return self.oci(name, f"charts/{chart}", ref=ref, layerSelector=layer)

    def helm_chart(self, name: str, source: Resource, **spec: Any) -> Resource:
        reference = {"kind": source.kind, "name": source.name}
        return self.create("HelmChart", name, **{"chart": "app", "sourceRef": reference} | spec)

    # Releases

    def template(self, source: Resource, **spec: Any) -> Json:
        reference = {"kind": source.kind, "name": source.name, "namespace": source.namespace}
        return {"metadata": {"labels": self.labels}, "spec": {"chart": "app", "sourceRef": reference} | spec}

    def release_of(self, source: Resource, name: str = "web", **spec: Any) -> Resource:
        if source.kind in ("HelmChart", "OCIRepository"):
            spec["chartRef"] = {"kind": source.kind, "name": source.name}
        else:
            spec.setdefault("chart", self.template(source))
        return self.create("HelmRelease", name, **spec)

    def repository(self) -> Resource:
        """A HelmRepository with the usual chart."""
        if self.server.entries:
            return Resource(self, "HelmRepository", "repo")
        self.server.publish(app())
        return self.helm_repository().wait()

    def release(self, name: str = "web", **spec: Any) -> Resource:
        return self.release_of(self.repository(), name, **spec)
