"""The asset that records verdicts. It takes no lock, so a review never waits for a training."""

from datetime import date

import dagster as dg
from pydantic import Field

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration.failures import explained
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import materialized, refresh
from anollm_pipeline.orchestration.steps import STEPS
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.table import Table


class VerdictConfig(dg.Config):
    verdict: str = Field(default="", description="normal, anomaly, accepted or pending.")
    row_ids: list[str] = Field(default=[], description="Each a `_row_id` or a `_finding`.")
    where: str = Field(default="", description="Or an SQL condition on the rows of `review_queue`.")
    all_rows: bool = Field(default=False, description="Let `where` reach every scored or normal row.")
    standing: bool = Field(default=False, description="Let it hold for later findings with the same cause.")
    until: str = Field(default="", description="The last day on which it stands, such as 2027-03-31.")
    note: str = ""
    reviewer: str = "dagster"


def verdict_asset(names: Names) -> dg.AssetsDefinition:
    @dg.asset(
        key=names.key("verdicts"),
        deps=map(names.key, STEPS["verdicts"]),
        group_name=names.table,
        kinds={"duckdb", "parquet"},
    )
    def verdicts(context: dg.AssetExecutionContext, config: VerdictConfig) -> dg.MaterializeResult:
        """What reviewers said of rows, in an append-only log. The next `binned` takes it into account.

        To record a verdict, open the launchpad and give `verdict` with `row_ids` or `where`.
        """
        with explained():
            table = names.open()
            warehouse.prepare(table.project)
            # "Materialize all" comes with a blank form too, and then there is just nothing to record.
            asked = config.verdict or config.row_ids or config.where or context.job_name == names.of("review")
            recorded = _record(table, config) if asked else 0
            if recorded:
                refresh(context.instance, names, table, but="verdicts")
            return materialized(table, "verdicts", {"recorded now": recorded})

    return verdicts


def _record(table: Table, config: VerdictConfig) -> int:
    from anollm_pipeline.pipeline.review import verdicts

    if not (config.verdict and (config.row_ids or config.where)):
        raise UserError(
            "Nothing was recorded. Open the launchpad, set verdict to normal or anomaly, and fill in row_ids "
            "or where."
        )
    try:
        matched = verdicts.matching(table, config.where, config.all_rows) if config.where else []
    except verdicts.NoMatch as error:
        advice = (
            "Change where." if config.all_rows else "Change where, or set all_rows: true to reach every row."
        )
        raise UserError(f"{error} {advice}") from None
    given = [
        verdicts.Verdict(row, config.verdict, config.note or None) for row in [*config.row_ids, *matched]
    ]
    return verdicts.record(table, given, config.reviewer, config.standing, _last_day(config)).verdicts


def _last_day(config: VerdictConfig) -> date | None:
    if config.until and not config.standing:
        raise UserError("until ends a standing verdict. Set standing: true.")
    try:
        return date.fromisoformat(config.until) if config.until else None
    except ValueError:
        raise UserError('Write until as a day in quotes, such as "2027-03-31".') from None
