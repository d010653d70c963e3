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
    def create(name: str, *flags: str) -> float:
        with ExitStack() as cleanup:
            bench = Bench(args, cleanup)
            orders = {
                "resources": bench.resources,
                "records": SECRETS,
                "children": bench.installed,
                "kinds": bench.kinds,
            }
            (bench.folder / "orders.json").write_text(json.dumps(orders))
            bench.launch([*args.command, str(bench.folder), *flags])
            with bench.phase(report, name) as row:
                bench.create()
                bench.converge()
            return float(row["wall_s"])

    print_row("phase", COLUMNS.values())
    floor, best = min((create(f"{count} at once", str(count)), count) for count in CONCURRENCIES)
    report["summary"] = {"floor_s": floor, "careful_s": create(f"{best}, with dry runs", str(best), "--careful")}
