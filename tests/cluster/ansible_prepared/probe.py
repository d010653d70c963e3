#!/usr/bin/python
"""A role's own module, which tells what its process is like, or misbehaves as `act` says."""

from __future__ import annotations

import atexit
import json
import os
import random
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.own import WORD

module = AnsibleModule({"act": {"default": ""}, "name": {"default": ""}, "path": {"type": "list", "default": []}})
act, name = module.params["act"], module.params["name"]
seen: dict[str, object] = {
    "word": WORD,
    "program": [__name__, os.path.basename(sys.executable), os.path.basename(sys.argv[0]), sys.stdin.read()],
    "folder": [os.getcwd() == os.environ["PWD"], os.path.exists("role.json")],
    "descriptors": len(os.listdir("/proc/self/fd")),
    "signals": [str(signal.getsignal(signal.SIGCHLD)), len(signal.pthread_sigmask(signal.SIG_BLOCK, []))],
    "variables": sorted(os.environ),
    "mark": os.environ.get("MARK", ""),
    "verbosity": module._verbosity,
    "is_soiled": hasattr(json, "soiled"),
}
vars(json)["soiled"] = True
os.environ["MARK"] = "soiled"
os.chdir("/")

if act == "print":
    print("before")
    print("aside" * 50_000, file=sys.stderr)
elif act == "exit":
    sys.exit("gave up")
elif act == "raise":
    raise ValueError("broke down")
elif act == "die":
    os.kill(os.getpid(), signal.SIGKILL)
elif act == "linger":
    unclosed = open(name, "w")  # noqa: SIM115
    unclosed.write("unclosed ")
    threading.Thread(target=lambda: (threading.main_thread().join(), unclosed.write("thread "))).start()
    atexit.register(unclosed.write, "atexit")
elif act == "client":
    os.environ["KUBECONFIG"] = "/elsewhere"
    seen["kubeconfig"] = import_module("kubernetes").config.KUBE_CONFIG_DEFAULT_LOCATION
elif act == "import":
    sys.path[:0] = module.params["path"]
    seen["imported"] = import_module(name).WORD

is_forked = b"opwright_prepared" in Path("/proc/self/cmdline").read_bytes()
module.exit_json(seen=seen, is_forked=is_forked, random=random.random())
