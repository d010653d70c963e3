"""Scenarios for Kustomizations. The first six cover what kustomize-controller's own end-to-end tests do."""

from __future__ import annotations

import json
from typing import Any

import yaml

from local_cluster import Json, run

from .case import Case, Resource, scenario
from .releases import add_account, grant
from .workloads import SIMULATE

DIRECTIVE = "kustomize.toolkit.fluxcd.io/"


def manifest(api: str, kind: str, name: str, directives: Json | None = None, **content: Any) -> Json:
    annotations = {DIRECTIVE + key: value for key, value in (directives or {}).items()}
    meta = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": api, "kind": kind, "metadata": meta} | content


def settings(name: str = "settings", value: str = "1", **directives: str) -> Json:
    return manifest("v1", "ConfigMap", name, directives, data={"value": value})


def pods(name: str, outcome: str = "", **more: Any) -> Json:
    meta = {"labels": {"app": name}} | ({"annotations": {SIMULATE: outcome}} if outcome else {})
    container = {"name": "main", "image": "example.com/app:1", "ports": [{"containerPort": 80}]}
    return {"metadata": meta, "spec": {"containers": [container]} | more}


def deployment(name: str = "web", outcome: str = "") -> Json:
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pods(name, outcome)}
    return manifest("apps/v1", "Deployment", name, spec=spec)


def job(outcome: str = "", **directives: str) -> Json:
    return manifest(
        "batch/v1", "Job", "job", directives, spec={"template": pods("job", outcome, restartPolicy="Never")}
    )


def web_app(name: str = "web") -> list[Json]:
    service = manifest("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    scaling = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4}
    return [deployment(name), service, manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=scaling)]


def stream(*objects: Json) -> str:
    return yaml.safe_dump_all(objects)


def kustomization(case: Case, source: Resource, name: str = "app", **spec: Any) -> Resource:
    given = {"sourceRef": {"kind": source.kind, "name": source.name}, "prune": True, "targetNamespace": case.namespace}
    return case.create("Kustomization", name, **{key: it for key, it in (given | spec).items() if it is not None})


def from_git(case: Case, files: dict[str, str], **spec: Any) -> Resource:
    case.server.commit(files)
    return kustomization(case, case.git().wait(), **spec)


def push(case: Case, files: dict[str, str]) -> str:
    commit = case.server.commit(files)
    Resource(case, "GitRepository", "repo").request().wait()
    return commit


def ship(app: Resource, step: str, files: dict[str, str]) -> Resource:
    commit = push(app.case, files)
    return app.ready(step, lambda status: commit in status["lastAppliedRevision"])


def kubectl(case: Case, *arguments: str, stdin: str = "") -> None:
    run("kubectl", f"--namespace={case.namespace}", *arguments, stdin=stdin, env=case.cluster.env)


@scenario
def kustomization_managed_fields(case: Case) -> None:
    def note_managers(step: str) -> None:
        fields = case.cluster.call("GET", case.path("deployments", "web"))["metadata"]["managedFields"]
        case.note(f"{step}/managers", sorted(it["manager"] for it in fields if "subresource" not in it))

    by_hand = deployment()
    by_hand["spec"]["minReadySeconds"] = 5
    kubectl(case, "apply", "--validate=false", "--filename=-", stdin=stream(by_hand))
    app = from_git(case, {"all.yaml": stream(*web_app())}).ready("client-side")
    note_managers("client-side")
    kubectl(case, "apply", "--validate=false", "--server-side", "--force-conflicts", "-f-", stdin=stream(by_hand))
    app.request().ready("server-side")
    note_managers("server-side")


@scenario
def kustomization_overlays(case: Case) -> None:
    files = {
        "base/all.yaml": stream(*web_app(), *web_app("backend")),
        "base/kustomization.yaml": "resources: [all.yaml]",
    }
    for stage in ("staging", "production"):
        generator = [{"name": "settings", "literals": [f"stage={stage}"]}]
        overlay = {"resources": ["../base"], "nameSuffix": f"-{stage}", "configMapGenerator": generator}
        files[f"{stage}/kustomization.yaml"] = yaml.safe_dump(overlay | {"namespace": case.namespace})
    case.server.commit(files, "v1.0.0")
    source = case.git(ref={"semver": ">=1.0.0"})
    for stage in ("staging", "production"):
        checks = [{"kind": "Deployment", "name": f"backend-{stage}", "namespace": case.namespace}]
        kustomization(case, source, stage, path=f"./{stage}/", targetNamespace=None, healthChecks=checks).ready(stage)


@scenario
def kustomization_dependencies(case: Case) -> None:
    case.server.commit({f"{name}/all.yaml": stream(deployment(name)) for name in ("common", "back", "front")})
    source = case.git().wait()
    front = kustomization(case, source, "front", path="front", dependsOn=[{"name": "common"}, {"name": "back"}])
    front.failing("awaited", "DependencyNotReady")
    kustomization(case, source, "back", path="back", dependsOn=[{"name": "common"}], wait=True)
    kustomization(case, source, "common", path="common")
    ship(front.ready("ready"), "next revision", {})
    expression = [{"name": "common", "readyExpr": "dep.spec.path == self.spec.path"}]
    other = kustomization(case, source, "other", path="none", dependsOn=expression)
    other.failing("expression", "DependencyNotReady")


@scenario
def kustomization_impersonation(case: Case) -> None:
    add_account(case, "view")
    patch = {"target": {"kind": "HorizontalPodAutoscaler"}, "patch": "- {op: add, path: /spec/minReplicas, value: 1}"}
    app = from_git(case, {"all.yaml": stream(*web_app())}, serviceAccountName="deployer", patches=[patch], wait=True)
    app.failing("refused", "ReconciliationFailed")
    grant(case, "cluster-admin")
    app.request().ready("allowed").delete("deleted")


@scenario
def kustomization_from_oci(case: Case) -> None:
    case.server.push_files("app", "1.0.0", {"all.yaml": stream(*web_app())})
    kustomization(case, case.oci("app", "app", ref={"tag": "1.0.0"}), path="./", wait=True).ready("ready")


@scenario
def kustomization_without_source(case: Case) -> None:
    app = kustomization(case, Resource(case, "GitRepository", "repo")).failing("no source", "ArtifactFailed")
    case.server.commit({"all.yaml": stream(settings())})
    case.git()
    app.ready("source").set(path="none").failing("no path", "ArtifactFailed")


@scenario
def kustomization_settings(case: Case) -> None:
    images = [{"name": "example.com/app", "newTag": "2"}]
    files = {
        "app/kustomization.yaml": yaml.safe_dump({"resources": ["../all.yaml"], "namePrefix": "a-", "images": images}),
        "all.yaml": stream(*web_app(), manifest("v1", "Secret", "login", stringData={"password": "a"})),
        "extra/kustomization.yaml": "{kind: Component, configMapGenerator: [{name: extra, literals: [a=b]}]}",
        "only/kustomization.yaml": "configMapGenerator: [{name: only, literals: [a=b]}]",
        "none/README.md": "",
    }
    app = from_git(case, files, path="app").ready("plain")
    app.set(namePrefix="b-", nameSuffix="-c", images=[{"name": "example.com/app", "newName": "mirror"}]).ready("names")
    app.set(components=["../extra", "../absent"], ignoreMissingComponents=True).ready("components")
    common = {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    app.set(commonMetadata=common, buildMetadata=["originAnnotations", "transformerAnnotations"]).ready("metadata")
    app.set(path="only", components=None, buildMetadata=None).ready("no resources").set(path="none").ready("empty")


@scenario
def kustomization_generated(case: Case) -> None:
    files = {
        "a.yaml": stream(settings("a")),
        "a-b/c.yml": stream(manifest("v1", "List", "", items=[settings("c"), settings("d")])),
        "a/kustomization.yaml": "resources: [e.json]",
        "a/e.json": json.dumps(settings("e")),
        "a/unused.yaml": stream(settings("unused")),
        "f.json": json.dumps(settings("f")),
        "g.yaml": "# Nothing.\n",
    }
    app = from_git(case, files).ready("found")
    push(case, {"values.yaml": "replicas: 1\n"})
    app.failing("no object", "BuildFailed")


@scenario
def kustomization_variables(case: Case) -> None:
    case.add("ConfigMap", "plain", data={"count": "2", "word": "first", "truth": "true"})
    references = [{"kind": "ConfigMap", "name": "plain"}, {"kind": "Secret"} | case.secret("hidden", {"word": "a\nb"})]
    references.append({"kind": "Secret", "name": "absent", "optional": True})
    server = deployment()
    server["spec"]["replicas"] = "${count}"
    used = settings("used", "${word}-${own}-${unset:=default}-$${kept}-$word-${word^^}")
    files = {"all.yaml": stream(server, used, settings("exempt", "${unset}", substitute="disabled"))}
    app = from_git(case, files, postBuild={"substitute": {"own": "x"}, "substituteFrom": references}).ready("filled")
    push(case, {"more.yaml": stream(settings("more", "${unset}"))})
    app.failing("unset", "BuildFailed")
    push(case, {"more.yaml": stream(settings("more", "${truth}"))})
    app.failing("no text", "ReconciliationFailed")
    push(case, {"all.yaml": stream(settings("used", "${unset:=default}")), "more.yaml": ""})
    app.set(postBuild={"substitute": None, "substituteFrom": None}).ready("no variables")
    app.set(postBuild={"substituteStrategy": "Always"}).ready("always")


@scenario
def kustomization_pruning(case: Case) -> None:
    kept = [settings("guarded", prune="disabled"), settings("moved")]
    app = from_git(case, {"app/all.yaml": stream(settings(), settings("gone"), *kept)}, path="app").ready("all")
    push(case, {"other/all.yaml": stream(kept[1])})
    app.request().wait()
    kustomization(case, Resource(case, "GitRepository", "repo"), "other", path="other").wait()
    ship(app, "pruned", {"app/all.yaml": stream(settings())})
    ship(app.set(prune=False).wait(), "not pruned", {"app/all.yaml": stream(settings("next"))}).delete("orphaned")


@scenario
def kustomization_pruning_data(case: Case) -> None:
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    app = from_git(case, {"all.yaml": stream(manifest("v1", "PersistentVolumeClaim", "data", spec=size))}).wait()
    commit = push(case, {"all.yaml": ""})
    app.until(lambda obj: commit in obj["status"]["lastAppliedRevision"])
    claims = case.plane.items("/api/v1", case.namespace, "persistentvolumeclaims")
    case.note("claim is kept", any("deletionTimestamp" not in claim["metadata"] for claim in claims))


@scenario
def kustomization_deletion(case: Case) -> None:
    case.server.commit({"all.yaml": stream(settings())})
    source = case.git().wait()
    for policy in ("MirrorPrune", "Delete", "WaitForTermination", "Orphan"):
        for prune in (True, False):
            name = f"{policy.lower()}-{prune}".lower()
            kustomization(case, source, name, namePrefix=name, deletionPolicy=policy, prune=prune).wait().delete(name)
    kustomization(case, source).wait().set(suspend=True).delete("suspended")


@scenario
def kustomization_directives(case: Case) -> None:
    def objects(value: str) -> dict[str, str]:
        modes = {"ignored": "Ignore", "found": "IfNotPresent", "made": "IfNotPresent", "merged": "Merge"}
        others = [settings("plain", value), settings("paused", value)]
        return {"all.yaml": stream(*(settings(name, value, ssa=mode) for name, mode in modes.items()), *others)}

    kubectl(case, "create", "configmap", "found", "--from-literal=value=theirs")
    app = from_git(case, objects("1"), wait=True).ready("applied")
    kubectl(case, "annotate", "configmap", "merged", "plain", "added=by-hand")
    kubectl(case, "annotate", "configmap", "paused", f"{DIRECTIVE}reconcile=disabled")
    ship(app, "changed", objects("2")).delete("deleted")


@scenario
def kustomization_force(case: Case) -> None:
    def fixed(value: str, **directives: str) -> dict[str, str]:
        return {"all.yaml": stream(settings("fixed", value, **directives) | {"immutable": True}, settings("b", value))}

    app = from_git(case, fixed("1")).wait()
    push(case, fixed("2"))
    app.failing("immutable", "ReconciliationFailed").set(force=True).ready("forced").set(force=False).wait()
    ship(app, "annotated", fixed("3", force="enabled"))


@scenario
def kustomization_drift(case: Case) -> None:
    app = from_git(case, {"all.yaml": stream(settings("a"), settings("b"), settings("c"))})
    app.set(ignore=[{"paths": ["/data/value"], "target": {"name": "c"}}]).wait()
    case.cluster.call("DELETE", case.path("configmaps", "a"))
    for name in ("b", "c"):
        case.cluster.call("PATCH", case.path("configmaps", name), {"data": {"value": "by hand"}})
    app.request().ready("repaired")


@scenario
def kustomization_health(case: Case) -> None:
    app = from_git(case, {"all.yaml": stream(deployment(), job(force="enabled"))}, wait=True, timeout="30s")
    app.ready("healthy")
    push(case, {"all.yaml": stream(deployment(outcome="fail"))})
    app.failing("failed", "HealthCheckFailed")
    ship(app, "recovered", {"all.yaml": stream(deployment())})
    push(case, {"all.yaml": stream(job("hang"))})
    app.failing("timed out", "HealthCheckFailed").set(wait=False).ready("not awaited")


@scenario
def kustomization_kinds_and_expressions(case: Case) -> None:
    group = f"{case.namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": group, "scope": "Cluster", "names": {"kind": "Zone", "plural": "zones"}, "versions": [version]}
    crd = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"zones.{group}", spec=spec)
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", f"{case.namespace}:reader")

    def objects(state: str) -> dict[str, str]:
        return {"all.yaml": stream(manifest(f"{group}/v1", "Zone", "zone", spec={"state": state}), crd, role)}

    check = {"apiVersion": f"{group}/v1", "kind": "Zone", "failed": "spec.state == 'bad'", "current": "true"}
    app = from_git(case, objects("good"), wait=True, healthCheckExprs=[check]).ready("staged")
    push(case, objects("bad"))
    app.failing("failed", "HealthCheckFailed").set(healthCheckExprs=[check | {"current": "1 +"}]).stalled("no CEL")


@scenario
def kustomization_refused(case: Case) -> None:
    app = from_git(case, {"all.yaml": stream(settings())}).wait()
    for step, bad in {
        "invalid": settings("Not_A_Name"),
        "unknown kind": manifest("absent.example.com/v1", "Absent", "a"),
        "encrypted": manifest("v1", "Secret", "a", data={"a": "ENC[a]"}, sops={"mac": "a"}),
    }.items():
        push(case, {"all.yaml": stream(settings(value=step), bad)})
        app.request().failing(step, "ReconciliationFailed")
