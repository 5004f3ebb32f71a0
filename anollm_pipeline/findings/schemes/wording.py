"""A scheme's reason: who, what is wrong, and the rows, in words that their owner can follow."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.findings.cells import count, quote
from anollm_pipeline.findings.entries import party_cells
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.scheme import Scheme

_LISTED_ROWS, _READ_ROWS = 5, 50  # that differ, and of all


@dataclass(frozen=True)
class Wording:
    ledger: Ledger
    parties: tuple[str, ...]

    def reason(self, scheme: Scheme, is_of_partner: bool) -> str:
        """`is_of_partner` says that its cases are those of several actors with one partner."""
        every = range(len(self.parties))
        about = {"actor": every[:1], "partner": every[1:], "pair": every, "": every[:0]}[scheme.party]
        subject = scheme.subject(self.ledger)
        who = " with ".join(f"{self.parties[party]} {self._party(party, subject)}" for party in about)
        reason = f"{who}{': ' * bool(who)}{scheme.words}: {self._list(scheme.listed, subject, about)}"
        if scheme.cases == 1:
            return reason
        whose = f" with this {' and '.join(self.parties[1:])}" * is_of_partner
        total = "" if np.isnan(scheme.amount) else f", which come to {quote(round(scheme.amount, 2))}"
        return f"{reason}. It is the worst of {scheme.cases:,} such cases{whose}{total}"

    def _list(self, payments: np.ndarray, subject: int, about: range) -> str:
        """Such as `"A-17" for 480.00 on 2026-03-02, "A-19" for 475.00 on 2026-03-02 and 4 other rows`."""
        listed = Counter[str]()
        for payment in payments[:_READ_ROWS]:
            name = self._payment(payment, subject, about)
            if len(listed) == _LISTED_ROWS and name not in listed:
                break
            listed[name] += 1
        names = [name + {1: "", 2: " twice"}.get(times, f" {times} times") for name, times in listed.items()]
        if others := len(payments) - listed.total():
            names.append(count(others, "other row"))
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def _payment(self, payment: int, subject: int, about: range) -> str:
        """With those of its parties that the reason has not named."""
        ledger = self.ledger
        cells = (ledger.cells(column, payment) for column in ("name", "reference"))
        label, amount = " ".join(quote(cell) for cell in cells if pd.notna(cell)), ledger.amount[payment]
        what = " for ".join(filter(None, [label, "" if np.isnan(amount) else quote(amount)])) or "a row"
        others = []
        for party, column in enumerate(self.parties):
            numbers = ledger.partner if party else ledger.actor
            differs = party in about and numbers[payment] != numbers[subject]
            if ledger.is_new[payment] and (differs or party not in about):
                others.append(f"{column} {self._party(party, payment)}")
            elif differs:  # the past keeps no names
                others.append(f"another {column}")
        where = f" ({', '.join(others)})" if others else ""
        return f"{what} on {np.datetime64(int(ledger.day[payment]), 'D')}{where}"

    def _party(self, party: int, payment: int) -> str:
        ledger = self.ledger
        cell = self._cells[party][ledger.lines[ledger.first_line[payment]] - len(ledger.past)]
        return f"{cell:.15g}" if isinstance(cell, float) and not np.isnan(cell) else quote(cell)

    @cached_property
    def _cells(self) -> list[Any]:
        return [cells.array for cells in party_cells(self.ledger.batch)]
