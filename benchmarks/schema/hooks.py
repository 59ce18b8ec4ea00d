"""Runs inside Schemathesis, and puts real ids into most requests, so that they get past the 404."""

import json
import os
import random
from contextlib import suppress

import httpx2
import schemathesis

from gatetune.spec.api import MAX_WAIT_SECONDS

_STOCK = json.loads(os.environ["SCHEMA_STOCK"])
_REAL = 0.9  # the share of requests
_EXTERNAL = {"task": "external", "direction": "minimize", "space": {"x": {"low": 0, "high": 1.0}}}
# These would use up the stock, and so are given a study or a dataset of their own.
_STEERING = {"change_study", "pause_study", "resume_study", "cancel_study", "delete_study"}

_chance = random.Random(_STOCK["seed"])
_http = httpx2.Client(
    base_url=_STOCK["url"], headers={"Authorization": f"Bearer {_STOCK['token']}"}, timeout=120
)


@schemathesis.hook
def before_call(context, case, kwargs):
    name, path = case.operation.definition.raw["operationId"], case.path_parameters or {}
    # A generated id may be one of the stock too, taken from an earlier answer.
    changes = case.method != "GET" and not name.startswith("predict")
    real = _chance.random() < _REAL
    if "study_id" in path and (real or name == "follow_study" or changes):
        path["study_id"] = _study_for(name)
    if "dataset_id" in path and (real or changes):
        path["dataset_id"] = _spare_dataset() if changes else _chance.choice(_STOCK["datasets"])
    if real and isinstance(path.get("number"), int) and 0 <= path["number"] < 2**31:
        path["number"] = 0
    if real and name == "create_study":
        with suppress(TypeError, KeyError):
            case.body["data"]["train"] = _chance.choice(_STOCK["datasets"])
    if name == "revoke_token" and real:
        path["name"] = f"{path['name']}-unknown"  # each real one takes a second
    with suppress(TypeError, KeyError, ValueError, OverflowError):
        if 0 < float(case.query["wait"]) <= MAX_WAIT_SECONDS:
            case.query["wait"] = 0.01


def _study_for(operation):
    """Only the stock's studies have ended, and with them their streams of events."""
    if operation in _STEERING | {"ask", "report", "tell"}:
        return _external_study()
    if operation != "follow_study" and _chance.random() < 0.2:
        return _external_study()
    return _chance.choice(_STOCK["studies"])


def _external_study():
    """A new one, whose trial 0 is under way."""
    study = _http.post("/v1/studies", json=_EXTERNAL).raise_for_status().json()["id"]
    _http.post(f"/v1/studies/{study}/trials").raise_for_status()
    return study


def _spare_dataset():
    files = {"file": ("spare.csv", f"a,b\n{_chance.random()},1\n")}
    return _http.post("/v1/datasets", files=files).raise_for_status().json()["id"]
