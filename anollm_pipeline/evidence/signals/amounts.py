"""How far a number lies from what its own item, party, currency and time of year usually have.

The number, or its ratio to another such as a quantity, is modelled as a sum of group effects, on a log scale if
that fits better. So too small counts like too large. Effects are medians, which faults in the history hardly
move, shrunk towards the whole, so that a group of three rows already tells something. Zero is left to the
other signals if the history has it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.evidence import wording
from anollm_pipeline.evidence.cells import Cells
from anollm_pipeline.evidence.counts import Counts, look_up
from anollm_pipeline.evidence.signals.signal import EncodedRows, Signal, statistic

_NARROW = 12  # numbers, up to which each is modelled and their ratios are tried
_FEW, _PLAIN_SHARE = 3, 0.3  # among so few numbers, one that no group explains is still judged by its log
_BASE_SHARE = 0.15
_FEWEST_VALUES = 10  # a number with fewer is a rating or a code
_MOST_GROUPINGS = 4
_MOST_CATEGORIES = 24
_CHOICE_ROWS = 30_000
_LEAST_GAIN = 0.03  # nats a row, for a grouping to be taken
_LUCK = 5  # nats in all, which the best of many groupings gains on a few rows by chance
_GAINS = (
    0.1,
    0.6,
)  # nats a row over the plain column, between which a model goes from no weight to its full one
_RATIO_GAIN = 0.2  # the same for a ratio, which is one guess among many
_PRIOR_ROWS = (0.25, 1, 4)  # how many rows' worth of "no effect" each group starts with
_SCALE_ROWS = 6  # the same, for a group's own spread
_LEAST_SCALE = 0.02  # of a log, or of the column's own spread
_TAIL_ROWS, _WIDEST_TAIL = 200, 1.7  # a tail that seems wider still is made of faults
_DEGREES = 4  # of freedom of the residuals' Student's t
_CLIP = 3  # spreads. No recent row pulls its group further
_MISMATCH = 4  # of score, from which a row is taken to be in the wrong group
_REACH = 1.28  # spreads, to either side of a normal distribution's middle 80%
_THOUSANDTHS = 1000
_MAD = 1.4826  # a normal distribution's deviation over its median absolute one

_CALENDAR: dict[str, Callable[[pd.Series], pd.Series]] = {
    "time of month": lambda times: (times.dt.day - times.dt.days_in_month - 1).where(
        times.dt.days_in_month - times.dt.day < 5, times.dt.day.clip(upper=4)
    ),
    "time of year": lambda times: times.dt.month,
    "day of the week": lambda times: times.dt.day_of_week,
}


@dataclass(frozen=True, eq=False)
class Grouping:
    """The effect of each value of a category, or of a part of a date."""

    column: str
    part: str | None
    prior_rows: float
    keys: np.ndarray  # sorted
    table: np.ndarray  # [keys, 3]: the group's rows, its effect and its spread

    def keys_of(self, rows: Cells) -> np.ndarray:
        if self.part is None:
            return rows.labels(self.column).keys
        return (_CALENDAR[self.part](rows[self.column]).fillna(99) + 100).to_numpy(np.uint64)

    def fitted(self, rows: Cells, residuals: np.ndarray) -> Self:
        usable = ~np.isnan(residuals)
        groups = pd.Series(residuals[usable]).groupby(self.keys_of(rows)[usable])
        sizes, medians = groups.size(), groups.median().to_numpy()
        deviations = pd.Series(np.abs(residuals[usable] - medians[groups.ngroup()]))
        count = sizes.to_numpy(float)
        spreads = _MAD * deviations.groupby(groups.ngroup()).median().to_numpy() * count / (count - 0.9)
        table = np.column_stack([count, medians * count / (count + self.prior_rows), spreads])
        return replace(self, keys=sizes.index.to_numpy(np.uint64), table=table)

    def look_up(self, rows: Cells) -> np.ndarray:
        """[3, rows]. A group that is new has zeros."""
        return look_up(self.keys, self.table, self.keys_of(rows)).T

    @cached_property
    def variance(self) -> float:
        """Of the effects, which is how little is known of a new group."""
        return float(np.mean(np.square(self.table[:, 1]))) if len(self.table) else 0.0


@dataclass(frozen=True, eq=False)
class Amounts(Signal):
    column: str
    floor: float  # what a zero counts as on the log scale. NaN if zeros are usual, and 0 for a linear scale
    skips_zeros: bool = False  # on a linear scale
    base: str | None = None  # the number that the column is divided by
    groupings: tuple[Grouping, ...] = ()
    centre: float = 0
    scale: float = 1
    least_scale: float = _LEAST_SCALE
    tails: tuple[float, float] = (
        1,
        1,
    )  # how much wider than the spread suggests the low and the high tail are
    share: float = 1  # of its full weight, by how much the groups and the ratio tell of held-out rows
    recent: Counts | None = None  # from the context
    own: bool = False  # it includes the rows that are measured

    @classmethod
    def fit(cls, training: EncodedRows, held_out: EncodedRows) -> list[Self]:
        rows, trial = training.cells.sample(_CHOICE_ROWS), held_out.cells
        numbers = [name for name in training.of_kind("number") if rows[name].nunique() >= _FEWEST_VALUES]
        numbers.sort(key=lambda name: -np.nanmean(np.abs(rows.numbers(name))))
        candidates = list(_candidates(training))
        found: list[Self] = []
        for column in numbers[: 2 * _NARROW] if candidates or len(numbers) <= _FEW else ():
            taken = {signal.column for signal in found if signal.base == column}
            bases = [n for n in numbers if n != column and n not in taken and len(numbers) <= _NARROW]
            signal = cls._chosen(column, bases, candidates, rows, trial)
            if signal and len(numbers) <= _FEW and signal.floor != 0:
                signal = replace(signal, share=max(signal.share, _PLAIN_SHARE))
            if signal and (signal.groupings or len(numbers) <= _FEW) and signal.share > 0:
                # A wrong base already shows in its ratio, so its own size matters little.
                signal = replace(signal, share=signal.share * _BASE_SHARE) if taken else signal
                found.append(signal.refit(training)._with_tails(trial))
        return found

    @property
    def explained(self) -> list[str]:
        """The columns that need no other signal to tell their size."""
        return [name for name in (self.column, self.base) if name and self.share == 1 and self.groupings]

    def refit(self, normal: EncodedRows) -> Self:
        return self._fitted(normal.cells, rounds=3 if len(self.groupings) > 1 else 1)

    def _with_tails(self, held_out: Cells) -> Self:
        """Small change and part refunds make the low tail of money the longer one."""
        residuals, scales = self._residuals(held_out)
        deviations = (residuals / scales)[~np.isnan(residuals)]
        if len(deviations) < _TAIL_ROWS:
            return self
        low, high = (np.abs(np.quantile(deviations, [0.01, 0.99])) / 2.33).clip(1, _WIDEST_TAIL).tolist()
        return replace(self, tails=(low, high))

    def measure(self, rows: EncodedRows) -> np.ndarray:
        residuals, scales = self._residuals(rows.cells)
        evidence = np.nan_to_num(_surprise(residuals / scales / np.where(residuals < 0, *self.tails)))
        found, fields = rows.zeros(), rows.of_kind("number")
        by_base = self._base_is_to_blame(rows)
        found[:, fields[self.column]] = evidence * ~by_base
        if self.base:
            found[:, fields[self.base]] = evidence * by_base
        return found

    def blamed(self, rows: EncodedRows, own: np.ndarray, mismatches: np.ndarray) -> np.ndarray:
        """A fuel bill that is booked as a hotel is cheap for a hotel, but its amount is not what is wrong."""
        group = rows.of_kind("category").get(self.groupings[0].column) if self.groupings else None
        if group is None:
            return own
        moved = own * (mismatches[:, [group]] > _MISMATCH)
        found = own - moved
        found[:, group] += moved.sum(1)
        return found

    def summarize(self, rows: Cells) -> list[Counts]:
        steps = self._steps(*replace(self, recent=None)._residuals(rows))
        usable = ~np.isnan(steps)
        return [
            Counts.of(self._statistic(grouping), grouping.keys_of(rows)[usable], second, sums)
            for grouping in self.groupings
            if grouping.part is None
            for second, sums in enumerate([1, steps[usable]])
        ]

    def with_context(self, context: Counts, includes_rows: bool) -> Self:
        return replace(self, recent=context, own=includes_rows)

    def remarks(self, rows: EncodedRows, field: int, positions: np.ndarray) -> pd.DataFrame | None:
        """The middle 80% of what such a row has, and which rows those are."""
        if rows.fields[field].column != self.column:
            return None
        cells = rows.cells.take(positions)
        residuals, scales = self._residuals(cells)
        values, reach = cells.numbers(self.column), _REACH * scales[:, None] * [-1, 1]
        if self.floor == 0:
            ends = (values - residuals)[:, None] + reach
        else:
            size = np.where(values == 0, self.floor, np.abs(values))
            ends = np.sort(
                np.where(values < 0, -1, 1)[:, None] * size[:, None] * np.exp(reach - residuals[:, None])
            )
        bins = rows.fields[field].bins
        text = wording.ranges(
            ends.clip(bins.low, bins.high) if bins else ends, bool(bins and bins.whole), values
        )
        given = np.full(len(cells), f" and {self.base}" if self.base else "", dtype=object)
        for grouping in self.groupings[:2]:
            given += np.where(grouping.look_up(cells)[0] > 0, f" and {grouping.part or grouping.column}", "")
        remarks = pd.DataFrame(
            {"expected": text, "given": pd.Series(given, dtype="str").str.removeprefix(" and ")}
        )
        return remarks[np.abs(residuals) > _REACH * scales]

    @classmethod
    def _chosen(
        cls, column: str, bases: list[str], candidates: list[Grouping], rows: Cells, trial: Cells
    ) -> Self | None:
        """Greedily, by the likelihood of the trial rows."""

        def loss(signal: Self) -> float:
            residuals, scales = signal._residuals(trial)
            values = np.abs(trial.numbers(column))
            losses = _surprise(residuals / scales) + np.log(scales)
            losses = losses + (0 if signal.floor == 0 else np.log(np.where(values > 0, values, np.nan)))
            losses = losses[(values > 0) & ~np.isnan(losses)]
            return float(losses.mean()) if len(losses) >= np.sum(values > 0) / 2 > 0 else np.inf

        def extended(signal: Self, choices: list[Grouping]) -> list[tuple[float, Self]]:
            known = [(g.column, g.part) for g in signal.groupings]
            tried = [signal._with(g, rows) for g in choices if (g.column, g.part) not in known]
            return [(loss(option) + _LEAST_GAIN + _LUCK / len(trial), option) for option in tried]

        def best_of(options: list[tuple[float, Self]]) -> tuple[float, Self]:
            return min(options, key=lambda option: option[0])

        values = rows.numbers(column)
        spread = float(np.nanstd(values))
        sizes = np.abs(values[np.abs(values) > 0])
        floor = np.nan if np.mean(values == 0) > 0.001 else float(sizes.min() / 10)
        starts = [
            cls(
                column,
                0,
                bool(np.mean(values == 0) > 0.1),
                least_scale=max(_LEAST_SCALE * spread, rows.step(column)),
            )
        ]
        if max(np.mean(values >= 0), np.mean(values <= 0)) >= 0.8 * np.mean(~np.isnan(values)):
            on_logs = cls(
                column, floor, least_scale=max(_LEAST_SCALE, rows.step(column) / np.median(sizes) / 2)
            )
            starts += [on_logs, *(replace(on_logs, base=base) for base in bases)]
        options, plain = [], np.inf
        for start in (signal._fitted(rows) for signal in starts):
            plain = plain if start.base else min(plain, loss(start))
            least, signal = best_of([(loss(start), start), *extended(start, candidates)])
            # Logs win a tie, since only they see a number that is far too small.
            options.append(
                (least + _RATIO_GAIN * bool(signal.base) + _LEAST_GAIN * (signal.floor == 0), signal)
            )
        least, signal = best_of(options)
        if not np.isfinite(least) or np.mean(np.isnan(signal._residuals(rows)[0])) > 0.995:
            return None
        while 0 < len(signal.groupings) <= _MOST_GROUPINGS:
            last, kept = signal.groupings[-1], replace(signal, groupings=signal.groupings[:-1])._fitted(rows)
            tried = (kept._with(replace(last, prior_rows=prior), rows) for prior in _PRIOR_ROWS)
            least, signal = best_of([(loss(option), option) for option in tried])
            more = extended(signal, candidates) if len(signal.groupings) < _MOST_GROUPINGS else []
            if (longer := best_of([(least, signal), *more])[1]) is signal:
                break
            signal = longer
        return replace(signal, share=float(np.interp(plain - loss(signal), _GAINS, [0, 1])))

    def _values(self, rows: Cells) -> np.ndarray:
        values = rows.numbers(self.column)
        if self.floor == 0:
            return np.where(values == 0, np.nan, values) if self.skips_zeros else values
        logs = np.log(np.where(values == 0, self.floor, np.abs(values)))
        if self.base is None:
            return logs
        base = np.abs(rows.numbers(self.base))
        return logs - np.log(np.where(base > 0, base, np.nan))

    def _with(self, grouping: Grouping, rows: Cells) -> Self:
        residuals = self._values(rows) - self.centre - sum(g.look_up(rows)[1] for g in self.groupings)
        grouping = grouping.fitted(rows, residuals)
        count, effect, _ = grouping.look_up(rows)
        return replace(self, groupings=(*self.groupings, grouping))._scaled(residuals - effect, count)

    def _fitted(self, rows: Cells, rounds: int = 1) -> Self:
        """By backfitting: each grouping in turn, on what the others leave."""
        values = self._values(rows)
        centre = float(np.median(values[~np.isnan(values)])) if not np.isnan(values).all() else 0.0
        groupings, effects = list(self.groupings), np.zeros((len(self.groupings), len(rows)))
        fewest = np.full(len(rows), np.inf)
        for _ in range(rounds):
            for index, grouping in enumerate(groupings):
                groupings[index] = grouping.fitted(rows, values - centre - effects.sum(0) + effects[index])
                count, effects[index], _ = groupings[index].look_up(rows)
                fewest = np.minimum(fewest, count)
        return replace(self, centre=centre, groupings=tuple(groupings))._scaled(
            values - centre - effects.sum(0), fewest
        )

    def _scaled(self, residuals: np.ndarray, group_rows: np.ndarray) -> Self:
        """From the rows of larger groups, since a small group's median hugs its own rows."""
        usable = ~np.isnan(residuals)
        larger = usable & (group_rows >= min(5, np.median(group_rows)))
        sizes = np.abs(residuals[larger if larger.any() else usable])
        # The wider of two estimates, as a column may repeat one value in most rows.
        scale = max(_MAD * np.median(sizes), np.quantile(sizes, 0.85) / 1.44) if len(sizes) else 1
        return replace(self, scale=float(max(scale, self.least_scale)))

    def _residuals(self, rows: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each row's departure from its expected value, and the spread of such departures."""
        residuals, variance = self._values(rows) - self.centre, np.full(len(rows), self.scale**2)
        found = [grouping.look_up(rows) for grouping in self.groupings]
        if found:
            count, _, spread = found[0]
            degrees = (count - 1).clip(0)
            variance = (degrees * spread**2 + _SCALE_ROWS * variance) / (degrees + _SCALE_ROWS)
            # A narrow group counts only half, since a slip of a few percent is seldom what matters there.
            variance = np.maximum(variance, np.sqrt(variance) * self.scale).clip(min=self.least_scale**2)
            residuals = residuals - sum(effect for _, effect, _ in found)

        def scales(counts: list[np.ndarray]) -> np.ndarray:
            pairs = zip(self.groupings, counts, strict=True)
            return np.sqrt(
                variance + sum(g.variance * (g.prior_rows / (n + g.prior_rows)) ** 2 for g, n in pairs)
            )

        counts = [count for count, _, _ in found]
        if self.recent is None:
            return residuals, scales(counts)
        # Recent rows move each group's effect by their clipped mean, as far as the history knew little of it.
        own = np.nan_to_num(self._steps(residuals, scales(counts)))
        shift, pull = np.zeros(len(rows)), np.zeros(len(rows))
        for index, (grouping, recent) in enumerate(zip(self.groupings, self._recent_sums, strict=True)):
            seen, total = look_up(*recent, grouping.keys_of(rows)).T
            itself = self.own & (seen > 0) & ~np.isnan(residuals)
            seen, total = seen - itself, (total - own * itself) * (seen > itself)
            counts[index] = counts[index] + seen
            shift += total * self.scale / _THOUSANDTHS / (counts[index] + grouping.prior_rows)
            pull += seen / (counts[index] + grouping.prior_rows)
        return residuals - shift / pull.clip(min=1), scales(counts)

    def _steps(self, residuals: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return np.rint(residuals.clip(-_CLIP * scales, _CLIP * scales) / self.scale * _THOUSANDTHS)

    @cached_property
    def _recent_sums(self) -> list[tuple[np.ndarray, np.ndarray]]:
        assert self.recent is not None
        found = []
        for grouping in self.groupings:
            keys, which, sums = self.recent.part(self._statistic(grouping))
            distinct, places = np.unique(keys, return_inverse=True)
            table = np.zeros((len(distinct), 2))
            table[places, which.astype(int)] = sums
            found.append((distinct, table))
        return found

    def _statistic(self, grouping: Grouping) -> int:
        return statistic("amounts", self.column, grouping.column, grouping.part or "")

    def _base_is_to_blame(self, rows: EncodedRows) -> np.ndarray:
        """Where a ratio is odd and the base is far further out in its own column than the number."""
        fields = rows.of_kind("number")
        if self.base is None or fields[self.base] not in rows.vocabulary.numbers:
            return np.zeros(len(rows), dtype=bool)
        base, own = (np.abs(rows.targets[:, fields[name]]) for name in (self.base, self.column))
        return base > own + 2


def _surprise(deviations: np.ndarray) -> np.ndarray:
    """In nats, beyond that of the expected value."""
    return (_DEGREES + 1) / 2 * np.log1p(np.square(deviations.clip(-1e100, 1e100)) / _DEGREES)


def _candidates(rows: EncodedRows) -> Iterator[Grouping]:
    def blank(column: str, part: str | None = None) -> Grouping:
        return Grouping(column, part, 1, np.empty(0, np.uint64), np.empty((0, 3)))

    categories = [name for name in rows.of_kind("category") if len(rows.cells.labels(name).distinct) > 1]
    yield from map(blank, categories[:_MOST_CATEGORIES])
    for column in list(rows.of_kind("weekday", "part_of_day"))[:2]:
        times = rows.cells[column]
        days = (times.quantile(0.99) - times.quantile(0.01)).days if times.notna().any() else 0
        shown_by = {"day of the week": 14, "time of month": 55, "time of year": 330}  # days of history
        yield from (blank(column, part) for part, least in shown_by.items() if days >= least)
