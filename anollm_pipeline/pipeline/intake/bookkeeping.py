"""Finds the columns of a query that record how a row was handled, and not what happened.

A model that learned `audited` from audited rows would flag every other row for it.
"""

import re

import pandas as pd

from anollm_pipeline.columns.hints import Hints
from anollm_pipeline.columns.names import match_names
from anollm_pipeline.columns.roles import draft_role
from anollm_pipeline.columns.text import as_text
from anollm_pipeline.project import TableSettings


def bookkeeping_columns(
    settings: TableSettings, normal: pd.DataFrame, incoming: pd.DataFrame | None = None
) -> dict[str, str]:
    """Why each is to be ignored. The frames hold text cells."""
    source, found = settings.source, {}
    _, *conditions = re.split(r"(?i)\bwhere\b", source.normal_query or "", maxsplit=1)
    for name in normal if conditions else []:
        is_named = re.search(rf"(?i)(?<![\w']){re.escape(name)}(?![\w'])", conditions[0])
        if is_named and _separates(name, normal, incoming):
            found[name] = "the queries tell normal rows from incoming ones by it"
    for name in match_names(filter(None, [source.changed]), normal.columns).values():
        times = (other for other in normal if other not in found and _role(other, normal) == "time")
        # In a table that only grows, the rows' one time may serve as `changed` too.
        if re.search("(?i)updat|modif|chang|edit", name) or list(times) != [name]:
            found[name] = "it says when the row was last written"
    return found


def _separates(name: str, normal: pd.DataFrame, incoming: pd.DataFrame | None) -> bool:
    """A date that splits the history from the present is still the rows' time."""
    if normal[name].nunique(dropna=False) == 1:
        return True
    if incoming is None or incoming.empty or name not in incoming:
        return False
    if incoming[name].isna().all():
        return bool(normal[name].notna().all())
    return _role(name, normal) == "category" and not incoming[name].isin(normal[name]).any()


def _role(name: str, frame: pd.DataFrame) -> str:
    return draft_role(Hints.of(name), as_text(frame[name]))[0]
