"""The checks that a model saved in format 1 has the data for. It kept them among its bins, or beside its vectors."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from anollm_pipeline.evidence.checks.blanks import Filled
from anollm_pipeline.evidence.checks.checklist import Checklist
from anollm_pipeline.evidence.checks.known_values import Constant, KnownValues
from anollm_pipeline.evidence.checks.ranges import Range
from anollm_pipeline.evidence.checks.unreadable import Unreadable


def read_first_checks(folder: Path, as_published: bool) -> Checklist:
    if (vectors := folder / "vectors.json").exists():
        return Checklist(
            checks=[Unreadable(), *_from_invariants(json.loads(vectors.read_bytes())["invariants"])]
        )
    fields = [] if as_published else json.loads((folder / "bins.json").read_bytes())["fields"]
    return Checklist(
        checks=[Unreadable(), *(check for field in fields for check in _from_field(field))],
        whole=[field["column"] for field in fields if field["kind"] == "number" and field["bins"]["whole"]],
    )


def _from_invariants(invariants: dict[str, Any]) -> Iterator[Any]:
    yield from (Filled(column=column) for column in invariants["filled"])
    for column, value in invariants["constants"].items():
        if isinstance(value, float):
            yield Constant(column=column, value=value)
        else:
            yield KnownValues(column=column, values=[] if value is None else [value])


def _from_field(field: dict[str, Any]) -> Iterator[Any]:
    column, closed, bins = field["column"], field["closed"], field["bins"]
    if closed and None not in closed and field["kind"] != "gap":
        yield Filled(column=column)
    if field["kind"] in ("category", "text") and closed:
        yield KnownValues(
            column=column, values=[field["spellings"].get(label, label) for label in closed if label]
        )
    elif field["kind"] == "number" and bins["low"] < bins["high"]:
        yield Range(column=column, low=bins["low"], high=bins["high"])
    elif field["kind"] == "number":
        yield Constant(column=column, value=None if closed == [None] else bins["low"])
