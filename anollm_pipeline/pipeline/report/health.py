"""What should hold of a healthy table. No message quotes a cell."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.store.records import Batch, DriftChecked, Scoring, now
from anollm_pipeline.store.table import Table


class CheckResult(NamedTuple):
    passed: bool
    message: str


def deliveries(table: Table) -> list[Batch]:
    """The incoming batches, but for those that only withdraw rows."""
    return [batch for batch in table.batches() if batch.source == "incoming" and not batch.only_withdraws]


def is_fresh(table: Table) -> CheckResult:
    arrivals = [batch.arrived_at for batch in deliveries(table)]
    if not arrivals:
        return CheckResult(True, "No incoming batch has come yet.")
    limit = table.settings.fresh_hours
    return CheckResult(
        (now() - arrivals[-1]) / timedelta(hours=1) <= limit,
        f"The last incoming batch came at {arrivals[-1]:%F %H:%M} UTC. fresh_hours is {limit:g}.",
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
    scorings = [scoring for scoring in table.scorings() if scoring.sequence > after]
    drifts = [f"{scoring.batch}: {scoring.drift}" for scoring in scorings if scoring.drift]
    return CheckResult(
        not drifts, "\n".join([*(drifts[:10] or ["No batch has drifted."]), *_flags(table, scorings)])
    )


def _flags(table: Table, scorings: list[Scoring]) -> Iterator[str]:
    if not (rows := sum(scoring.rows for scoring in scorings)):
        return
    flagged = sum(scoring.flagged for scoring in scorings)
    kinds = sum((Counter({kind: n for kind, (n, _) in s.kinds.items()}) for s in scorings), Counter[str]())
    listed = ", ".join(f"{number:,} {kind}" for kind, number in kinds.most_common())
    yield (
        f"Of the {count(rows, 'row')} that were scored last, {flagged:,} were flagged "
        f"({flagged / rows:.1%}){f': {listed}' if flagged and kinds.total() == flagged else ''}."
    )
    if flagged and all(scoring.unlike is not None for scoring in scorings):
        unlike = sum(scoring.unlike or 0 for scoring in scorings)
        yield (
            f"Only rows that are flagged for their own cells count toward a drift. Those are {unlike:,} "
            f"({unlike / rows:.1%}), where alert_rate allows {table.settings.alert_rate:.2%}."
        )


def note_drift_checked(table: Table) -> None:
    if (window := _drift_window(table)) != DriftChecked.read(table.layout.drift_check):
        table.save(window, table.layout.drift_check)


def _drift_window(table: Table) -> DriftChecked:
    checked = DriftChecked.read(table.layout.drift_check) or DriftChecked()
    last = max((scoring.sequence for scoring in table.scorings() if scoring.rows), default=0)
    return DriftChecked(after=checked.last, last=last) if last > checked.last else checked
