"""Stands in for the kubelet and the workload controllers, by writing the status that they would lead to.

The annotation `opwright.dev/simulate` on a pod or its template chooses the outcome, as in `opwright dev`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from local_cluster import Cluster, Json, Mirror, SetupError

SIMULATE = "opwright.dev/simulate"
TIME = "2020-01-01T00:00:00Z"


def outcome(obj: Json) -> str:
    pod = obj["spec"].get("template", obj)
    return str(pod.get("metadata", {}).get("annotations", {}).get(SIMULATE, ""))


def condition(kind: str, holds: bool, reason: str) -> Json:
    return {"type": kind, "status": str(holds), "reason": reason}


def replicas(obj: Json) -> Json:
    wanted = obj["spec"]["replicas"]
    ready = 0 if outcome(obj) else wanted
    counts = {"replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready}
    return counts | {"observedGeneration": obj["metadata"]["generation"]}


def deployment(obj: Json) -> Json:
    reasons = {"": "NewReplicaSetAvailable", "fail": "ProgressDeadlineExceeded"}
    progress = condition("Progressing", outcome(obj) != "fail", reasons.get(outcome(obj), "ReplicaSetUpdated"))
    return replicas(obj) | {"conditions": [condition("Available", not outcome(obj), "Simulated"), progress]}


def stateful_set(obj: Json) -> Json:
    return replicas(obj) | {"currentReplicas": obj["spec"]["replicas"], "currentRevision": "a", "updateRevision": "a"}


def daemon_set(obj: Json) -> Json:
    ready = 0 if outcome(obj) else 1
    scheduled = dict.fromkeys(["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"], 1)
    counts = scheduled | {"numberReady": ready, "numberAvailable": ready}
    return counts | {"observedGeneration": obj["metadata"]["generation"]}


def job(obj: Json) -> Json:
    if outcome(obj) == "hang":
        return {"startTime": TIME, "active": 1}
    if outcome(obj):
        ends = [condition(kind, True, "BackoffLimitExceeded") for kind in ("FailureTarget", "Failed")]
        return {"startTime": TIME, "failed": 1, "conditions": ends}
    ends = [condition(kind, True, "CompletionsReached") for kind in ("SuccessCriteriaMet", "Complete")]
    return {"startTime": TIME, "completionTime": TIME, "succeeded": 1, "conditions": ends}


def pod(obj: Json) -> Json:
    if obj["spec"]["restartPolicy"] == "Always" or outcome(obj) == "hang":
        return {"phase": "Running", "conditions": [condition("Ready", not outcome(obj), "Simulated")]}
    return {"phase": "Failed" if outcome(obj) else "Succeeded"}


STATUSES: dict[tuple[str, str], Callable[[Json], Json]] = {
    ("/apis/apps/v1", "deployments"): deployment,
    ("/apis/apps/v1", "statefulsets"): stateful_set,
    ("/apis/apps/v1", "daemonsets"): daemon_set,
    ("/apis/batch/v1", "jobs"): job,
    ("/api/v1", "pods"): pod,
    ("/api/v1", "persistentvolumeclaims"): lambda _: {"phase": "Bound"},
    ("/api/v1", "services"): lambda obj: (
        {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}} if obj["spec"]["type"] == "LoadBalancer" else {}
    ),
}


def simulate(cluster: Cluster) -> None:
    """Goes on until the cluster is closed."""
    written: dict[str, Json] = {}

    def answer(root: str, plural: str, obj: Json) -> None:
        meta, status = obj["metadata"], STATUSES[root, plural](obj)
        if not status or written.get(meta["uid"]) == status:
            return
        written[meta["uid"]] = status
        path = f"{root}/namespaces/{meta['namespace']}/{plural}/{meta['name']}"
        with suppress(SetupError):  # The object may be gone.
            cluster.call("PATCH", f"{path}/status", {"metadata": {"uid": meta["uid"]}, "status": status})
            if obj["spec"].get("ttlSecondsAfterFinished") == 0 and "conditions" in status:
                cluster.call("DELETE", f"{path}?propagationPolicy=Background")

    for root, plural in STATUSES:
        Mirror(cluster, f"{root}/{plural}", partial(answer, root, plural))
