"""Compares live objects with rendered ones."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from local_cluster import Json

ANY = "<any>"  # Stands for a rendered value that cannot be predicted.


def restrict(stored: Any, rendered: Any) -> Any:
    """The fields the chart sets, in the form the API server stores them."""
    if isinstance(stored, dict) and isinstance(rendered, dict):
        return {k: restrict(stored[k], v) for k, v in rendered.items() if v is not None and k in stored}
    if isinstance(stored, list) and isinstance(rendered, list) and len(stored) == len(rendered):
        return [restrict(*pair) for pair in zip(stored, rendered, strict=True)]
    return stored


def agreed(a: Any, b: Any) -> Any:
    """What two renderings have in common, with ANY for the rest."""
    if isinstance(a, dict) and isinstance(b, dict):
        return {k: agreed(v, b[k]) for k, v in a.items() if k in b}
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return [agreed(*pair) for pair in zip(a, b, strict=True)]
    return a if a == b else ANY


def mismatch(want: Any, have: Any, path: str) -> str | None:
    """The first place where `have` lacks what `want` asks for."""
    if isinstance(want, dict) and isinstance(have, dict):
        return first(mismatch(v, have.get(k), f"{path}.{k}") for k, v in want.items())
    if isinstance(want, list) and isinstance(have, list) and len(want) == len(have):
        return first(mismatch(w, h, f"{path}[{i}]") for i, (w, h) in enumerate(zip(want, have, strict=True)))
    if have is None:
        return f"{path} is missing"
    return None if want in (ANY, have) else f"{path} is {have!r:.80}, expected {want!r:.80}"


def first(problems: Iterable[str | None]) -> str | None:
    return next(filter(None, problems), None)


def renamed(value: Any, old: str, new: str) -> Any:
    return json.loads(json.dumps(value).replace(old, new))


def resource_name(index: int) -> str:
    return f"app{index:05}"


def condition(obj: Json, kind: str) -> bool:
    return any(c["type"] == kind and c["status"] == "True" for c in obj.get("status", {}).get("conditions") or [])
