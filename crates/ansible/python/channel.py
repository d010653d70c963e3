"""Requests to the operator that started this run."""

from __future__ import annotations

import json
import os
from http.client import HTTPConnection
from typing import Any


def post(subject: str, body: dict[str, Any]) -> tuple[bool, dict[str, Any]]:
    """Returns whether the operator accepted the request, and its answer."""
    connection = HTTPConnection(os.environ["OPWRIGHT_RUN_ADDRESS"], timeout=300)
    try:
        headers = {"Authorization": "Bearer " + os.environ["OPWRIGHT_RUN_TOKEN"]}
        connection.request("POST", "/opwright/" + subject, json.dumps(body, default=str).encode(), headers)
        response = connection.getresponse()
        return response.status == 200, json.load(response)
    finally:
        connection.close()
