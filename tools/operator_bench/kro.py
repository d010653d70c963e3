"""Has kro make the chart's objects."""

from __future__ import annotations

import json

from local_cluster import Json, SetupError, run
from operator_bench.bench import CHANGED, Bench
from operator_bench.expected import ANY, renamed


class KroBench(Bench):
    """Of the spec, only the changed value is a setting. The others are written into the graph."""

    DEPLOYED = "Ready"
    NO_RESYNC = "--dynamic-controller-default-resync-period=86400"

    def define_kind(self) -> None:
        if len(self.names) < 2 or "." in self.args.change:
            raise SetupError("--kro needs two resources, and a --change at the top of the spec")
        # kro names itself in this label, and has checksums of its own.
        for plan in (self.installed, self.upgraded):
            for _, child in (child for children in plan.values() for child in children):
                child["metadata"].get("labels", {}).pop("app.kubernetes.io/managed-by", None)
            plan[self.names[0]] = [(path, renamed(it, *self.names[1::-1])) for path, it in plan[self.names[1]]]
        self.install_crds(self.args.kro)
        self.start()
        self.cluster.call("POST", "/apis/kro.run/v1alpha1/resourcegraphdefinitions", self.graph())
        run("kubectl", "wait", "--for=condition=Ready", "--timeout=2m", "rgd/bench", env=self.cluster.env)
        self.operator.stop()

    def graph(self) -> Json:
        setting = f"schema.spec.{self.args.change}"
        text = json.dumps([self.kinds[path] | child for path, child in self.upgraded[self.names[0]]])
        checksum = f"base64.encode(hash.sha256({setting}))"
        for old, expression in ((self.names[0], "schema.metadata.name"), (CHANGED, setting), (ANY, checksum)):
            text = text.replace(old, f"${{{expression}}}")
        group, version = self.sample["apiVersion"].split("/")
        schema = {"group": group, "apiVersion": version, "kind": self.sample["kind"]}
        spec = {
            "schema": schema | {"spec": {self.args.change: "string"}},
            "resources": [{"id": f"child{index}", "template": child} for index, child in enumerate(json.loads(text))],
        }
        kind = {"apiVersion": "kro.run/v1alpha1", "kind": "ResourceGraphDefinition"}
        return kind | {"metadata": {"name": "bench"}, "spec": spec}

    def unreleased(self) -> str | None:
        return None
