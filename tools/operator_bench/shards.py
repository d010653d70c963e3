"""Three shards share the resources, and one is killed while it upgrades them."""

from __future__ import annotations

import json
import threading
import time

from local_cluster import Json
from operator_bench.bench import NAMESPACE, SECRETS, Bench
from operator_bench.process import Operator, Wrong

SHARDS = 3


def shard_of(name: str) -> str:
    return f"shard-{int(name.removeprefix('app')) % SHARDS}"


def start(bench: Bench, shard: str) -> Operator:
    """Each shard acts as a user of its own, so that the audit log tells them apart."""
    config = (bench.folder / "operator.kubeconfig").read_text()
    acting = config.replace("user: {", f"user: {{as: {shard}, as-groups: [system:masters], ")
    (bench.folder / f"{shard}.kubeconfig").write_text(acting)
    flags = [f"--watch-label-selector=shard={shard}", "--leader-elect", f"--leader-election-id={shard}"]
    return bench.launch([*bench.args.command, *flags, f"--leader-election-namespace={NAMESPACE}"], shard)


def child_uids(bench: Bench) -> list[str]:
    children = (child for name in bench.names for child in bench.expected[name])
    return [bench.mirrors[path].objects[want["metadata"]["name"]]["metadata"]["uid"] for path, want in children]


def stress_shards(bench: Bench, found: Json) -> None:
    """Every resource must end with its first children and two revisions, all written by its own shard."""
    shards = [start(bench, f"shard-{index}") for index in range(SHARDS)]
    began = time.monotonic()
    bench.create(lambda name: {"shard": shard_of(name)})
    bench.converge()
    found["create_s"], uids = time.monotonic() - began, child_uids(bench)

    began, sender = time.monotonic(), threading.Thread(target=bench.change, daemon=True)
    bench.expected = bench.upgraded
    sender.start()
    victims = bench.names[::SHARDS]
    sign = f"sh.helm.release.v1.{victims[len(victims) // 3]}.v2"
    bench.wait(lambda: None if sign in bench.mirrors[SECRETS].objects else f"{sign} is missing", poll=0.002)
    shards[0].stop()
    found["unfinished_at_kill"] = sum(bench.wrong(name) is not None for name in victims)
    found["pending_at_kill"] = sum(shard_of(pending.split()[0]) == "shard-0" for pending in bench.pending())
    shards.append(start(bench, "shard-0"))
    sender.join()
    bench.converge()
    found["change_s"] = time.monotonic() - began
    bench.settle()
    found["peak_rss_mib"] = max(shard.take_peak() for shard in shards)

    for shard in shards[1:]:
        shard.require_alive()
    if child_uids(bench) != uids:
        raise Wrong("a child was made again")
    records = {(record["name"], record["version"], record["status"]) for record in bench.releases()}
    wanted = {(name, *revision) for name in bench.names for revision in (("1", "superseded"), ("2", "deployed"))}
    if records != wanted:
        raise Wrong(f"missing or extra records: {sorted(records ^ wanted)[:5]}")
    bench.audit.read()
    for name in bench.names:
        if list(bench.audit.writers[name]) != [shard_of(name)]:
            raise Wrong(f"{name} was written by {json.dumps(bench.audit.writers[name])}")
