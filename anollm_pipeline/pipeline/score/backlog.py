"""Scores many small batches at once, since a call to the model costs as much as a few thousand rows.

Company may move a score's last digits, so this is only for a backlog. And it is only for a table whose rows are
judged each by itself.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa

from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.evidence.checks.formats import StrayUnit
from anollm_pipeline.findings.changes.baseline import sample_of
from anollm_pipeline.pipeline.score.chunk import Result, Task, score_rows
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.store import parquet
from anollm_pipeline.store.records import Batch

LEAST_BATCHES = 20
_SMALL_ROWS, _SHARED_CELLS = 2000, 500_000


class Backlog:
    def __init__(
        self,
        detector: Detector,
        batches: list[Batch],
        notations: Mapping[str, Any],
        task_of: Callable[[Batch], Task],
    ) -> None:
        self._detector, self._task_of = detector, task_of
        small = [batch for batch in batches if 0 < batch.rows <= _SMALL_ROWS]
        is_shared = len(small) >= LEAST_BATCHES and not _compares_rows(detector)
        self._groups = {group[0].id: group for group in _grouped(small if is_shared else [], notations)}
        self._results: dict[str, Result] = {}

    def result(self, batch: Batch) -> Result | None:
        """For each batch in turn. None for one that must be scored alone, as when it has a change."""
        if group := self._groups.get(batch.id):
            self._results = dict(self._score(group))
        return self._results.pop(batch.id, None)

    def _score(self, group: list[Batch]) -> Iterator[tuple[str, Result]]:
        detector, task = self._detector, self._task_of(group[0])
        raw, stored = (
            pa.concat_tables(parquet.read(path(batch.id)) for batch in group).combine_chunks()
            for path in (task.layout.raw, task.layout.derived.typed)
        )
        rows = chunks.to_typed(raw, detector.schema_, task.notation, task.aliases)
        if _compares_rows(detector, rows.units):
            return
        result, finder = score_rows(task, detector, rows, stored, raw), detector.finder
        bounds = pairwise(accumulate((batch.rows for batch in group), initial=0))
        for batch, (start, end) in zip(group, bounds, strict=True):
            if not finder.changes(sample_of(rows.take(slice(start, end)))):
                yield batch.id, result.part(start, end)


def _compares_rows(detector: Detector, signed: Collection[str] = ()) -> bool:
    """`signed` are the columns in which some cell has a currency or percent sign."""
    if not detector.settings.context:
        return False
    return detector.uses_context or any(
        any(name in signed for name in check.columns) if isinstance(check, StrayUnit) else check.needs_context
        for check in detector.checklist_.checks
    )


def _grouped(batches: list[Batch], notations: Mapping[str, Any]) -> list[list[Batch]]:
    """Runs of batches whose files are written alike."""
    groups: list[list[Batch]] = []
    for batch in batches:
        last = groups[-1] if groups else []
        is_alike = last and (last[0].columns, notations[last[0].id]) == (batch.columns, notations[batch.id])
        if is_alike and sum(each.rows for each in last) * len(batch.columns) < _SHARED_CELLS:
            last.append(batch)
        else:
            groups.append([batch])
    return groups
