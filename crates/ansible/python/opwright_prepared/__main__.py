"""Arguments: the operator's program, ansible-playbook, the cache's folder, and the seconds to wait for another run."""

from __future__ import annotations

import sys
from pathlib import Path

from . import cache, libraries, runs

operator, playbook, folder, idle_seconds = sys.argv[1:]
del sys.path[0]
cache.enable(Path(folder))
libraries.load()
# This returns only in a forked process, which then ends as any Python program does.
runs.serve(operator, playbook, float(idle_seconds)).run()
