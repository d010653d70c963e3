"""The command under test, and its requests."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from local_cluster import local_get, reserve_port, tree_usage

READS = ("get", "list", "watch")


class Wrong(Exception):
    """The operator misbehaved."""


class Operator:
    """One run of the command under test."""

    def __init__(self, command: list[str], project: Path, plane: Path, user: str = "operator") -> None:
        self.reserved = [reserve_port(), reserve_port()]
        self.probe, self.metrics = (reserved.getsockname()[1] for reserved in self.reserved)
        self.log = plane / f"{user}.log"
        self.cpu = self.rss = self.peak = 0.0
        env = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_")}
        env["KUBECONFIG"] = str(plane / f"{user}.kubeconfig")
        listeners = [
            f"--health-probe-bind-address=127.0.0.1:{self.probe}",
            f"--metrics-bind-address=127.0.0.1:{self.metrics}",
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command + listeners,
                cwd=project,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=self._monitor, daemon=True).start()

    def _monitor(self) -> None:
        while self.process.returncode is None:
            self.sample()
            time.sleep(0.1)

    def sample(self) -> None:
        cpu, self.rss = tree_usage(self.process.pid)
        self.cpu, self.peak = max(self.cpu, cpu), max(self.peak, self.rss)

    def take_peak(self) -> float:
        """Peak MiB since the last call. The kernel's high-water mark catches short spikes."""
        self.sample()
        peak, self.peak = self.peak, self.rss
        with suppress(OSError):
            if mark := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text()):
                Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
                peak = max(peak, int(mark[1]) / 1024)
        return peak

    def reconciles(self) -> int:
        """The operator's own count; 0 if it does not publish one."""
        text = local_get(self.metrics, "/metrics") or ""
        return int(sum(map(float, re.findall(r"^controller_runtime_reconcile_total\S* (\S+)", text, re.MULTILINE))))

    def require_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            lines = self.log.read_text(errors="replace").splitlines() or [""]
            reason = next((line for line in lines if line.startswith(("fatal", "panic"))), lines[-1])
            raise Wrong(f"the operator exited with status {status}: {reason[:240]}")

    def stop(self, first: signal.Signals = signal.SIGKILL) -> None:
        if self.process.returncode is not None and not tree_usage(self.process.pid)[1]:
            return
        for sig in (first, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, sig)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(35)


class Audit:
    """Counts the operator's requests by verb and resource."""

    def __init__(self, log: Path) -> None:
        self.log, self.offset = log, 0
        self.counts: Counter[str] = Counter()
        # By resource, how many writes to it and its objects each user has sent.
        self.writers: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def read(self) -> Counter[str]:
        with self.log.open("rb") as log:
            log.seek(self.offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self.offset += len(line)
                event = json.loads(line)
                stage = "ResponseStarted" if event["verb"] == "watch" else "ResponseComplete"
                if event["user"].get("username") == "operator" and event["stage"] == stage:
                    ref = event.get("objectRef", {})
                    target = "/".join(ref[part] for part in ("resource", "subresource") if part in ref)
                    self.counts[f"{event['verb']} {target or event['requestURI'].partition('?')[0]}"] += 1
                    if event["verb"] not in READS and (about := re.search(r"app\d{5}", ref.get("name", ""))):
                        self.writers[about[0]][event.get("impersonatedUser", event["user"])["username"]] += 1
        return self.counts.copy()

    def activity(self) -> int:
        """Requests so far, without those that an idle operator makes too."""
        return sum(n for key, n in self.read().items() if not key.startswith("watch ") and not key.endswith(" leases"))
