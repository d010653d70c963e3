"""What the tools share: a client for the cluster that `control-plane` starts, and the cost of a process."""

from __future__ import annotations

import http.client
import json
import os
import re
import resource
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MIB = 1 << 20
NETWORK_ERRORS = (OSError, http.client.HTTPException)


class SetupError(Exception):
    """The harness could not do its part."""


def run(*command: str | Path, stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=180, check=False)
    if done.returncode:
        raise SetupError(f"{command[0]} {command[1]}: {done.stderr.strip()}")
    return done.stdout


def cpu_seconds(pid: int) -> float:
    """Reads the process's CPU clock, which is finer than the ticks in /proc."""
    return time.clock_gettime((~pid << 3) | 2)


def tree_usage(leader: int) -> tuple[float, float]:
    """CPU seconds and resident MiB of a process and its descendants."""
    cpu, pages = 0.0, 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.getsid(int(pid)) == leader:
                stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                cpu += cpu_seconds(int(pid)) + (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
                pages += int(stat[21])
    return cpu, pages * resource.getpagesize() / MIB


def reserve_port() -> socket.socket:
    """While this is open, Linux gives its port to nobody who asks for a free one. It does not listen, so a server
    that names the port and sets SO_REUSEADDR, as Go's and Rust's do, can have it."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return reserved


def local_get(port: int, path: str) -> str | None:
    with suppress(*NETWORK_ERRORS), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as link:
        link.request("GET", path)
        reply = link.getresponse()
        return reply.read().decode() if reply.status == 200 else None
    return None


class Cluster:
    """A client for the control plane in `folder`, by default the admin's. `namespace` is for objects that name none."""

    def __init__(self, folder: Path, namespace: str = "default", config: str = "kubeconfig") -> None:
        self.namespace = namespace
        text = (folder / config).read_text()
        self.port = int(re.findall(r"https://127\.0\.0\.1:(\d+)", text)[0])
        self.token = re.findall(r'token: "(\w+)"', text)[0]
        self.tls = ssl.create_default_context(cafile=folder / "certs/apiserver.crt")
        self.env = os.environ | {"KUBECONFIG": str(folder / config), "KUBECACHEDIR": str(folder / "cache")}
        pids = (folder / "pids").read_text().split()
        self.server = next(int(p) for p in pids if Path(f"/proc/{p}/comm").read_text() == "kube-apiserver\n")
        self.closed = False
        self._local = threading.local()
        self._discovery: dict[str, list[Json]] = {}

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=90)

    def send(
        self, link: http.client.HTTPSConnection, method: str, path: str, body: Json | None = None
    ) -> http.client.HTTPResponse:
        patch = "application/apply-patch+yaml" if "fieldManager=" in path else "application/merge-patch+json"
        media = patch if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        link.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        return link.getresponse()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        try:
            reply = self.send(self._local.link, method, path, body)
        except (AttributeError, *NETWORK_ERRORS):  # No connection yet, or it was closed while idle.
            self._local.link = self.connect()
            reply = self.send(self._local.link, method, path, body)
        answer: Json = json.load(reply)
        if reply.status >= 300:
            raise SetupError(f"{method} {path}: {answer.get('message')}")
        return answer

    def call_all(self, calls: Iterable[tuple[str, str, Json | None]]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda call: self.call(*call), calls))

    def collection(self, obj: Json) -> str:
        version = obj["apiVersion"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if root not in self._discovery:
            self._discovery[root] = self.call("GET", root)["resources"]
        kind = next(r for r in self._discovery[root] if r["kind"] == obj["kind"] and "/" not in r["name"])
        scope = f"/namespaces/{obj['metadata'].get('namespace', self.namespace)}" if kind["namespaced"] else ""
        return f"{root}{scope}/{kind['name']}"

    def parse_yaml(self, text: str) -> list[Json]:
        """Has kubectl turn Kubernetes objects into JSON, as Python has no YAML parser."""
        rest = run("kubectl", "patch", "--local", "--type=merge", "-p{}", "-ojson", "-f-", stdin=text, env=self.env)
        objects = []
        while rest := rest.lstrip():
            obj, end = json.JSONDecoder().raw_decode(rest)
            objects.append(obj)
            rest = rest[end:]
        return objects


class Mirror:
    """Follows one collection by watch, so that checking puts little load on the API server.

    Objects are kept by name, or by `namespace/name` if the collection spans namespaces."""

    def __init__(self, cluster: Cluster, path: str, on_change: Callable[[Json], None] = lambda _: None) -> None:
        self.cluster, self.path, self.on_change = cluster, path, on_change
        self.objects: dict[str, Json] = {}
        threading.Thread(target=self._follow, args=(self._list(),), daemon=True).start()

    def _key(self, meta: Json) -> str:
        spans_namespaces = "namespace" in meta and "/namespaces/" not in self.path
        return f"{meta['namespace']}/{meta['name']}" if spans_namespaces else str(meta["name"])

    def _list(self) -> str:
        listing = self.cluster.call("GET", self.path)
        self.objects = {self._key(obj["metadata"]): obj for obj in listing["items"]}
        for obj in listing["items"]:
            self.on_change(obj)
        return str(listing["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> None:
        while not self.cluster.closed:
            with suppress(*NETWORK_ERRORS, ValueError, SetupError), closing(self.cluster.connect()) as link:
                version = version or self._list()
                query = f"?watch=1&allowWatchBookmarks=1&resourceVersion={version}"
                for event in map(json.loads, self.cluster.send(link, "GET", self.path + query)):
                    if event.get("type", "ERROR") == "ERROR":
                        version = ""
                        break
                    meta = event["object"]["metadata"]
                    version = meta["resourceVersion"]
                    if event["type"] == "DELETED":
                        self.objects.pop(self._key(meta), None)
                    elif event["type"] != "BOOKMARK":
                        self.objects[self._key(meta)] = event["object"]
                        self.on_change(event["object"])
            time.sleep(0.1)
