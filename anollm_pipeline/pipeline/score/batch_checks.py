"""Tests balances and stray dates on a whole batch, since the rows that they are compared with may lie in any chunk."""

from itertools import accumulate, pairwise

from anollm_pipeline.columns.schema import Schema, Typed
from anollm_pipeline.detectors.base import Detector
from anollm_pipeline.evidence.checks.check import Failure
from anollm_pipeline.pipeline.score.chunk import Task
from anollm_pipeline.pipeline.typed import chunks
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.store import parquet


def breaks_by_chunk(task: Task, detector: Detector) -> dict[int, list[Failure]]:
    """Empty where each chunk can be left to its own checks."""
    checks, file = detector.checklist_.batch_checks, task.layout.raw(task.batch)
    if not checks or not detector.settings.context or parquet.count_chunks(file) < 2:
        return {}
    read = {name for check in checks for name in check.reads}
    schema = Schema(columns={name: each for name, each in detector.schema_.columns.items() if name in read})
    parts = [chunks.to_typed(raw, schema, task.notation, task.aliases) for raw in parquet.chunks(file)]
    whole = Cells(Typed.concat(parts))
    breaks = [failure for check in checks for failure in check.test(whole)]
    bounds = pairwise(accumulate(map(len, parts), initial=0))
    return {chunk: [each.within(*span) for each in breaks] for chunk, span in enumerate(bounds)}
