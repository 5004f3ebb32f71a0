"""What should hold of a healthy table. No message quotes a cell."""

from datetime import timedelta
from typing import NamedTuple

from anollm_pipeline.pipeline.report.run_summary import held_sentence, some
from anollm_pipeline.store.records import Batch, DriftChecked, now
from anollm_pipeline.store.table import Table


class CheckResult(NamedTuple):
    passed: bool
    message: str


def no_held_batches(table: Table) -> CheckResult:
    held = some([held_sentence(table, batch) for batch in table.held()])
    return CheckResult(not held, "\n".join(held) or "No batch is held.")


def deliveries(table: Table) -> list[Batch]:
    """The incoming batches, but for those that only withdraw rows."""
    return [batch for batch in table.batches() if batch.source == "incoming" and not batch.only_withdraws]


def is_fresh(table: Table) -> CheckResult:
    arrivals = [batch.arrived_at for batch in deliveries(table)]
    if not arrivals:
        return CheckResult(True, "No incoming batch has come yet.")
    hours = (now() - arrivals[-1]) / timedelta(hours=1)
    limit = table.settings.fresh_hours
    return CheckResult(
        hours <= limit, f"The last incoming batch came {hours:.1f} hours ago. fresh_hours is {limit:g}."
    )


def rows_add_up(table: Table) -> CheckResult:
    """The rows read were counted on the way in, and the rows scored in the file that was published."""
    scored = {scoring.batch: scoring.rows for scoring in table.scorings()}
    batches = [batch for batch in table.stored("incoming") if batch.id in scored]
    wrong = [batch for batch in batches if batch.rows != scored[batch.id]]
    shown = wrong or batches
    repeated = sum(batch.rows_unchanged + batch.rows_dropped for batch in shown)
    message = (
        f"{sum(batch.rows_read for batch in shown):,} rows were read, {sum(scored[b.id] for b in shown):,} scored"
        + (f", {repeated:,} repeated" if repeated else "")
        + f" and {sum(batch.rows_rejected for batch in shown):,} rejected"
    )
    return CheckResult(not wrong, f"{message} in {', '.join(batch.id for batch in wrong[:10]) or 'all'}.")


def no_drift(table: Table) -> CheckResult:
    """Of all that was scored since the last check, or else of the same as then: a quiet night ends no drift."""
    after = _drift_window(table).after
    drifts = [f"{s.batch}: {s.drift}" for s in table.scorings() if s.sequence > after and s.drift]
    return CheckResult(not drifts, "\n".join(drifts[:10]) or "The flagged share is near what was expected.")


def note_drift_checked(table: Table) -> None:
    if (window := _drift_window(table)) != DriftChecked.read(table.layout.drift_check):
        table.save(window, table.layout.drift_check)


def _drift_window(table: Table) -> DriftChecked:
    checked = DriftChecked.read(table.layout.drift_check) or DriftChecked()
    last = max((scoring.sequence for scoring in table.scorings() if scoring.rows), default=0)
    return DriftChecked(after=checked.last, last=last) if last > checked.last else checked
