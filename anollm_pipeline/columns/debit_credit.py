"""Amounts that give their side of the ledger in place of a sign: 12.50 CR, 12.50 Dr, or 12,50 S and H."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from anollm_pipeline.columns.text import matches, sample

Side = Literal["debit", "credit"]

_AMOUNT = r"^\s*(.*\d[.,]\d\d) ?"
_WRITTEN = {"debit": _AMOUNT + r"(?:(?i:dr|db)\.?|[DS])\s*$", "credit": _AMOUNT + r"(?:(?i:cr)\.?|[CH])\s*$"}


def negative_side(cells: pa.Array) -> Side | None:
    """Debits, as on a bank's statement. A card's statement marks only its refunds, and then it is those."""
    some = sample(cells.drop_null(), 2000)
    debits, credits = (matches(some, pattern).sum() for pattern in _WRITTEN.values())
    if debits + credits < max(2, len(some) / 200) or len(some.unique()) < 10:
        return None
    # 21.50 C is a temperature, so one letter needs its opposite.
    if not (debits and credits) and not matches(some, r"(?i)\d ?(?:cr|dr|db)\.?\s*$").any():
        return None
    return "credit" if not debits and credits < 0.9 * len(some) else "debit"


def with_signs(cells: pa.Array, negative: Side | None) -> pa.Array:
    if negative:
        for side, pattern in _WRITTEN.items():
            cells = pc.replace_substring_regex(cells, pattern, r"-\1" if side == negative else r"\1")
    return cells
