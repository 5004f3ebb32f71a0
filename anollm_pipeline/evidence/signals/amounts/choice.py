"""Chooses a number's scale, its base and its groupings, greedily, by the likelihood of held-out rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from anollm_pipeline.evidence.signals.amounts.grouping import Grouping
from anollm_pipeline.evidence.signals.amounts.model import AmountModel
from anollm_pipeline.profile.cells import LARGEST, Cells

_MOST_GROUPINGS = 4
_LEAST_GAIN = 0.03  # nats a row, for a grouping to be taken
_RATIO_GAIN = 0.2  # the same for a ratio, which is one guess among many
_LUCK = 5  # nats in all, which the best of many groupings gains on a few rows by chance
_PRIOR_ROWS = (0.25, 1, 4)
_LEAST_SCALE = 0.02  # of a log, or of the column's own spread

type Option = tuple[float, AmountModel]  # with its loss, and any penalty


def choose_model(
    column: str, bases: list[str], groupings: list[Grouping], rows: Cells, trial: Cells
) -> tuple[AmountModel, float] | None:
    """The best model, and the nats a row that it gains over the plain column."""

    def extended(model: AmountModel) -> Iterator[Option]:
        known = [(grouping.column, grouping.part) for grouping in model.groupings]
        for grouping in groupings if len(known) < _MOST_GROUPINGS else ():
            if (grouping.column, grouping.part) not in known:
                longer = model.grouped_by(grouping, rows)
                yield longer.loss(trial) + _LEAST_GAIN + _LUCK / len(trial), longer

    fitted = [start.fitted(rows) for start in _starts(column, bases, rows)]
    starts = [(model.loss(trial), model) for model in fitted]
    options = (_best([start, *extended(start[1])]) for start in starts)
    # Logs win a tie, since only they see a number that is far too small.
    loss, model = _best(
        (loss + _RATIO_GAIN * bool(m.base) - _LEAST_GAIN * m.on_logs, m) for loss, m in options
    )
    if not np.isfinite(loss):
        return None
    while model.groupings:
        last, rest = model.groupings[-1], replace(model, groupings=model.groupings[:-1]).fitted(rows)
        shrunk = (rest.grouped_by(replace(last, prior_rows=prior), rows) for prior in _PRIOR_ROWS)
        loss, model = _best((option.loss(trial), option) for option in shrunk)
        if (longer := _best([(loss, model), *extended(model)])[1]) is model:
            break
        model = longer
    return model, min(loss for loss, start in starts if not start.base) - model.loss(trial)


def _starts(column: str, bases: list[str], rows: Cells) -> Iterator[AmountModel]:
    values, step = rows.numbers(column), rows.step(column)
    values = values[~np.isnan(values)]
    zeros, sizes = np.mean(values == 0), np.abs(values[values != 0])
    least_scale = float(max(_LEAST_SCALE * values.std(), step, 1 / LARGEST))
    yield AmountModel(column, False, np.nan if zeros > 0.1 else 0, least_scale)
    if max(np.mean(values >= 0), np.mean(values <= 0)) >= 0.8:
        zero = np.nan if zeros > 0.001 else float(sizes.min() / 10)
        # Half a step, as a share of the usual size. Tiny numbers, such as p-values, would make its square overflow.
        rounding = step / max(np.median(sizes), 1 / LARGEST) / 2
        for base in [None, *bases]:
            yield AmountModel(column, True, zero, float(max(_LEAST_SCALE, rounding)), base)


def _best(options: Iterable[Option]) -> Option:
    return min(options, key=lambda option: option[0])
