"""The least time in which the API server takes what an operator must send for a new resource."""

from __future__ import annotations

import argparse
import json
from contextlib import ExitStack

from local_cluster import Json
from operator_bench.bench import SECRETS, Bench
from operator_bench.report import COLUMNS, print_row

CONCURRENCIES = (2, 4, 8, 16)


def measure_floor(args: argparse.Namespace, report: Json) -> None:
    print_row("phase", COLUMNS.values())
    for concurrency in CONCURRENCIES:
        with ExitStack() as cleanup:
            bench = Bench(args, cleanup)
            orders = {"resources": bench.resources, "records": SECRETS, "children": bench.installed}
            (bench.folder / "orders.json").write_text(json.dumps(orders))
            bench.launch([*args.command, str(bench.folder), str(concurrency)])
            with bench.phase(report, f"create, {concurrency} at once"):
                bench.create()
                bench.converge()
    report["summary"]["floor_s"] = min(row["wall_s"] for row in report["phases"].values())
    print_row("floor_s", [f"{report['summary']['floor_s']:.1f}"])
