"""The benchmark: the life of many resources, phase by phase."""

from __future__ import annotations

import re
import signal
import time
from functools import partial

from local_cluster import Json
from operator_bench.bench import Bench
from operator_bench.expected import first
from operator_bench.report import COLUMNS, number, print_row


def reconcile_period(command: list[str]) -> float:
    flags = re.findall(r"--reconcile-period[= ](\S+)", " ".join(command)) or ["1m"]
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", flags[-1]))


def benchmark(bench: Bench, report: Json) -> None:
    args, phase, summary = bench.args, partial(bench.phase, report), report["summary"]

    def verify() -> None:
        # An operator that was never quiet may be caught mid-write, so allow it a moment.
        bench.wait(lambda: first(map(bench.wrong, bench.names)) or bench.unreleased(), time.monotonic() + 5, 0.2)

    print_row("phase", COLUMNS.values())
    with phase("start", fresh=True) as row:
        bench.start(resync=False)
    summary["idle_rss_mib"] = row["rss_mib"]

    with phase("create"):
        bench.create()
        bench.converge()
    verify()
    if args.only_create:
        return

    with phase("change"):
        bench.change()
        bench.converge()
    verify()

    with phase("drift"):
        for key, name, edit in (("repair_delete_s", bench.names[0], False), ("repair_edit_s", bench.names[-1], True)):
            _, repaired = bench.damage(name, edit)
            began = time.monotonic()
            bench.wait(repaired, poll=0.002)
            summary[key] = time.monotonic() - began
    verify()

    # Turn resyncs on, and let the first pass finish before the window opens.
    bench.operator.stop(signal.SIGTERM)
    bench.start()
    # One slow page of a list can pass for quiet.
    deadline = time.monotonic() + reconcile_period(args.command)
    while bench.operator.reconciles() < args.count and time.monotonic() < deadline:
        bench.idle(1)
    bench.settle(limit=reconcile_period(args.command))
    with phase("steady", tail=15) as row:
        bench.idle(args.window or reconcile_period(args.command))
    summary["steady_rss_mib"] = row["rss_mib"]
    verify()

    # One child goes missing while the operator is down, so that doing nothing cannot pass. A resource
    # near the end of the list is edited as soon as the operator says that it is ready.
    bench.operator.stop(signal.SIGTERM)
    edited, damaged = bench.names[-2:][0], bench.names[-1]
    bench.audit.read()
    bench.audit.writers.clear()
    _, repaired = bench.damage(damaged, edit=False)
    with phase("restart", fresh=True) as row:
        began = time.monotonic()
        bench.start(resync=False)
        bench.revert(edited)
        bench.wait(partial(bench.wrong, edited), poll=0.005)
        summary["restart_edit_s"] = time.monotonic() - began
        bench.wait(repaired)
    summary["restart_quiet_s"] = row["quiet_s"]
    others = (writers for name, writers in bench.audit.writers.items() if name not in (edited, damaged))
    summary["restart_other_writes"] = sum(writers.total() for writers in others)
    verify()

    with phase("delete"):
        bench.cluster.call_all(("DELETE", f"{bench.resources}/{name}", None) for name in bench.names)
        bench.wait_each(bench.left_over, lambda: first(f"release {r['name']} remains" for r in bench.releases()))

    for key in ("cpu_s", "api_cpu_s", "reads", "writes"):
        summary[f"total_{key}"] = sum(row[key] for row in report["phases"].values())
    summary["peak_rss_mib"] = max(row["peak_rss_mib"] for row in report["phases"].values())
    for key, value in summary.items():
        print_row(key, [number(value)])
