"""What a detector holds against some rows, before any threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Scored:
    scores: np.ndarray
    failures: pd.DataFrame  # the failed checks, as in FAILURE_TYPES
    sentences: pd.Series  # missing where there is nothing to say, or reasons were not asked for
    reasons: pd.DataFrame  # each row's top columns, as in PART_TYPES, with their `rank`

    @classmethod
    def interleave(cls, parts: Sequence[tuple[np.ndarray, Scored]]) -> Scored:
        """Sets of rows as one. Each comes with the positions that its rows take."""

        def lines(name: str) -> pd.DataFrame:
            tables = [(positions, getattr(part, name)) for positions, part in parts]
            moved = [table.assign(row=positions[table["row"]]) for positions, table in tables]
            return pd.concat(moved).sort_values("row", kind="stable", ignore_index=True)

        order = np.argsort(np.concatenate([positions for positions, _ in parts]))
        scores = np.concatenate([part.scores for _, part in parts])[order]
        sentences = pd.concat([part.sentences for _, part in parts]).iloc[order].reset_index(drop=True)
        return cls(scores, lines("failures"), sentences, lines("reasons"))
