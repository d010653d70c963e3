"""Where we differ from Flux on purpose. The docs list each under "Where it differs from Flux"."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Deliberate:
    title: str
    # Regular expressions for all of `scenario/step/fact`, and for all of our value.
    path: str
    ours: str = ".*"

    def covers(self, path: str, ours: Any) -> bool:
        return bool(re.fullmatch(self.path, path) and re.fullmatch(self.ours, str(ours), re.DOTALL))


DELIBERATE: list[Deliberate] = []
