"""Which cells of a row its finding is about."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

_OF_SCHEMES = {"duplicate": ("amount", "reference"), "split": ("amount",)}
_ASIDES = re.compile(r'"[^"]*"|\(expected [^;]*')  # cells and expectations, which may hold any word


def odd_columns(
    kind: str,
    finding_reason: str,
    row_reason: str | None,
    reason_columns: Iterable[str],
    columns: Collection[str],
    drafted: Mapping[str, Any],
) -> list[str]:
    """`reason_columns` are the row's lines of the view `reasons`, and `drafted` is the model's finding columns."""
    if kind in _OF_SCHEMES:
        return [drafted[role] for role in _OF_SCHEMES[kind] if drafted.get(role) in columns]
    if kind in ("row", "check"):
        # A top column that weighs too little to be put in words is no more odd than the rest.
        return _named(row_reason or finding_reason, [name for name in reason_columns if name in columns])
    return _named(finding_reason, columns)


def _named(reason: str, columns: Collection[str]) -> list[str]:
    """Longer names first, so that "amount" is not found in "net amount"."""
    words, found = _ASIDES.sub('""', reason), set()
    for name in sorted(columns, key=len, reverse=True):
        if name in words:
            words, times = re.subn(rf"(?<!\w){re.escape(name)}(?!\w)", '""', words)
            found |= {name} if times else set()
    return [name for name in columns if name in found]
