"""What should hold of a healthy table. No message quotes a cell."""

from datetime import timedelta
from typing import NamedTuple

from anollm_pipeline.pipeline.report.run_summary import held_sentences
from anollm_pipeline.store.records import Scoring, now
from anollm_pipeline.store.table import Table


class CheckResult(NamedTuple):
    passed: bool
    message: str


def no_held_batches(table: Table) -> CheckResult:
    held = held_sentences(table, table.held())
    return CheckResult(not held, "\n".join(held) or "No batch is held.")


def is_fresh(table: Table) -> CheckResult:
    arrivals = [batch.arrived_at for batch in table.batches() if batch.source == "incoming"]
    if not arrivals:
        return CheckResult(True, "No incoming batch has come yet.")
    hours = (now() - max(arrivals)) / timedelta(hours=1)
    limit = table.settings.fresh_hours
    return CheckResult(
        hours <= limit, f"The last incoming batch came {hours:.1f} hours ago. fresh_hours is {limit:g}."
    )


def rows_add_up(table: Table) -> CheckResult:
    """The rows read were counted on the way in, and the rows scored in the file that was published."""
    scored = {scoring.batch: scoring.rows for scoring in table.scorings()}
    batches = [batch for batch in table.stored("incoming") if batch.id in scored]
    wrong = [batch for batch in batches if batch.rows_read != scored[batch.id] + batch.rows_rejected]
    shown = wrong or batches
    message = (
        f"{sum(batch.rows_read for batch in shown):,} rows were read, {sum(scored[b.id] for b in shown):,} "
        f"scored and {sum(batch.rows_rejected for batch in shown):,} rejected"
    )
    return CheckResult(not wrong, f"{message} in {', '.join(batch.id for batch in wrong[:10]) or 'all'}.")


def no_drift(table: Table, scorings: list[Scoring]) -> CheckResult:
    """Of these scorings, or of the last one if there are none: a quiet night does not end a drift."""
    drifts = [f"{s.batch}: {s.drift}" for s in scorings or table.scorings()[-1:] if s.drift]
    return CheckResult(not drifts, "\n".join(drifts[:10]) or "The flagged share is near what was expected.")
