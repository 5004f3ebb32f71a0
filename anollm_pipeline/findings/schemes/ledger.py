"""A batch beside its past, as one table of payments in a fixed order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.findings.cells import BLANK, count, joined, quote
from anollm_pipeline.findings.entries import without_names

_NAMED_ROWS = 5
PERIODS = 6


@dataclass(frozen=True)
class Ledger:
    """The lines of one document make one payment, since they are neither repeats nor parts of each other."""

    # The columns of an entry, with `day` as a number, and: pair (a hash of all parties), is_new (it has a row
    # of the batch), is_past (habits are learned from it).
    payments: pd.DataFrame
    rows: pd.Series  # by payment, the positions of the batch's rows
    typical_amount: float

    @classmethod
    def of(cls, batch: pd.DataFrame, past: pd.DataFrame | None, typical_amount: float) -> Self:
        """With no `past`, habits are learned from the batch itself."""
        entries = without_names(batch).assign(row=np.arange(len(batch)), is_past=past is None)
        if past is not None:
            entries = pd.concat([past.assign(row=-1, is_past=True), entries], ignore_index=True)
        entries = entries[entries["day"].notna() & (entries["actor"] != BLANK)]
        entries = entries.assign(
            day=entries["day"].to_numpy("datetime64[D]").astype(np.int64),
            pair=joined(entries["actor"], entries["partner"]),
            is_new=entries["row"] >= 0,
        )
        order = np.lexsort((entries["key"], entries["is_new"], entries["day"]))
        entries = entries.take(order).reset_index(drop=True)
        payments, payment = entries, np.arange(len(entries))
        if (is_line := (entries["document"] != BLANK).to_numpy()).any():
            same = joined(entries["document"], entries["pair"], entries["day"], entries["is_new"])
            payment = pd.factorize(np.where(is_line, same, payment.astype(np.uint64)))[0]
            totals = entries["amount"].groupby(payment).sum(min_count=1).round(6)
            payments = entries[~pd.Series(payment).duplicated()].reset_index(drop=True).assign(amount=totals)
        rows = pd.Series(entries["row"].to_numpy(), index=payment)
        return cls(payments, rows[rows >= 0].sort_index(kind="stable"), typical_amount)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.payments[column].to_numpy()

    def __len__(self) -> int:
        return len(self.payments)

    def rows_of(self, payments: np.ndarray) -> np.ndarray:
        owners = self.rows.index
        starts, ends = owners.searchsorted(payments), owners.searchsorted(payments, side="right")
        lengths = ends - starts
        return self.rows.to_numpy()[np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())]

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """Each payment's partner and its pair of parties, as numbers from 0."""
        return [pd.factorize(self[party])[0] for party in ("partner", "pair") if self[party].any()]

    @cached_property
    def busy(self) -> np.ndarray:
        """How many times busier than in the past the whole table is in each payment's week, and at least 1.

        In a busier week more amounts meet by chance, and no one party is to blame.
        """

        def in_week(days: np.ndarray) -> np.ndarray:
            """The busier of the weeks that end and start on each day, since a batch may stop at either side."""
            calendar, day = np.unique(days, return_inverse=True)
            sizes = [
                np.searchsorted(days, calendar + end) - np.searchsorted(days, calendar + end - 7)
                for end in (1, 7)
            ]
            return np.maximum(*sizes)[day]

        past = self["day"][self["is_past"]]
        usual = np.median(in_week(past)) if len(past) else np.inf
        return np.maximum(in_week(self["day"]) / usual, 1)

    @cached_property
    def periods(self) -> np.ndarray:
        """Each payment's period, in which each has as many. The batch is a period of its own."""
        before = np.cumsum(self["is_past"]) - self["is_past"]
        return np.where(self["is_past"], before * PERIODS // max(self["is_past"].sum(), 1), PERIODS)

    def name(self, payments: np.ndarray) -> str:
        """Such as `"A-17" for 480.00 on 2026-03-02, "A-19" for 475.00 on 2026-03-02 and 4 more`."""
        shown = self.payments.iloc[payments[:_NAMED_ROWS]]
        names = []
        for name, reference, amount, day in shown[["name", "reference", "amount", "day"]].to_numpy(object):
            labels = [quote(label) for label in (name, reference) if pd.notna(label)]
            what = [" ".join(labels)] * bool(labels) + [quote(amount)] * pd.notna(amount)
            names.append(f"{' for '.join(what) or 'a row'} on {np.datetime64(day, 'D')}")
        if len(payments) > _NAMED_ROWS:
            names.append(count(len(payments) - _NAMED_ROWS, "other row"))
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
