"""Prints the figures."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from local_cluster import SetupError

COLUMNS = {
    "wall_s": "wall s",
    "cpu_s": "CPU s",
    "api_cpu_s": "API CPU s",
    "peak_rss_mib": "peak MiB",
    "reads": "reads",
    "writes": "writes",
    "changed": "changed",
    "reconciles": "reconciles",
}


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 1 else f"{value:.1f}"
    return "-" if value is None else str(value)


def print_row(label: str, cells: Iterable[str], note: str = "") -> None:
    print(f"{label:<22}{''.join(f'{cell:>11}' for cell in cells)}  {note}".rstrip(), flush=True)


def ratio(a: float | None, b: float | None) -> str:
    if a is None or b is None or a == b == 0:
        return "-"
    return f"{a / b:.2f}x" if b else "inf"


def compare(path_a: Path, path_b: Path) -> None:
    a, b = (json.loads(path.read_text()) for path in (path_a, path_b))
    for path, report in ((path_a, a), (path_b, b)):
        if not report["ok"] or not report["phases"]:
            raise SetupError(f"{path} is not a complete, correct benchmark run")
    if a["workload"] != b["workload"]:
        raise SetupError(f"the workloads differ: {a['workload']} and {b['workload']}")
    print(f"A / B: above 1, B uses less.  A = {path_a}, B = {path_b}")
    print_row("phase", COLUMNS.values())
    for name, row in a["phases"].items():
        print_row(name, (ratio(row[key], b["phases"][name][key]) for key in COLUMNS))
    print_row("", ["A", "B", "A / B"])
    for key, value in a["summary"].items():
        print_row(key, [number(value), number(b["summary"][key]), ratio(value, b["summary"][key])])
