"""What is compared: statuses, Helm's records, objects and artifacts, without what differs from run to run."""

from __future__ import annotations

import base64
import gzip
import io
import json
import tarfile
from typing import Any
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import yaml

from local_cluster import Json

from .plane import Plane
from .servers import digest_of

OBJECTS = {
    "/api/v1": ["configmaps", "secrets", "services", "pods", "persistentvolumeclaims"],
    "/apis/apps/v1": ["deployments"],
    "/apis/autoscaling/v2": ["horizontalpodautoscalers"],
    "/apis/batch/v1": ["jobs"],
}
# Neither records, nor what a scenario made itself, nor the Secret by which we tell how a resource was deleted.
CHILDREN = "?labelSelector=owner!%3Dhelm,!flux-compare,!opwright.dev/cascade"
TIMES = {"firstDeployed", "lastDeployed", "deleted", "lastStarted", "lastCompleted", "lastUpdateTime"}
# Only whether these are there is compared, in a status and in an object.
VARYING_IN_STATUS = TIMES | {"lastAttemptedReleaseActionDuration", "digest", "size", "path", "url"}
VARYING_IN_OBJECT = {"clusterIP", "clusterIPs"}
OUR_MARKS = {f"opwright.dev/{name}" for name in ("operator", "owner", "hook-of", "hook-run")}


def flatten(value: Any, path: str) -> Json:
    """Each leaf by its path."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        return {key: leaf for name, item in value.items() for key, leaf in flatten(item, f"{path}/{name}").items()}
    return {path: value}


def steady(value: Any, varying: set[str]) -> Any:
    if isinstance(value, list):
        return [steady(item, varying) for item in value]
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in OUR_MARKS and "controller-uid" not in key}
        return {key: "present" if key in varying else steady(item, varying) for key, item in kept.items()}
    return "token" if str(value).startswith("kube-api-access-") else value


def of_status(obj: Json, is_retrying: bool) -> Json:
    """While an object is retried, its counts and its `Reconciling` depend on the moment."""
    status: Json = steady(obj.get("status", {}), VARYING_IN_STATUS)
    conditions = status.pop("conditions", [])
    if is_retrying:
        status.pop("failures", None)
    status["order of conditions"] = [condition["type"] for condition in conditions]
    for condition in conditions:
        reason = "" if is_retrying and condition["type"] == "Reconciling" else condition["reason"]
        status[condition["type"]] = f"{condition['status']} {reason} at {condition.get('observedGeneration')}"
        if condition["type"] == "Healthy":  # Its message gives a time.
            continue
        # Programs read these for the revision. The wording of other messages is each side's own.
        if reason.endswith("Succeeded") and condition["status"] == "True" or reason == "RetriesExceeded":
            status[f"{condition['type']} message"] = condition["message"]
    if "inventory" in status:
        status["inventory"] = sorted(f"{entry['id']} {entry['v']}" for entry in status["inventory"]["entries"] or [])
    return status | {"finalizers": obj["metadata"].get("finalizers")}


def of_history(obj: Json) -> Json:
    """A Kustomization's latest build. How often it was tried, and with what results, depends on the moment."""
    latest = obj.get("status", {}).get("history", [{}])[0]
    metadata = {key: it for key, it in latest.get("metadata", {}).items() if not key.startswith("opwright.dev/")}
    return {"build": latest.get("digest"), "status": latest.get("lastReconciledStatus"), "metadata": metadata}


def of_artifact(obj: Json) -> Json:
    """The digest of each file."""
    url = obj.get("status", {}).get("artifact", {}).get("url", "")
    if urlsplit(url).hostname != "127.0.0.1":
        return {}
    with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
        content = reply.read()
    files: Json = {"has its digest": digest_of(content) == obj["status"]["artifact"]["digest"]}
    return files if obj["kind"] == "HelmRepository" else files | files_in(content, "")


def files_in(content: bytes, folder: str) -> Json:
    """To Helm, a subchart may be a folder or an archive, and it writes a chart's metadata anew when it packages."""
    files: Json = {}
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        for entry in tar:
            if file := None if entry.issym() else tar.extractfile(entry):
                path = folder + entry.name
                if path.endswith(".tgz"):
                    files |= files_in(file.read(), path.rpartition("/")[0] + "/")
                else:
                    is_parsed = path.endswith(("Chart.yaml", "values.yaml"))
                    files[path] = yaml.safe_load(file) if is_parsed else digest_of(file.read())[:19]
    return files


def records_in(plane: Plane, namespace: str) -> list[tuple[Json, Json]]:
    """Each of Helm's Secrets, with its record."""
    secrets = plane.items("/api/v1", namespace, "secrets", "?labelSelector=owner%3Dhelm")
    packed = (base64.b64decode(base64.b64decode(secret["data"]["release"])) for secret in secrets)
    return list(zip(secrets, (json.loads(gzip.decompress(record)) for record in packed), strict=True))


def of_record(secret: Json, record: Json) -> Json:
    info, labels = record["info"], secret["metadata"]["labels"]
    objects = list(filter(None, yaml.safe_load_all(record.get("manifest", ""))))
    hooks = {
        hook["name"]: {key: hook.get(key) for key in ("events", "kind", "path")}
        | {"policies": hook.get("delete_policies") or ["before-hook-creation"]}
        | {"phase": hook["last_run"].get("phase"), "object": yaml.safe_load(hook["manifest"])}
        for hook in record.get("hooks") or []
    }
    return {
        "labels": {key: labels.get(key) for key in ("name", "status", "version")},
        "status": info["status"],
        "description": None if info["status"] == "failed" else info.get("description", "").partition(" failed")[0],
        "notes": info.get("notes") or "",
        "namespace": record["namespace"],
        "chart": record["chart"]["metadata"],
        "values": record.get("config") or {},
        "apply method": record.get("apply_method"),
        "order": [f"{obj['kind']} {obj['metadata']['name']}" for obj in objects],
        "manifest": {f"{obj['kind']} {obj['metadata']['name']}": obj for obj in objects},
        "hooks": hooks,
    }


def of_object(obj: Json) -> Json:
    meta = {key: obj["metadata"].get(key) for key in ("labels", "annotations", "ownerReferences")}
    content = {key: obj[key] for key in ("spec", "data") if key in obj}
    facts: Json = steady(content | meta, VARYING_IN_OBJECT)
    return {key: value for key, value in facts.items() if value}


def of_namespace(plane: Plane, namespace: str) -> Json:
    records = {f"{it[1]['name']}.v{it[1]['version']}": of_record(*it) for it in records_in(plane, namespace)}
    objects = {
        f"{plural} {obj['metadata']['name']}": of_object(obj)
        for root, plurals in OBJECTS.items()
        for plural in plurals
        for obj in plane.items(root, namespace, plural, CHILDREN)
    }
    return {"records": records, "objects": objects}
