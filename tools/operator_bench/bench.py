"""A control plane with a project in it, and what can be done and checked there."""

from __future__ import annotations

import argparse
import copy
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from local_cluster import Cluster, Json, Mirror, SetupError, cpu_seconds, local_get, run
from operator_bench.expected import agreed, condition, first, mismatch, renamed, resource_name, restrict
from operator_bench.process import READS, Audit, Operator, Wrong
from operator_bench.report import COLUMNS, number, print_row

Check = Callable[[], str | None]  # Returns what is still wrong, or None.
Plan = dict[str, list[tuple[str, Json]]]  # Each resource's children, with the path of their collection.

TOOLS = Path(__file__).resolve().parent.parent
NAMESPACE = "bench"
SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
CHANGED = "changed-by-bench"
QUIET_SECONDS = 2.0
QUIET_CPU = 0.05  # CPU seconds allowed in QUIET_SECONDS.


class Bench:
    """A fresh control plane, a project installed in it, and the operator under test."""

    DEPLOYED = "Deployed"
    NO_RESYNC = "--reconcile-period=24h"

    def __init__(self, args: argparse.Namespace, cleanup: ExitStack, extra_template: str | None = None) -> None:
        self.args, self.cleanup = args, cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="operator-bench-")))
        cleanup.callback(run, TOOLS / "control-plane", "down", self.folder)
        run(TOOLS / "control-plane", "up", self.folder)
        self.cluster = cluster = Cluster(self.folder, NAMESPACE)
        cleanup.callback(setattr, cluster, "closed", True)
        self.audit = Audit(self.folder / "audit.log")
        self.operator: Operator

        self.project: Path = args.project
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        self.sample: Json = cluster.parse_yaml(args.sample.read_text())[0] | {"metadata": {}}
        # The API version and the kind of the children, by the path of their collection.
        self.kinds: dict[str, Json] = {}
        self.watch = self._find_watch()
        if extra_template:
            self.project = shutil.copytree(self.project, self.folder / "project")
            (self.project / self.watch["chart"] / "templates/fault.yaml").write_text(extra_template)

        self.names = [resource_name(i) for i in range(args.count)]
        changed, self.reverted_spec = copy.deepcopy(self.sample["spec"]), copy.deepcopy(self.sample["spec"])
        *parents, leaf = args.change.split(".")
        node, reverted = changed, self.reverted_spec
        for key in parents:
            node, reverted = node.setdefault(key, {}), reverted.setdefault(key, {})
        node[leaf], reverted[leaf] = CHANGED, reverted.get(leaf)
        self.changed_spec = changed
        self.installed = self._predict(self.sample["spec"])
        self.upgraded = self._predict(changed, "--is-upgrade")
        if self.installed == self.upgraded:
            raise SetupError(f"setting {args.change} changes no object: pass --change")
        self.expected = self.installed
        self.define_kind()
        self.resources = cluster.collection(self.sample)
        self.mirrors = {path: Mirror(cluster, path) for path in {*self.kinds, self.resources, SECRETS}}

    def define_kind(self) -> None:
        self.install_crds(self.project / "config/crd/bases")

    def install_crds(self, folder: Path) -> None:
        run("kubectl", "create", "-f", folder, env=self.cluster.env)
        run("kubectl", "wait", "--for=condition=Established", "-f", folder, env=self.cluster.env)

    def _find_watch(self) -> Json:
        lines = (self.project / "watches.yaml").read_text().splitlines()
        body = "".join(f"  {line}\n" for line in lines if line.strip() != "---")
        watches: list[Json] = self.cluster.parse_yaml(f"apiVersion: v1\nkind: Watches\nall:\n{body}")[0]["all"]
        for watch in watches:
            if watch["kind"] == self.sample["kind"]:
                return watch
        raise SetupError(f"watches.yaml has no entry for {self.sample['kind']}")

    def _render(self, name: str, spec: Json, *flags: str) -> list[tuple[str, Json]]:
        overrides = [f"--set={k}={os.path.expandvars(v)}" for k, v in self.watch.get("overrideValues", {}).items()]
        command = [self.args.helm, "template", name, self.project / self.watch["chart"], f"--namespace={NAMESPACE}"]
        command += ["--validate", "--no-hooks", "--values=-", *overrides, *flags]
        children = []
        for obj in self.cluster.parse_yaml(run(*command, stdin=json.dumps(spec), env=self.cluster.env)):
            path = self.cluster.collection(obj)
            stored = self.cluster.call("POST", f"{path}?dryRun=All", obj)
            if obj.get("stringData"):
                obj["data"] = stored["data"]
            self.kinds[path] = {key: obj.pop(key) for key in ("apiVersion", "kind")}  # Lists leave these out.
            children.append((path, restrict(stored, obj)))
        return children

    def _predict(self, spec: Json, *flags: str) -> Plan:
        """Each resource's children. Values derived from the name (checksums) are known only for the first."""
        a, b = resource_name(0), resource_name(1)
        base, again, other = (self._render(name, spec, *flags) for name in (a, a, b))
        if not len(base) == len(again) == len(other):
            raise SetupError("the chart renders a varying number of objects")
        common = [(path, agreed(x, renamed(y, b, a))) for (path, x), (_, y) in zip(base, other, strict=True)]
        plan = {name: [(path, renamed(obj, a, name)) for path, obj in common] for name in self.names}
        plan[a] = [(path, agreed(x, y)) for (path, x), (_, y) in zip(base, again, strict=True)]
        return plan

    # Actions

    def start(self, resync: bool = True) -> None:
        self.launch(self.args.command + ([] if resync else [self.NO_RESYNC]))

    def launch(self, command: list[str], user: str = "operator") -> Operator:
        self.operator = operator = Operator(command, self.project, self.folder, user)
        self.cleanup.callback(operator.stop)
        self.wait(lambda: "not ready" if local_get(operator.probe, "/readyz") is None else None, poll=0.003)
        return operator

    def create(self, labels: Callable[[str], Json] = lambda _: {}) -> None:
        bodies = (self.sample | {"metadata": {"name": name, "labels": labels(name)}} for name in self.names)
        self.cluster.call_all(("POST", self.resources, body) for body in bodies)

    def revert(self, name: str) -> None:
        self.expected = self.expected | {name: self.installed[name]}
        self.cluster.call("PATCH", f"{self.resources}/{name}", {"spec": self.reverted_spec})

    def change(self) -> None:
        self.expected = self.upgraded
        self.cluster.call_all(("PATCH", f"{self.resources}/{n}", {"spec": self.changed_spec}) for n in self.names)

    def damage(self, name: str, edit: bool) -> tuple[str, Check]:
        """Deletes a child, or edits one of its labels. Returns its URL and a check for the repair."""
        path, want = next(
            (path, obj) for path, obj in self.expected[name][:: -1 if edit else 1] if obj["metadata"].get("labels")
        )
        child = want["metadata"]["name"]
        url = f"{path}/{child}"
        before = self.mirrors[path].objects[child]["metadata"]["resourceVersion"]
        if edit:
            self.cluster.call("PATCH", url, {"metadata": {"labels": {max(want["metadata"]["labels"]): "drifted"}}})
        else:
            self.cluster.call("DELETE", url)

        def repaired() -> str | None:
            have = self.mirrors[path].objects.get(child)
            stale = have and have["metadata"]["resourceVersion"] == before
            return f"{url} is unchanged" if stale else mismatch(want, have, url)

        return url, repaired

    # Checks

    def releases(self) -> list[Json]:
        """The labels of Helm's release records."""
        labels = (obj["metadata"].get("labels", {}) for obj in list(self.mirrors[SECRETS].objects.values()))
        return [found for found in labels if found.get("owner") == "helm"]

    def pending(self) -> list[str]:
        return [f"{r['name']} is {r['status']}" for r in self.releases() if r["status"].startswith("pending")]

    def wrong(self, name: str) -> str | None:
        if not condition(self.mirrors[self.resources].objects.get(name, {}), self.DEPLOYED):
            return f"{name} is not {self.DEPLOYED}"
        for path, want in self.expected[name]:
            child = want["metadata"]["name"]
            if problem := mismatch(want, self.mirrors[path].objects.get(child), f"{path}/{child}"):
                return problem
        return None

    def unreleased(self) -> str | None:
        deployed = {r["name"] for r in self.releases() if r["status"] == "deployed"}
        return first(self.pending()) or first(f"{n} has no deployed release" for n in self.names if n not in deployed)

    def left_over(self, name: str) -> str | None:
        if name in self.mirrors[self.resources].objects:
            return f"{name} still exists"
        for path, want in self.expected[name]:
            kept = want["metadata"].get("annotations", {}).get("helm.sh/resource-policy") == "keep"
            if not kept and want["metadata"]["name"] in self.mirrors[path].objects:
                return f"{path}/{want['metadata']['name']} still exists"
        return None

    def versions(self) -> dict[str, str]:
        return {
            f"{path}/{name}": obj["metadata"]["resourceVersion"]
            for path, mirror in self.mirrors.items()
            for name, obj in mirror.objects.copy().items()
        }

    def changed_since(self, before: dict[str, str]) -> set[str]:
        return {url for url, _ in before.items() ^ self.versions().items()}

    # Waiting

    def wait(self, check: Check, deadline: float | None = None, poll: float = 0.02) -> None:
        deadline = deadline or time.monotonic() + self.args.timeout
        while problem := check():
            self.operator.require_alive()
            if time.monotonic() > deadline:
                raise Wrong(f"timed out: {problem}")
            time.sleep(poll)

    def wait_each(self, check: Callable[[str], str | None], then: Check) -> None:
        deadline = time.monotonic() + self.args.timeout
        for name in self.names:
            self.wait(partial(check, name), deadline)
        self.wait(then, deadline)

    def converge(self) -> None:
        self.wait_each(self.wrong, self.unreleased)

    def idle(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.operator.require_alive()
            time.sleep(min(left, 0.2))

    def settle(self, limit: float | None = None) -> float | None:
        """Waits for the operator to go quiet. Returns when it did, or None if it never did."""
        deadline = time.monotonic() + (limit or self.args.settle)
        since, requests, cpu = time.monotonic(), self.audit.activity(), self.operator.cpu
        while time.monotonic() - since < QUIET_SECONDS:
            if time.monotonic() > deadline:
                return None
            self.idle(0.1)
            if self.audit.activity() != requests or self.operator.cpu - cpu > QUIET_CPU:
                since, requests, cpu = time.monotonic(), self.audit.activity(), self.operator.cpu
        return since

    @contextmanager
    def phase(self, report: Json, name: str, fresh: bool = False, tail: float | None = None) -> Iterator[Json]:
        """Measures the block and up to `tail` seconds after it. `fresh`: the block starts the operator."""
        cpu, reconciles = 0.0, 0
        if not fresh:
            reconciles = self.operator.reconciles()
            self.operator.take_peak()
            cpu = self.operator.cpu
        row: Json = {}
        requests, versions = self.audit.read(), self.versions()
        api_cpu, began = cpu_seconds(self.cluster.server), time.monotonic()
        yield row
        row["wall_s"] = time.monotonic() - began
        quiet = self.settle(tail)
        requests = self.audit.read() - requests
        reads = sum(n for key, n in requests.items() if key.split()[0] in READS)
        row |= {
            "quiet_s": None if quiet is None else quiet - began,
            "peak_rss_mib": self.operator.take_peak(),
            "rss_mib": self.operator.rss,
            "cpu_s": self.operator.cpu - cpu,
            "api_cpu_s": cpu_seconds(self.cluster.server) - api_cpu,
            "reads": reads,
            "writes": requests.total() - reads,
            "changed": len(self.changed_since(versions)),
            "reconciles": self.operator.reconciles() - reconciles,
            "requests": dict(requests.most_common()),
            "load_average": os.getloadavg()[0],
        }
        report["phases"][name] = row
        print_row(name, (number(row[key]) for key in COLUMNS), "" if quiet else "never quiet")
