"""Stress scenarios. Each records its figures in `found` and raises Wrong if the operator fails."""

from __future__ import annotations

import argparse
import base64
import os
import random
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from local_cluster import MIB, Json
from operator_bench.bench import NAMESPACE, Bench
from operator_bench.expected import condition, first
from operator_bench.process import Wrong
from operator_bench.report import number
from operator_bench.shards import stress_shards


def timed_recovery(bench: Bench, found: Json) -> None:
    began = time.monotonic()
    bench.converge()
    found["recovery_s"] = time.monotonic() - began
    bench.settle()
    bench.converge()


def stress_kill(bench: Bench, found: Json, upgrade: bool) -> None:
    """SIGKILL while a release is pending, then a restart."""
    bench.start()
    sender = threading.Thread(target=bench.change if upgrade else bench.create, daemon=True)
    if upgrade:
        bench.create()
        bench.converge()
        bench.settle()
        bench.expected = bench.upgraded
    sender.start()
    for _ in range(5):
        bench.wait(lambda: None if bench.pending() else first(map(bench.wrong, bench.names)), poll=0.002)
        time.sleep(random.uniform(0, 0.03))  # Let some of the children be written.
        bench.operator.stop()
        time.sleep(0.5)
        found.setdefault("pending_at_each_kill", []).append(len(stranded := set(bench.pending())))
        bench.start()
        bench.wait(partial(lambda old: first(old & set(bench.pending())), stranded))
    sender.join()
    timed_recovery(bench, found)


def stress_pause(bench: Bench, found: Json) -> None:
    """The API server stops for 20 s in the middle of the upgrades."""
    bench.start()
    bench.create()
    bench.converge()
    bench.change()
    found["unfinished_at_pause"] = sum(bench.wrong(name) is not None for name in bench.names)
    os.kill(bench.cluster.server, signal.SIGSTOP)
    try:
        bench.idle(20)
    finally:
        os.kill(bench.cluster.server, signal.SIGCONT)
    timed_recovery(bench, found)


def stress_secrets(bench: Bench, found: Json) -> None:
    """Memory before and after 5,000 unrelated 4 KiB Secrets appear in another namespace."""
    bench.start()
    bench.create()
    bench.converge()
    bench.settle()
    found["rss_before_mib"] = bench.operator.rss
    bench.cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": "unrelated"}})
    data = {"blob": base64.b64encode(random.Random(0).randbytes(4096)).decode()}
    path = "/api/v1/namespaces/unrelated/secrets"
    bench.cluster.call_all(("POST", path, {"metadata": {"name": f"s{i}"}, "data": data}) for i in range(5000))
    bench.settle()
    found["rss_after_mib"] = bench.operator.rss
    bench.operator.stop(signal.SIGTERM)
    bench.start()
    bench.settle()
    found["restart_peak_mib"] = bench.operator.take_peak()
    bench.converge()


def stress_bare_drift(bench: Bench, found: Json) -> None:
    """A child whose template has no metadata.namespace is deleted. A watch must bring it back."""
    bench.start(resync=False)
    bench.create()
    bench.converge()
    bench.settle()
    name, path = bench.names[0], f"/api/v1/namespaces/{NAMESPACE}/limitranges"
    uid = bench.mirrors[path].objects[name]["metadata"]["uid"]

    def replaced() -> str | None:
        have = bench.mirrors[path].objects.get(name)
        return None if have and have["metadata"]["uid"] != uid else f"{path}/{name} is not back after 20 s"

    bench.cluster.call("DELETE", f"{path}/{name}")
    began = time.monotonic()
    bench.wait(replaced, began + 20)
    found["repair_s"] = time.monotonic() - began


def stress_template(bench: Bench, found: Json) -> None:
    """One resource triggers a runaway template. It must be marked failed, and the others still served."""
    bench.start()
    bench.create()
    bench.converge()
    bench.settle()
    # `ulimit -v`, set 2 GiB above present use: runtimes reserve gigabytes that they never touch.
    pid = bench.operator.process.pid
    limit = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize() + 2048 * MIB
    resource.prlimit(pid, resource.RLIMIT_AS, (limit, limit))
    faulty = {"metadata": {"name": "faulty"}, "spec": bench.sample["spec"] | {"benchFault": True}}
    bench.cluster.call("POST", bench.resources, bench.sample | faulty)
    deadline = time.monotonic() + 60

    def reported() -> str | None:
        obj = bench.mirrors[bench.resources].objects.get("faulty", {})
        failed = condition(obj, "ReleaseFailed") or condition(obj, "Irreconcilable")
        return None if failed else "the faulty resource has no failure condition after 60 s"

    try:
        bench.change()
        bench.converge()
        found["others_upgraded"] = True
        bench.wait(reported, deadline)
    finally:
        found |= {"peak_rss_mib": bench.operator.take_peak(), "cpu_s": bench.operator.cpu}


def stress_lookups(bench: Bench, found: Json) -> None:
    """Every resource lists the names of the ConfigMaps, and the data of one is edited 15 times."""
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
    bench.cluster.call("POST", path, {"metadata": {"name": "edited"}, "data": {"count": "0"}})
    bench.start(resync=False)
    bench.create()
    bench.converge()
    bench.settle()
    before = bench.audit.activity()
    for count in range(1, 16):
        bench.cluster.call("PATCH", f"{path}/edited", {"data": {"count": str(count)}})
        bench.settle()
    found["requests"] = bench.audit.activity() - before
    bench.converge()


LISTS_NAMES = """{{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
{{- if eq .metadata.name "forbidden" }}{{ fail "a forbidden ConfigMap exists" }}{{ end }}
{{- end }}"""


def fault(body: str) -> str:
    return '{{ define "fault" }}' + body + '{{ end }}{{ if .Values.benchFault }}{{ include "fault" . }}{{ end }}'


SCENARIOS: dict[str, tuple[Callable[[Bench, Json], None], str | None]] = {
    "kill-install": (partial(stress_kill, upgrade=False), None),
    "kill-upgrade": (partial(stress_kill, upgrade=True), None),
    "pause": (stress_pause, None),
    "secrets": (stress_secrets, None),
    "lookups": (stress_lookups, LISTS_NAMES),
    "shards": (stress_shards, None),
    "bare-drift": (stress_bare_drift, "apiVersion: v1\nkind: LimitRange\nmetadata:\n  name: {{ .Release.Name }}\n"),
    "include-recursion": (stress_template, fault('{{ include "fault" . }}')),
    "tpl-recursion": (stress_template, fault('{{ $t := "{{ tpl .t . }}" }}{{ tpl $t (set (deepCopy .) "t" $t) }}')),
    "huge-list": (stress_template, fault("{{ range until 1000000000 }}{{ end }}")),
    "long-loop": (stress_template, fault("{{ range until 1000000 }}{{ range until 1000000 }}{{ end }}{{ end }}")),
}


def stress(args: argparse.Namespace, report: Json) -> None:
    for name in args.stress:
        scenario, template = SCENARIOS[name]
        found: Json = report["stress"].setdefault(name, {})
        try:
            with ExitStack() as cleanup:
                scenario(Bench(args, cleanup, template), found)
        except Wrong as error:
            found["failure"] = str(error)
        figures = ", ".join(f"{key}={number(value)}" for key, value in found.items())
        print(f"{name:<18}{'FAIL' if 'failure' in found else 'ok':<6}{figures}", flush=True)
    if failed := [name for name, found in report["stress"].items() if "failure" in found]:
        raise Wrong(f"failed: {', '.join(failed)}")
