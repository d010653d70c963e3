"""Tells the operator how a run goes. Ansible has already censored what `no_log` hides."""

from __future__ import annotations

from typing import Any

from ansible.plugins.callback import CallbackBase
from ansible_collections.operator_sdk.util.plugins.plugin_utils.channel import post

LONGEST_TEXT = 16_000


def explain(outcome: dict[str, Any]) -> str:
    """Why a task failed; for a loop, why its items did."""
    if "censored" in outcome:
        return "the output is hidden by no_log"
    items = outcome.get("results")
    failed = [item for item in items if isinstance(item, dict) and item.get("failed")] if type(items) is list else []
    if failed:
        return "; ".join(dict.fromkeys(explain(item) for item in failed))
    return (
        ": ".join(str(outcome[key]) for key in ("msg", "reason", "stderr") if outcome.get(key)) or "it gave no reason"
    )


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "opwright"
    CALLBACK_NEEDS_ENABLED = False

    def v2_runner_on_ok(self, result: Any) -> None:
        self._ended(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._ended(result, "skipped")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._ended(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._ended(result, "failed")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        hosts = [stats.summarize(host) for host in stats.processed]
        total = {key: sum(host[key] for host in hosts) for key in ("ok", "changed", "skipped", "failures")}
        total["failures"] += sum(host["unreachable"] for host in hosts)
        post("totals", total)

    def _ended(self, result: Any, state: str) -> None:
        # The public names came with ansible-core 2.19.
        task, outcome = (result.task, result.result) if hasattr(result, "result") else (result._task, result._result)
        message = ""
        if state in ("failed", "ignored"):
            message = explain(outcome)
        elif state != "skipped" and task.action.rpartition(".")[2] == "debug":
            message = self._dump_results({key: value for key, value in outcome.items() if key != "changed"})
        event = {"task": task.get_name(), "place": task.get_path() or "", "state": state}
        post("task", {**event, "message": message[:LONGEST_TEXT]})
