"""How far a number lies from what its own item, party, currency and time of year usually have."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.curve import Part
from anollm_pipeline.evidence.signals.amounts.choice import choose_model
from anollm_pipeline.evidence.signals.amounts.grouping import candidate_groupings
from anollm_pipeline.evidence.signals.amounts.largest import Largest
from anollm_pipeline.evidence.signals.amounts.model import AmountModel, surprise
from anollm_pipeline.evidence.signals.signal import Signal
from anollm_pipeline.profile import wording
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.profiled import ProfiledCells

_NARROW = 12  # numbers, up to which their ratios are tried. Twice as many are modelled at most
_FEWEST_VALUES = 10  # a number with fewer is a rating or a code
_CHOICE_ROWS = 30_000
_GAINS = 0.1, 0.6  # nats a row, between which a model goes from no weight to its full one
_FEW, _PLAIN_SHARE = 3, 0.3  # among so few numbers, one that no group explains is still judged by its log
_TAIL_ROWS, _WIDEST_TAIL = 200, 1.7  # a tail that seems wider still is made of faults
_MISMATCH = 4  # of score, from which a row is taken to be in the wrong group
_ORDINARY = 3  # deviations from its column's mean. An amount further out is wrong for any group
_REACH = 1.28  # spreads, to either side of a normal distribution's middle 80%


@dataclass(frozen=True, eq=False)
class Amounts(Signal[ProfiledCells]):
    model: AmountModel
    share: float  # from 0 to 1, by how much the groups and the ratio tell of held-out rows
    tails: list[float]  # how much wider the low and the high tail are than the spread suggests
    is_in_ratio: bool = False  # it judges the size of a number whose ratio to another is judged too
    largest: Largest | None = None

    @classmethod
    def fit(cls, training: ProfiledCells, held_out: ProfiledCells) -> list[Self]:
        rows, groupings = training.sample(_CHOICE_ROWS), list(candidate_groupings(training))
        numbers = [name for name in training.of_kind("number") if rows[name].nunique() >= _FEWEST_VALUES]
        numbers.sort(key=lambda name: -np.nanmean(np.abs(rows.numbers(name))))
        are_few = len(numbers) <= _FEW
        found: list[Self] = []
        for column in numbers[: 2 * _NARROW] if groupings or are_few else ():
            divides = {signal.model.column for signal in found if signal.model.base == column}
            bases = [name for name in numbers if name not in {column, *divides} and len(numbers) <= _NARROW]
            chosen = [choose_model(column, bases, groupings, rows, held_out)]
            # A bill that is too large in its net, its tax and its gross alike keeps every ratio.
            if column == numbers[0] and chosen[0] and chosen[0][0].base:
                chosen.append(choose_model(column, [], groupings, rows, held_out))
            for model, gain in filter(None, chosen):
                share = max(
                    float(np.interp(gain, _GAINS, [0, 1])), _PLAIN_SHARE * (are_few and model.on_logs)
                )
                if share > 0 and (model.groupings or are_few):
                    model = replace(model, counted_as="ratios" if model.base else "amounts")
                    signal = cls(model, share, [], not model.base and (len(chosen) > 1 or bool(divides)))
                    signal = signal.refit(training)
                    found.append(replace(signal, tails=_tails(signal.model, held_out)))
        return found

    @property
    def explained(self) -> list[str]:
        """The columns that need no other signal to tell their size."""
        model = self.model
        return [name for name in (model.column, model.base) if name and self.share == 1 and model.groupings]

    def refit(self, normal: ProfiledCells) -> Self:
        model = self.model.fitted(normal, rounds=3 if len(self.model.groupings) > 1 else 1)
        groups = {
            grouping.column: len(grouping.keys) for grouping in model.groupings if grouping.part is None
        }
        if groups and model.on_logs and not model.base:
            finest = max(groups, key=groups.__getitem__)
            return replace(self, model=model, largest=Largest.fit(normal, model.column, finest))
        return replace(self, model=model)

    def measure(self, rows: ProfiledCells) -> list[Part]:
        residuals, scales = self.model.residuals(rows)
        evidence = np.nan_to_num(surprise(residuals / scales / np.where(residuals < 0, *self.tails)))
        fields = rows.of_kind("number")
        own, base = fields[self.model.column], fields[self.model.base or self.model.column]
        # An odd ratio is the base's fault if that is far further out in its own column.
        is_further_out = abs(rows.targets[:, base]) > abs(rows.targets[:, own]) + 2
        by_base = is_further_out & (base not in rows.profile.categories)
        blamed = [own] if base == own else [own, base]
        found = evidence[:, None] * np.column_stack([~by_base, by_base])[:, : len(blamed)]
        is_high = (residuals > 0)[:, None]
        parts = [Part("high_amount", blamed, found * is_high), Part("low_amount", blamed, found * ~is_high)]
        return parts + (
            [Part("over_largest", [own], self.largest.excess(rows)[:, None])] if self.largest else []
        )

    @property
    def traits(self) -> dict[str, float]:
        return {"share": self.share, "is_ratio": bool(self.model.base), "is_in_ratio": self.is_in_ratio}

    def blamed(self, rows: ProfiledCells, own: np.ndarray, mismatches: np.ndarray) -> np.ndarray:
        """A fuel bill that is booked as a hotel is cheap for a hotel, but its amount is not what is wrong."""
        groupings = self.model.groupings
        group = rows.of_kind("category").get(groupings[0].column) if groupings else None
        if group is None:
            return own
        is_ordinary = np.abs(rows.targets[:, [rows.of_kind("number")[self.model.column]]]) < _ORDINARY
        moved = own * (mismatches[:, [group]] > _MISMATCH) * is_ordinary
        found = own - moved
        found[:, group] += moved.sum(1)
        return found

    def summarize(self, rows: Cells) -> list[Counts]:
        return self.model.summarize(rows)

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, model=replace(self.model, recent=context, own=includes_rows))

    def remarks(self, rows: ProfiledCells, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """The middle 80% of what such a row has, and which rows those are."""
        model, bins = self.model, rows.fields[field].bins
        if rows.fields[field].column != model.column or bins is None:
            return None
        cells = rows.take(positions)
        values, ends = cells.numbers(model.column), model.expected(cells, _REACH)
        # A range that was scaled by a base may rightly lie beyond all that the history had.
        ends = ends if model.base else ends.clip(bins.low, bins.high)
        given = np.full(len(cells), f" and {model.base}" if model.base else "", dtype=object)
        for grouping in model.groupings[:2]:
            given += np.where(grouping.look_up(cells)[0] > 0, f" and {grouping.part or grouping.column}", "")
        expected = wording.ranges(ends, bins.whole, values)
        remarks = pd.DataFrame(
            {"expected": expected, "given": pd.Series(given, dtype="str").str[len(" and ") :]}
        )
        return remarks[(values < ends[:, 0]) | (values > ends[:, 1])]


def _tails(model: AmountModel, held_out: Cells) -> list[float]:
    """Small change and part refunds make the low tail of money the longer one."""
    residuals, scales = model.residuals(held_out)
    deviations = (residuals / scales)[~np.isnan(residuals)]
    if len(deviations) < _TAIL_ROWS:
        return [1, 1]
    return (np.abs(np.quantile(deviations, [0.01, 0.99])) / 2.33).clip(1, _WIDEST_TAIL).tolist()
