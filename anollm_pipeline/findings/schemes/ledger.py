"""A batch beside its past, as arrays of payments in order of time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from anollm_pipeline.findings.arrays import numbered, order_by, run_starts, spans
from anollm_pipeline.findings.cells import BLANK, joined
from anollm_pipeline.findings.entries import counted_once

PERIODS = 6
_REFUND_DAYS = 45
_DAY_BITS = 23  # enough for the years 1 to 9999
_BY_PAYMENT = ("day", "amount", "actor", "partner", "pair", "is_new", "is_past", "first_line", "line_count")


@dataclass(frozen=True)
class Ledger:
    """The lines of one document make one payment, since they are neither repeats nor parts of each other."""

    day: np.ndarray  # since 1970
    amount: np.ndarray
    # Parties are numbered from 1, and 0 is a blank. A pair is an actor with a partner.
    actor: np.ndarray
    partner: np.ndarray
    pair: np.ndarray
    is_new: np.ndarray  # it is of the batch
    is_past: np.ndarray  # habits are learned from it
    first_line: np.ndarray  # in `lines`
    line_count: np.ndarray
    lines: np.ndarray  # by payment, positions among the entries: those of `past`, and then those of `batch`
    past: pd.DataFrame
    batch: pd.DataFrame
    typical_amount: float

    @classmethod
    def of(
        cls, batch: pd.DataFrame, past: pd.DataFrame | None, typical_amount: float, per_document: bool = False
    ) -> Self:
        """Both are entries. With no `past`, habits are learned from the batch itself."""
        before = batch[:0] if past is None else past

        def column(name: str, kind: Any = None) -> np.ndarray:
            return np.concatenate([part[name].to_numpy(kind) for part in (before, batch)])

        day = column("day", "datetime64[D]")
        lines = np.flatnonzero(~np.isnat(day) & (column("actor") != BLANK)).astype(np.int32)
        day = day.view(np.int64)
        lines = lines[_in_order(day[lines], lines >= len(before), column("key")[lines])]
        day, amount, is_new = (
            day[lines].astype(np.int32),
            column("amount", float)[lines],
            lines >= len(before),
        )
        actor, partner = (
            numbered(np.append(BLANK, column(name)[lines]))[1:] for name in ("actor", "partner")
        )
        pair = numbered(joined(actor, partner)) + 1
        payment = np.arange(len(lines), dtype=np.int32)
        firsts: Any = slice(None)
        if (document := column("document")[lines]).any():
            amount = counted_once(amount, document) if per_document else amount
            payment = numbered(
                np.where(document, joined(document, pair, day, is_new), payment.astype(np.uint64))
            )
            order = order_by(payment)
            firsts, lines = order[run_starts(payment[order])], lines[order]
            amount = pd.Series(amount).groupby(payment).sum(min_count=1).round(6).to_numpy()
        count = np.bincount(payment).astype(np.int32)
        day, actor, partner, pair, is_new = (each[firsts] for each in (day, actor, partner, pair, is_new))
        is_past, first_line = ~is_new | (past is None), count.cumsum(dtype=np.int32) - count
        arrays = day, amount, actor, partner, pair, is_new, is_past, first_line, count, lines
        return cls(*arrays, before, batch, typical_amount)

    def __len__(self) -> int:
        return len(self.day)

    def without(self, payments: np.ndarray) -> Self:
        kept: dict[str, Any] = {name: np.delete(getattr(self, name), payments) for name in _BY_PAYMENT}
        return replace(self, **kept)

    def rows_of(self, payments: np.ndarray) -> np.ndarray:
        """The positions in the batch of those that are in it."""
        new = payments[self.is_new[payments]]
        return self.lines[spans(self.first_line[new], self.line_count[new])].astype(int) - len(self.past)

    def cells(self, column: str, payments: np.ndarray | int) -> Any:
        """The payments' `name` or `reference`."""
        return self._texts[column][self.lines[self.first_line[payments]]]

    @cached_property
    def _texts(self) -> dict[str, Any]:
        parts = self.past, self.batch
        return {n: pd.concat([part[n].astype("str") for part in parts]).array for n in ("name", "reference")}

    @cached_property
    def sign(self) -> int:
        """Of most amounts. A bank's debits are negative."""
        return -1 if (self.amount < 0).mean() > 0.5 else 1

    @cached_property
    def is_refunded(self) -> np.ndarray:
        """A mask of the payments that a refund undoes, with those refunds. Each undoes the last of its amount."""
        found, is_refund = np.zeros(len(self), bool), self.amount * self.sign < 0
        if not is_refund.any():
            return found
        size = numbered(joined(self.pair, np.abs(self.amount).view(np.uint64)))
        payments = np.flatnonzero(np.bincount(size, is_refund)[size])
        # Within a day the order is unknown, so payments are taken to come before refunds.
        payments = payments[np.lexsort((is_refund[payments], self.day[payments], size[payments]))]
        is_refund = is_refund[payments]
        # Like brackets: a payment and its refund lie at one depth, with nothing else of that depth between them.
        depth = np.cumsum(np.where(is_refund, -1, 1)) + is_refund
        order = np.lexsort((depth, size[payments]))
        payments, is_refund = payments[order], is_refund[order]
        follows = ~run_starts(size[payments], depth[order])[1:]
        undoes = np.flatnonzero(follows & is_refund[1:] & (np.diff(self.day[payments]) <= _REFUND_DAYS))
        found[payments[undoes]] = found[payments[undoes + 1]] = True
        return found

    @cached_property
    def busy(self) -> np.ndarray:
        """How many times busier than in the past the whole table is in each payment's week, and at least 1.

        In a busier week more amounts meet by chance, and no one party is to blame.
        """

        def in_week(days: np.ndarray) -> np.ndarray:
            """The busier of the weeks that end and start on each day, since a batch may stop at either side."""
            starts = np.flatnonzero(run_starts(days))
            ending = np.searchsorted(days, days[starts] + 1) - np.searchsorted(days, days[starts] - 6)
            starting = np.searchsorted(days, days[starts] + 7) - starts
            return np.repeat(np.maximum(ending, starting), np.diff(starts, append=len(days)))

        usual = np.median(in_week(self.day[self.is_past])) if self.is_past.any() else np.inf
        return np.maximum(in_week(self.day) / usual, 1, dtype=np.float32)

    @cached_property
    def periods(self) -> np.ndarray:
        """Each payment's period, in which each has as many. The batch is a period of its own."""
        before = np.cumsum(self.is_past) - self.is_past
        return np.where(self.is_past, before * PERIODS // max(self.is_past.sum(), 1), PERIODS).astype(np.int8)


def _in_order(day: np.ndarray, is_new: np.ndarray, key: np.ndarray) -> np.ndarray:
    """By day, with the past first, and then by the row's hash, so that the order of rows is of no account."""
    moment = (2 * (day - day.min(initial=0)) + is_new).astype(np.uint64)
    return np.argsort(moment << np.uint64(63 - _DAY_BITS) | key >> np.uint64(_DAY_BITS + 1))
