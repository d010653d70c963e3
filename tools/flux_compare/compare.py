"""Plays the scenarios on each side, and compares what they noted."""

from __future__ import annotations

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from local_cluster import NETWORK_ERRORS, Json, SetupError

from . import kustomizations, releases, sources  # noqa: F401 (they register the scenarios)
from .case import SCENARIOS, SHARD, Case, Scenario
from .deliberate import ABSENT, DELIBERATE
from .plane import Controllers, Plane, Setup, Side, control_plane

PROGRAMS = ["source-controller", "helm-controller", "kustomize-controller"]
AT_ONCE = 12


def controllers_for(plane: Plane, side: Side, name: str, flags: list[str]) -> Controllers:
    common = [f"--watch-label-selector={SHARD}={name}", f"--concurrent={AT_ONCE}"]
    return Controllers(plane, side, name, common, flags, PROGRAMS if name == "shared" else PROGRAMS[:2])


def play(scenario: Scenario, shared: Controllers) -> Json:
    plane, controllers = shared.plane, shared
    with ExitStack() as cleanup:
        if scenario.flags is not None:
            controllers = controllers_for(plane, shared.side, scenario.name, scenario.flags)
            cleanup.enter_context(controllers.running())
        case = Case(plane, scenario.name, controllers, cleanup)
        try:
            scenario.play(case)
        except (SetupError, *NETWORK_ERRORS) as error:
            case.missed.append(str(error))
        print(f"{shared.side}: played {scenario.name}", file=sys.stderr)
        return {"facts": case.facts, "missed": case.missed}


def play_all(setup: Setup, side: Side, scenarios: list[Scenario]) -> Json:
    if not scenarios:
        return {}
    with (
        control_plane(setup) as plane,
        controllers_for(plane, side, "shared", []).running() as shared,
        ThreadPoolExecutor(AT_ONCE) as pool,
    ):
        return dict(pool.map(lambda scenario: (scenario.name, play(scenario, shared)), scenarios))


def compare(setup: Setup, names: list[str], record: Path | None) -> bool:
    """`record` keeps what Flux did, so that a later run plays only the scenarios that it lacks."""
    if unknown := set(names) - {scenario.name for scenario in SCENARIOS}:
        raise SetupError(f"there is no scenario {', '.join(sorted(unknown))}")
    chosen = [scenario for scenario in SCENARIOS if not names or scenario.name in names]
    theirs: Json = json.loads(record.read_text()) if record and record.exists() else {}
    theirs |= play_all(setup, "flux", [it for it in chosen if theirs.get(it.name, {"missed": True})["missed"]])
    if record:
        record.write_text(json.dumps(theirs))
    ours = play_all(setup, "opwright", chosen)
    if setup.logs:
        (setup.logs / "facts.json").write_text(json.dumps({"flux": theirs, "opwright": ours}))
    return report(theirs, ours)


def report(theirs: Json, ours: Json) -> bool:
    verdicts: Counter[str] = Counter()
    met: Counter[str] = Counter()
    compared = 0
    for name, played in ours.items():
        expected, found = theirs[name]["facts"], played["facts"]
        faults = [f"Flux did not get to {step}" for step in theirs[name]["missed"]]
        faults += [f"Opwright did not get to {step}" for step in played["missed"]]
        reasons = set()
        for path in sorted(expected.keys() | found.keys()):
            compared += 1
            flux, opwright = expected.get(path, ABSENT), found.get(path, ABSENT)
            if flux == opwright:
                continue
            if known := next((it for it in DELIBERATE if it.covers(f"{name}/{path}", flux, opwright)), None):
                reasons.add(known.title)
            else:
                faults.append(f"{path}: Flux has {flux!r:.200}, Opwright {opwright!r:.200}")
        met.update(reasons)
        verdict = "differ" if faults else "differ only on purpose" if reasons else "agree"
        verdicts[verdict] += 1
        print(f"{name}: {verdict}", *faults, sep="\n    ")
    print(f"\n{len(ours)} scenarios, {compared} facts:", ", ".join(f"{n} {what}" for what, n in verdicts.items()))
    for title in dict.fromkeys(known.title for known in DELIBERATE):
        print(f"{met[title]:4} met: {title}")
    return not verdicts["differ"]
