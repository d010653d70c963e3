"""Prints where Ansible's configuration makes it search, and what is installed beside it."""

from __future__ import annotations

import json
from importlib.util import find_spec

from ansible import constants

found = {
    "file": constants.CONFIG_FILE,
    "roles": constants.DEFAULT_ROLES_PATH,
    "collections": constants.COLLECTIONS_PATHS,
    "callbacks": constants.DEFAULT_CALLBACK_PLUGIN_PATH,
    "has_kubernetes": find_spec("kubernetes") is not None,
}
print(json.dumps(found))
