"""A scheme as a finding has it: its subject, its figures, and its payments as rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from anollm_pipeline.findings import wording
from anollm_pipeline.findings.arrays import numbered, order_by, place_in_run, run_starts, spans
from anollm_pipeline.findings.cells import plain
from anollm_pipeline.findings.columns import FindingColumns
from anollm_pipeline.findings.entries import pairs_of, party_cells
from anollm_pipeline.findings.finding import Part, Rows, scaled
from anollm_pipeline.findings.schemes.ledger import Ledger
from anollm_pipeline.findings.schemes.scheme import Scheme

_KEPT_PAYMENTS = 50  # among a finding's figures


@dataclass(frozen=True)
class Describer:
    ledger: Ledger
    columns: FindingColumns

    def subject(self, scheme: Scheme) -> str | None:
        named = scheme.subject(self.ledger)
        return wording.subject((self.columns.parties[n], self._party(n, named)) for n in self._about(scheme))

    def parts(self, scheme: Scheme) -> tuple[Part, ...]:
        columns, way = self.columns, scheme.figures["way"]
        if scheme.case is None:
            names: Sequence[str | None] = [columns.parties[party] for party in self._about(scheme)]
        else:
            names = [columns.amount, columns.credit, columns.reference if scheme.repeats else None]
        return tuple(Part(name, signal=way) for name in names if name)

    def figures(self, scheme: Scheme, is_of_partner: bool) -> dict[str, Any]:
        """`is_of_partner` says that its cases are those of several actors with one partner."""
        named, about = scheme.subject(self.ledger), self._about(scheme)
        return scheme.figures | {
            "rows": len(scheme.listed),
            "payments": [self._payment(each, named, about) for each in scheme.listed[:_KEPT_PAYMENTS]],
            "cases": scheme.cases,
            "partners": self.columns.parties[1:] if is_of_partner else (),
            "amount": plain(scheme.amount),
        }

    def rows(self, scheme: Scheme) -> tuple[Rows, Rows]:
        """Those of the batch, and the earlier ones. The lead row is of the largest payment that the reason lists."""
        ledger, payments = self.ledger, scheme.payments
        counts = ledger.line_count[payments]
        owner = np.repeat(np.arange(len(payments)), counts)
        lines = ledger.lines[spans(ledger.first_line[payments], counts)].astype(int) - len(ledger.past)
        is_new = lines >= 0
        amounts = np.where(is_new, self._amounts[lines.clip(0)], np.nan)
        if self.columns.per_document:
            amounts = (ledger.amount[payments] / counts)[owner]
        rows = Rows(lines, amounts, self._pairs[lines.clip(0)] if scheme.party == "pair" else None)
        if scheme.case is not None:
            cases, in_time = numbered(scheme.case), np.argsort(payments)
            order, places = in_time[order_by(cases[in_time])], np.empty(len(payments), int)
            places[order] = place_in_run(run_starts(cases[order]))
            rows = rows._replace(cases=cases[owner], payments=places[owner])
            rows = rows._replace(is_repeat=places[owner] > 0) if scheme.repeats else rows
        listed = scheme.listed[ledger.is_new[scheme.listed]][::-1]
        lead = listed[np.nan_to_num(np.abs(ledger.amount[listed])).argmax()]
        order = np.lexsort((payments[owner], payments[owner] != lead))
        own, earlier = rows.take(order[is_new[order]]), rows.take(~is_new)
        if not scheme.repeats:
            own = own._replace(amounts=scaled(own.amounts, scheme.amount))
        return own, earlier._replace(positions=earlier.positions + len(ledger.past), parties=None)

    def _about(self, scheme: Scheme) -> range:
        every = range(len(self.columns.parties))
        return {"actor": every[:1], "partner": every[1:], "pair": every, "": every[:0]}[scheme.party]

    def _payment(self, payment: int, named: int, about: range) -> dict[str, Any]:
        """With those of its parties that the subject does not name."""
        ledger, parties, unnamed = self.ledger, {}, []
        for party, column in enumerate(self.columns.parties):
            numbers = ledger.partner if party else ledger.actor
            differs = party in about and numbers[payment] != numbers[named]
            if ledger.is_new[payment] and (differs or party not in about):
                parties[column] = self._party(party, payment)
            elif differs:  # the past keeps no names
                unnamed.append(column)
        cells = (ledger.cells(column, payment) for column in ("name", "reference"))
        return {
            "names": [cell for cell in cells if pd.notna(cell)],
            "amount": plain(ledger.amount[payment]),
            "day": str(np.datetime64(int(ledger.day[payment]), "D")),
            "parties": parties,
            "unnamed": unnamed,
        }

    def _party(self, party: int, payment: int) -> Any:
        ledger = self.ledger
        return plain(self._cells[party][ledger.lines[ledger.first_line[payment]] - len(ledger.past)])

    @cached_property
    def _cells(self) -> list[Any]:
        return [cells.array for cells in party_cells(self.ledger.batch)]

    @cached_property
    def _amounts(self) -> np.ndarray:
        return self.ledger.batch["amount"].to_numpy(float)

    @cached_property
    def _pairs(self) -> np.ndarray:
        return pairs_of(self.ledger.batch)
