"""What came before a row, as more cells of the row: its parties' habits, and the steps before it in its document.

A row's past is the rows that are strictly earlier, in the history and in the context. So it never holds the row
itself, and does not depend on the order of rows or on how they are cut into chunks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.habits import Habits
from anollm_pipeline.profile.steps import Steps
from anollm_pipeline.profile.timeline import Timeline

type Source = Habits | Steps

_MOST_ROWS = 1_000_000  # of the history that a model keeps


@dataclass(frozen=True, eq=False)
class Past:
    """The earlier rows, cut down to what later ones are told of them."""

    sources: Sequence[Source]
    history: Counts  # which is all that a model stores
    timelines: list[list[Timeline]] = field(repr=False)  # for each source: the history's, then the context's

    @classmethod
    def fit(cls, sources: Sequence[Source], normal: Cells) -> Self:
        if sources and len(normal) > _MOST_ROWS:
            times = [normal.numbers(source.time) for source in sources if isinstance(source, Habits)]
            ages = np.nan_to_num(times[0], nan=-np.inf) if times else np.zeros(len(normal))
            normal = normal.take(np.argsort(ages, kind="stable")[-_MOST_ROWS:])
        history = Counts.total(source.summarize(normal) for source in sources).table
        return cls.of(
            sources, Counts(history.sort_values(["statistic", "first", "second"]))
        )  # which compresses

    @classmethod
    def of(cls, sources: Sequence[Source], history: Counts) -> Self:
        return cls(sources, history, [[Timeline(*history.part(source.statistic))] for source in sources])

    def summarize(self, rows: Cells) -> Counts:
        """What these rows add to the past of others."""
        return Counts.total(source.summarize(rows) for source in self.sources)

    def with_context(self, context: Counts) -> Self:
        timelines = [
            [history, Timeline.beyond(history, *context.part(source.statistic))]
            for source, (history, *_) in zip(self.sources, self.timelines, strict=True)
        ]
        return replace(self, timelines=timelines)

    def before(self, rows: Cells) -> list[tuple[Source, str, np.ndarray | pd.Categorical]]:
        """Each cell's source, what it says, and its values: numbers or labels."""
        return [
            (source, name, values)
            for source, timelines in zip(self.sources, self.timelines, strict=True)
            for name, values in source.before(rows, timelines).items()
        ]
