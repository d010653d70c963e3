"""Each module of operator_sdk.util: checks the arguments and hands them to the operator, which does the work."""

from __future__ import annotations

import os
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible_collections.operator_sdk.util.plugins.plugin_utils.channel import post

Spec = dict[str, Any]

TEXT: Spec = {"type": "str"}
NEEDED: Spec = {"type": "str", "required": True}
FLAG: Spec = {"type": "bool"}
NUMBER: Spec = {"type": "float"}


def group(**options: Spec) -> Spec:
    return {"type": "dict", "options": options}


# These would choose another cluster or identity, which the operator cannot do.
ELSEWHERE = (
    "kubeconfig",
    "host",
    "api_key",
    "username",
    "password",
    "client_cert",
    "cert_file",
    "client_key",
    "key_file",
)
# These say how to reach the cluster, which the operator knows.
NEEDLESS = ("context", "validate_certs", "verify_ssl", "ca_cert", "ssl_ca_cert", "proxy", "persist_config")

CONDITION = group(
    type=NEEDED,
    status={**NEEDED, "choices": ["True", "False", "Unknown"]},
    reason=TEXT,
    message=TEXT,
    lastHeartbeatTime=TEXT,
    lastTransitionTime=TEXT,
)
ARGUMENTS: dict[str, Spec] = {
    "k8s_status": {
        "api_version": {"default": "v1", "aliases": ["api", "version"]},
        "kind": NEEDED,
        "name": NEEDED,
        "namespace": TEXT,
        "status": {"type": "dict"},
        "conditions": {**CONDITION, "type": "list", "elements": "dict"},
        "replace": {**FLAG, "aliases": ["force"]},
        "replace_lists": FLAG,
    },
    "k8s_event": {
        "name": NEEDED,
        "namespace": NEEDED,
        "reason": NEEDED,
        "message": NEEDED,
        "type": {"choices": ["Normal", "Warning"]},
        "reportingComponent": TEXT,
        "source": group(component=NEEDED),
        "involvedObject": group(apiVersion=NEEDED, kind=NEEDED, name=NEEDED, namespace=TEXT),
        "appendTimestamp": FLAG,
        "state": {"choices": ["present", "absent"]},
        "merge_type": {"type": "list", "elements": "str"},
    },
    "requeue_after": {"time": NEEDED},
    "osdk_metric": {
        "name": NEEDED,
        "description": NEEDED,
        "address": TEXT,
        "counter": group(increment=FLAG, add=NUMBER),
        "gauge": group(
            set=NUMBER, increment=FLAG, decrement=FLAG, add=NUMBER, subtract=NUMBER, set_to_current_time=FLAG
        ),
        "histogram": group(observe=NUMBER),
        "summary": group(observe=NUMBER),
    },
}


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: Spec | None = None) -> Spec:
        super().run(tmp, task_vars)
        module = self._task.action.rpartition(".")[2]
        given = {key: value for key, value in self._task.args.items() if key not in NEEDLESS}
        for key in ELSEWHERE:
            if given.pop(key, None) not in (None, "", os.environ["KUBECONFIG"]):
                return {"failed": True, "msg": f"`{key}` is not supported: {module} acts as the operator"}
        checked = ArgumentSpecValidator(ARGUMENTS[module]).validate(given)
        if checked.error_messages:
            return {"failed": True, "msg": "; ".join(checked.error_messages)}
        if self._task.check_mode:
            return {"skipped": True, "msg": "check mode is not supported"}
        answer: Spec
        accepted, answer = post(module, checked.validated_parameters)
        return answer if accepted else {"failed": True, "msg": answer["message"]}
