"""Scenarios for HelmRelease."""

from __future__ import annotations

from typing import Any

import yaml

from local_cluster import Json

from .case import Case, Resource, apart, condition, has_answered, scenario
from .charts import app

RBAC = "rbac.authorization.k8s.io/v1"
FAILING_HOOK = {"hook": {"events": "post-install,post-upgrade", "outcome": "fail"}}
FAILING_TEST = {"tests": {"a": "", "b": "fail", "c": ""}}
RETRY = {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def config_map(name: str, **metadata: Any) -> Json:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name} | metadata, "data": {"a": "b"}}


def marking(value: str) -> list[Json]:
    """Post-renderers that mark every Deployment and Job."""
    patch = {"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any", "annotations": {"mark": value}}}
    return [{"kustomize": {"patches": [{"target": {"kind": "Deployment|Job"}, "patch": yaml.safe_dump(patch)}]}}]


# Sources of the chart


@scenario
def lifecycle(case: Case) -> None:
    release = case.release().ready("install")
    chart = Resource(case, "HelmChart", f"{case.namespace}-web").ready("chart")
    case.note("chart spec", case.cluster.call("GET", chart.path)["spec"])
    release.set(values={"greeting": "hi"}).ready("new values")
    case.server.publish(app("1.1.0"))
    case.repository().request()
    release.ready_at("new chart", 3).request().ready("request").request("force").ready_at("force", 4)
    release.set(interval="2h").ready("new interval").delete("uninstall")
    chart.gone("chart is deleted")


@scenario
def default_status(case: Case) -> None:
    spec = {"interval": "1h", "suspend": True, "chartRef": {"kind": "HelmChart", "name": "none"}}
    case.note("status", case.add("HelmRelease", "web", "helm.toolkit.fluxcd.io/v2", spec=spec)["status"])
    Resource(case, "HelmRelease", "web").note("suspended", lambda obj: obj["status"]["observedGeneration"] == 1)


@scenario
def chart_from_git(case: Case) -> None:
    case.server.commit({f"app/{path}": text for path, text in app().items()})
    source = case.git().wait()
    release = case.release_of(source, chart=case.template(source, reconcileStrategy="Revision")).ready("install")
    case.server.commit({"app/values.yaml": "replicas: 2\n"})
    source.request()
    release.ready_at("new commit", 2)


@scenario
def chart_from_registry(case: Case) -> None:
    case.server.push_chart(app())
    case.release_of(case.registry()).ready("install")


@scenario
def chart_from_helm_chart(case: Case) -> None:
    chart = case.helm_chart("chart", case.repository())
    case.release_of(chart).ready("install").delete("uninstall")
    chart.ready("the chart stays")


@scenario
def chart_from_oci_repository(case: Case) -> None:
    for version in ("1.0.0", "1.1.0"):
        case.server.push_chart(app(version))
    source = case.oci_chart(tag="1.0.0")
    release = case.release_of(source).ready("install")
    source.set(ref={"tag": "1.1.0"})
    release.ready_at("new tag", 2)
    case.server.push_chart(app("1.1.0", more={"values.yaml": "replicas: 2\n"}))
    source.request()
    release.ready_at("pushed again", 3)


@scenario
def oci_tag_is_no_version(case: Case) -> None:
    digest = case.server.push_chart(app(), "latest")["digest"]
    case.release_of(case.oci_chart(tag="latest")).ready("tag")
    case.release_of(case.oci_chart("pinned", digest=digest), "pinned").ready("digest")


@scenario
def oci_tag_of_another_version(case: Case) -> None:
    case.server.push_chart(app(), "2.0.0")
    case.release_of(case.oci_chart(tag="2.0.0").wait()).failing("refused", "ChartMutateError", "ArtifactFailed")


@scenario
def missing_source(case: Case) -> None:
    release = case.release_of(Resource(case, "OCIRepository", "chart"))
    release.failing("no source", "ArtifactFailed", "SourceNotReady")
    source = case.oci_chart(tag="1.0.0").failing("source")
    release.request().failing("no artifact", "SourceNotReady")
    case.server.push_chart(app())
    source.request()
    release.ready("install")


# Values


@scenario
def values_from(case: Case) -> None:
    case.add("ConfigMap", "file", data={"values.yaml": "db: {host: file, port: 1}\nbig: 12345678\n", "one": "true"})
    case.secret("single", {"host": "single", "quoted": "'007'", "list": "{a,b}"})
    file = {"kind": "ConfigMap", "name": "file"}
    absent = {"kind": "Secret", "name": "absent", "optional": True}

    def single(key: str, path: str) -> Json:
        return {"kind": "Secret", "name": "single", "valuesKey": key, "targetPath": path}

    typed = [single("quoted", "text"), single("list", "list"), file | {"valuesKey": "one", "targetPath": r"a\.b"}]
    release = case.release(valuesFrom=[file, absent, *typed], values={"db": {"port": 2}}).ready("types")
    release.set(valuesFrom=[single("host", "db.host"), file], values=None).ready("path then file")
    release.set(valuesFrom=[file, single("host", "db.host")]).ready("file then path")


@scenario
def target_path_and_values(case: Case) -> None:
    case.add("ConfigMap", "given", data={"values.yaml": "db: {name: file}\n", "one": "single"})
    file = {"kind": "ConfigMap", "name": "given"}
    host, user, top, item = (
        file | {"valuesKey": "one", "targetPath": path} for path in ("db.host", "db.user", "top", "env[0].value")
    )
    own = {"db": {"host": "own", "user": "own"}, "top": "own", "env": [{"name": "own"}]}
    release = case.release(valuesFrom=[host], values=own).ready("nested")
    steps = {"top": [top], "two": [host, user], "after a file": [file, host], "list": [item], "before": [host, file]}
    for step, references in steps.items():
        release.set(valuesFrom=references).ready(step)


@scenario
def missing_values(case: Case) -> None:
    release = case.release(valuesFrom=[{"kind": "ConfigMap", "name": "late"}]).failing("missing", "ValuesError")
    case.add("ConfigMap", "late", data={"values.yaml": "greeting: late\n"})
    release.request().ready("install")


@scenario
def config_digest(case: Case) -> None:
    keys = {"DBNAME": 1, "DB_HOST": 2, "a10": [{"b9": 1, "b10": {}}], "a9": [], "é": None, "1": "1", "true": "no"}
    texts = {"long": "word " * 40, "lines": "a\n b\n", "html": "<a&b>", "empty": "", "date": "2020-01-01"}
    numbers = {"big": 12345678901, "million": 1000000, "part": 0.5, "tiny": 1e-7, "huge": 1e21, "minus": -3}
    release = case.release(values={"keys": keys}).ready("keys")
    release.set(values={"keys": None, "texts": texts}).ready("texts")
    release.set(values={"texts": None, "numbers": numbers}).ready("numbers")


@scenario
def preserve_values(case: Case) -> None:
    release = case.release(values={"first": 1}, upgrade={"preserveValues": True}).ready("install")
    release.set(values={"second": 2}).ready("more values")
    release.set(values={"first": None, "second": 3}).ready("fewer values")


# Places and names


@scenario
def target_namespace(case: Case) -> None:
    target = case.add_namespace(f"{case.namespace}-in")
    release = case.release(targetNamespace=target).ready("install")
    case.look("target", target)
    release.set(storageNamespace=target).ready("new storage")
    case.look("target and storage", target)
    release.delete("uninstall")
    case.look("emptied", target)


@scenario
def create_namespace(case: Case) -> None:
    target = f"{case.namespace}-in"
    case.release(targetNamespace=target, install={"createNamespace": True}).ready("install").delete("uninstall")
    case.note("labels", case.cluster.call("GET", f"/api/v1/namespaces/{target}")["metadata"]["labels"])


@scenario
def release_name(case: Case) -> None:
    release = case.release(releaseName="first").ready("install")
    release.set(releaseName="second").ready("renamed")
    target = case.add_namespace(f"{case.namespace}-{'long' * 10}")
    release.set(releaseName=None, targetNamespace=target).ready("shortened")


@scenario
def chart_name_change(case: Case) -> None:
    source = case.repository()
    for name in ("second", "third", "fourth"):
        case.server.publish(app(name=name))
    release = case.release_of(source.request().wait()).ready("install")
    for name, strategy in {"second": None, "third": "Reinstall", "fourth": "InPlaceUpdate"}.items():
        release.set(chart=case.template(source, chart=name), upgrade={"chartNameChangeStrategy": strategy})
        release.ready(strategy or "default")


def add_account(case: Case, role: str) -> None:
    case.add("ServiceAccount", "deployer")
    grant(case, role)


def grant(case: Case, role: str) -> None:
    subjects = [{"kind": "ServiceAccount", "name": "deployer", "namespace": case.namespace}]
    case.add("RoleBinding", role, RBAC, subjects=subjects, roleRef={"kind": "ClusterRole", "name": role})


@scenario
def impersonation(case: Case) -> None:
    add_account(case, "view")
    release = case.release(serviceAccountName="deployer").failing("refused", "StateError")
    grant(case, "cluster-admin")
    release.request().ready("install").delete("uninstall")


@scenario
def namespace_is_deleted(case: Case) -> None:
    add_account(case, "cluster-admin")
    release = case.release(serviceAccountName="deployer").ready("install")
    case.cluster.call("DELETE", f"/api/v1/namespaces/{case.namespace}")
    case.note("is gone", case.plane.wait(lambda: release.latest() is None))


@scenario
def dependencies(case: Case) -> None:
    front = case.release("front", dependsOn=[{"name": "back"}]).failing("waits", "DependencyNotReady")
    case.release("back")
    front.ready("install")
    case.release("stuck", dependsOn=[{"name": "absent"}]).failing("stuck", "DependencyNotReady")
    case.release("bold", dependsOn=[{"name": "stuck", "readyExpr": "has(dep.status)"}]).ready("expression alone")


# Output


@scenario
def post_renderers(case: Case) -> None:
    images = {"kustomize": {"images": [{"name": "example.com/server", "newTag": "2"}]}}
    values = {"hook": {"events": "pre-install,pre-upgrade"}}
    release = case.release(postRenderers=[*marking("<a>"), images], values=values).ready("install")
    release.set(postRenderers=marking("b")).ready("changed")
    release.set(commonMetadata={"labels": {"team": "a"}, "annotations": {"note": "b"}}).ready("common metadata")
    release.set(postRenderers=None, commonMetadata=None).ready("removed")


@scenario
def job_with_ttl(case: Case) -> None:
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/task"}]}}
    spec = {"ttlSecondsAfterFinished": 0, "template": pod}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec}
    case.release(values={"extra": [job]}).ready("install")


@scenario
def hooks(case: Case) -> None:
    release = case.release(values={"hook": {"events": "post-install,pre-delete"}}).ready("install")
    release.set(values={"hook": {"events": "pre-upgrade", "policy": "before-hook-creation,hook-succeeded"}})
    release.ready("upgrade").set(values=FAILING_HOOK, upgrade={"disableHooks": True}).ready("no hooks")


@scenario
def pruning(case: Case) -> None:
    kept = config_map("kept", annotations={"helm.sh/resource-policy": "keep"})
    release = case.release(values={"extra": [kept, config_map("dropped")]}, maxHistory=2).ready("install")
    release.set(values={"extra": None}).ready("upgrade").set(values={"greeting": "hi"}).ready("short history")
    release.set(uninstall={"keepHistory": True}).wait().delete("uninstall")
    case.release(install={"replace": True}).ready("install again")


@scenario
def adoption(case: Case) -> None:
    case.cluster.call("POST", case.path("configmaps", ""), config_map("web-settings"))
    release = case.release(install={"disableTakeOwnership": True}).failing("refused", "InstallFailed")
    release.set(install=None).ready("adopted")


@scenario
def suspension(case: Case) -> None:
    release = case.release().wait()
    release.set(suspend=True, values={"greeting": "hi"}).set(suspend=False).ready("resumed")
    release.set(suspend=True).delete("deleted")
    case.release(values={"greeting": "hi"}).ready("created again")


@scenario
def crds(case: Case) -> None:
    def publish(version: str, *plurals: str) -> None:
        files = {}
        for plural in plurals:
            schema = {"openAPIV3Schema": {"type": "object", "description": version}}
            versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
            names = {"plural": plural, "kind": plural.title()}
            spec = {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions}
            head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
            crd = head | {"metadata": {"name": f"{plural}.example.com"}, "spec": spec}
            files[f"crds/{plural}.yaml"] = yaml.safe_dump(crd)
        case.server.publish(app(version, more=files))

    def note(step: str) -> None:
        for crd in case.cluster.call("GET", DEFINITIONS)["items"]:
            if crd["spec"]["group"] == "example.com":
                noted = {"versions": crd["spec"]["versions"], "labels": crd["metadata"].get("labels")}
                case.note(f"{step}/{crd['metadata']['name']}", noted)

    publish("1.0.0", "apples")
    for version in ("2.0.0", "3.0.0", "4.0.0"):
        publish(version, "apples", "pears")
    source = case.helm_repository().wait()
    release = case.release_of(source, chart=case.template(source, version="1.0.0")).ready("install")
    note("install")
    for version, policy in {"2.0.0": "Skip", "3.0.0": "Create", "4.0.0": "CreateReplace"}.items():
        release.set(chart=case.template(source, version=version), upgrade={"crds": policy}).ready(policy)
        note(policy)
    release.delete("uninstall")
    note("uninstall")


@scenario
def drift(case: Case) -> None:
    ignored = [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]
    release = case.release(driftDetection={"mode": "warn", "ignore": ignored}).ready("install")
    case.cluster.call("PATCH", case.path("configmaps", "web-settings"), {"data": {"chart": "edited", "more": "a"}})
    case.cluster.call("PATCH", case.path("deployments", "web-server"), {"spec": {"replicas": 3}})
    release.request().ready("reported", lambda status: condition({"status": status}, "Drifted")["status"] == "True")
    release.set(driftDetection={"mode": "enabled"}).ready("corrected")
    release.set(driftDetection={"mode": "disabled"}).ready("disabled")


# Ways to apply


def apply_both_ways(case: Case, install: bool, upgrade: str) -> None:
    def note(step: str) -> None:
        release.ready(step)
        entries = case.cluster.call("GET", case.path("deployments", "web-server"))["metadata"]["managedFields"]
        managers = sorted(f"{it['manager']} {it['operation']}" for it in entries if "subresource" not in it)
        case.note(f"{step}/managers", managers)

    ways = {"install": {"serverSideApply": install}, "upgrade": {"serverSideApply": upgrade}}
    release = case.release("web", values={"podAnnotations": {"old": "a"}}, **ways)
    note("install")
    release.set(values={"podAnnotations": {"old": None, "new": "b"}})
    note("upgrade")


@scenario
def apply_client_side(case: Case) -> None:
    apply_both_ways(case, False, "disabled")


@scenario
def apply_server_side(case: Case) -> None:
    apply_both_ways(case, True, "auto")


@scenario
def apply_server_then_client(case: Case) -> None:
    apply_both_ways(case, True, "disabled")


@scenario
def apply_client_then_server(case: Case) -> None:
    apply_both_ways(case, False, "enabled")


# Failures


@scenario
def install_fails(case: Case) -> None:
    release = case.release(values={"server": "fail"}).stalled("failed")
    release.request("reset").stalled("reset").set(values=None).ready("mended")


@scenario
def install_times_out(case: Case) -> None:
    release = case.release(values={"server": "unready"}, timeout="5s").stalled("failed")
    release.set(install={"disableWait": True}, upgrade={"disableWait": True}).ready("not awaited")


@scenario
def install_is_remediated(case: Case) -> None:
    case.release(values=FAILING_HOOK, install={"remediation": {"retries": 1}}).stalled("failed").delete("uninstall")


@scenario
def last_install_is_remediated(case: Case) -> None:
    release = case.release(values={"server": "fail"}, install={"remediation": {"remediateLastFailure": True}})
    release.stalled("failed").set(values=None).ready("mended")


def await_retry(release: Resource, step: str, failures: int) -> Resource:
    def holds(obj: Json) -> bool:
        is_waiting = condition(obj, "Reconciling").get("reason") == "ProgressingWithRetry"
        return has_answered(obj) and is_waiting and obj["status"].get("failures", 0) >= failures

    return release.note(step, holds)


@scenario
def install_is_retried(case: Case) -> None:
    # Flux tries again at any pass, so a chart that got ready during its first would add an attempt.
    chart = case.helm_chart("chart", case.repository()).wait()
    release = await_retry(case.release_of(chart, values={"server": "fail"}, install=RETRY, upgrade=RETRY), "failed", 1)
    await_retry(release.request(), "request", 2).set(values=None).ready("mended")


@scenario
def chart_does_not_render(case: Case) -> None:
    release = case.release(values={"refuse": True}).failing("install", "InstallFailed")
    release.set(values=None).ready("mended").set(values={"refuse": True}).failing("upgrade", "UpgradeFailed")
    release.set(values=None).ready("taken back")


@scenario
def object_is_refused(case: Case) -> None:
    case.release().wait().set(values={"replicas": -1}).stalled("refused").set(values=None).ready("taken back")


@scenario
def immutable_field(case: Case) -> None:
    case.release().wait().set(values={"selector": "other"}).failing("refused", "UpgradeFailed")


@scenario
def tests_pass(case: Case) -> None:
    test = {"enable": True, "filters": [{"name": "web-test-b", "exclude": True}]}
    release = case.release(values=FAILING_TEST, test=test).ready("install")
    release.set(test=None).ready("disabled")
    case.release("untested", test={"enable": True}).ready("no tests")


@scenario
def install_test_fails(case: Case) -> None:
    case.release(values=FAILING_TEST, test={"enable": True}).stalled("failed")


@scenario
def test_failure_is_ignored(case: Case) -> None:
    case.release(values=FAILING_TEST, test={"enable": True, "ignoreFailures": True}).ready("install")


@scenario
def upgrade_fails(case: Case) -> None:
    release = case.release(upgrade={"cleanupOnFail": True}).wait()
    release.set(values={"server": "fail", "extra": [config_map("new")]}).stalled("failed")
    release.request("force").stalled("force").set(values=None).ready("mended")


@scenario
def upgrade_test_fails(case: Case) -> None:
    release = case.release(values={"tests": {"a": ""}}, test={"enable": True}).wait()
    release.set(values=FAILING_TEST).stalled("failed")


@scenario
def upgrade_is_rolled_back(case: Case) -> None:
    release = case.release(upgrade={"remediation": {"retries": 1}}).wait()
    release.set(values={"server": "fail"}).stalled("failed").set(values=None).ready("taken back")


@scenario
def failed_test_is_rolled_back(case: Case) -> None:
    terms = {"remediation": {"remediateLastFailure": True}, "serverSideApply": "enabled"}
    release = case.release(test={"enable": True}, upgrade=terms, rollback={"serverSideApply": "enabled"}).wait()
    release.set(values=FAILING_TEST).stalled("failed")


@scenario
def rollback_passes_over_failed_tests(case: Case) -> None:
    release = case.release(test={"enable": True}).wait().set(values=FAILING_TEST).stalled("tests")
    release.set(values={"server": "fail"}, upgrade={"remediation": {"remediateLastFailure": True}}).stalled("failed")


@scenario
def upgrade_is_uninstalled(case: Case) -> None:
    terms = {"remediation": {"remediateLastFailure": True, "strategy": "uninstall"}}
    case.release(upgrade=terms).wait().set(values=FAILING_HOOK).stalled("failed")


@scenario
def upgrade_is_retried(case: Case) -> None:
    release = await_retry(case.release(upgrade=RETRY).wait().set(values={"server": "fail"}), "failed", 1)
    release.set(values=None).ready("mended")


@scenario
def no_rollback_target(case: Case) -> None:
    release = case.release(values={"server": "fail"}, upgrade={"remediation": {"retries": 1}}).stalled("install")
    release.set(values={"greeting": "hi"}).stalled("upgrade")


@scenario
def health_expressions(case: Case) -> None:
    check = {"apiVersion": "apps/v1", "kind": "Deployment", "current": "status.replicas == 1"}
    release = case.release(values={"server": "unready"}, healthCheckExprs=[check]).ready("install")
    release.set(healthCheckExprs=[check | {"current": "status.("}]).stalled("invalid")


# Flags and outages


@apart("--feature-gates=DisableChartDigestTracking=true,DefaultToRetryOnFailure=true")
def gates_for_digests_and_retries(case: Case) -> None:
    case.server.push_chart(app())
    source = case.oci_chart(tag="1.0.0")
    release = case.release_of(source).ready("install")
    case.server.push_chart(app(more={"values.yaml": "replicas: 2\n"}))
    source.request().wait()
    await_retry(release.request().ready("pushed again").set(values={"server": "fail"}), "failed", 1)


@apart("--feature-gates=UseHelm3Defaults=true,AdditiveCELDependencyCheck=true")
def gates_for_helm3_and_cel(case: Case) -> None:
    # Helm 3's wait looks for ReplicaSets, which nothing makes here.
    hasty = {"disableWait": True}
    case.release(postRenderers=marking("a"), values={"hook": {"events": "pre-install"}}, install=hasty).ready("install")
    case.release("broken", values=FAILING_HOOK, install=hasty).stalled("dependency")
    case.release("front", dependsOn=[{"name": "broken", "readyExpr": "true"}]).failing("waits", "DependencyNotReady")


@apart("--no-cross-namespace-refs", "--default-service-account=deployer")
def tenancy_flags(case: Case) -> None:
    add_account(case, "cluster-admin")
    case.release().ready("install")
    reference = {"kind": "OCIRepository", "name": "chart", "namespace": "default"}
    case.create("HelmRelease", "across", chartRef=reference).stalled("across")


@apart()
def offline(case: Case) -> None:
    case.server.push_chart(app())
    source = case.oci_chart(tag="1.0.0")
    release = case.release_of(source).ready("install")
    case.server.go_down()
    source.request().failing("source")
    release.set(values={"greeting": "hi"}).ready("upgrade")
    case.controllers.stop()
    case.controllers.start()
    source.request().failing("source after a restart")
    release.set(values={"greeting": "again"}).ready("upgrade after a restart")
