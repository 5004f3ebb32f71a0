"""The assets from the live model to verdicts."""

import dagster as dg
from pydantic import Field

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration import metadata
from anollm_pipeline.orchestration.failures import explained
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.table_asset import Results, check_result, table_asset
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.table import Table


class VerdictConfig(dg.Config):
    verdict: str = Field(default="", description="normal or anomaly.")
    row_ids: list[str] = Field(default=[], description="The `_row_id` of each row.")
    where: str = Field(default="", description="Or an SQL condition on the rows of `review_queue`.")
    note: str = ""
    reviewer: str = "dagster"


def score_assets(names: Names) -> list[dg.AssetsDefinition]:
    partitions = dg.DynamicPartitionsDefinition(name=names.partitions)

    @table_asset(names, ["typed", "live_model"], {"duckdb", "parquet"}, partitions_def=partitions)
    def scores(context: dg.AssetExecutionContext, table: Table) -> Results:
        """Each incoming row with its score, percentile, flag and reason. A partition is a batch that arrived.

        Materializing one scores it with the live model, unless that model has scored it already.
        """
        from anollm_pipeline.pipeline.score.scoring import score

        list(score(table, again=[context.partition_key], waiting=False))
        if not (scoring := table.scoring(context.partition_key)):
            raise UserError(
                f"{context.partition_key} lacks a column of the live model, and waits for a retrain."
            )
        yield dg.MaterializeResult(
            metadata=metadata.scores(table, scoring, metadata.schema_of(table, "scores"))
        )

    queue_checks = {
        "rows_add_up": "In every scored batch, rows read = rows scored + rows rejected.",
        "no_drift": "Not far more rows are flagged than `alert_rate` allows. A drift never starts a retrain.",
    }

    # It depends on `typed` and `live_model` directly, so that it follows them in a run without `scores`.
    @table_asset(
        names,
        ["scores", "typed", "live_model"],
        {"duckdb"},
        check_specs=[
            dg.AssetCheckSpec(name, asset=names.key("review_queue"), description=description)
            for name, description in queue_checks.items()
        ],
        config_schema={"rescore": dg.Field([str], default_value=[], description="Batches to score again.")},
    )
    def review_queue(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The flagged rows that have no verdict yet, worst first.

        Materializing it first scores every waiting partition of `scores`, with one load of the model.
        """
        again, scorings = context.op_execution_context.op_config["rescore"], []
        if again or table.waiting():
            from anollm_pipeline.pipeline.score.scoring import score

            schema = metadata.schema_of(table, "scores")
            for scoring in score(table, again):
                scorings.append(scoring)
                found = metadata.scores(table, scoring, schema)
                context.log_event(dg.AssetMaterialization(names.key("scores"), None, found, scoring.batch))
        yield dg.MaterializeResult(metadata=metadata.review_queue(table))
        yield check_result("rows_add_up", health.rows_add_up(table))
        yield check_result("no_drift", health.no_drift(table, scorings), warn=True)

    # It takes no lock, so a review never waits for a training.
    @dg.asset(
        key=names.key("verdicts"), deps=[review_queue], group_name=names.table, kinds={"duckdb", "parquet"}
    )
    def verdicts(config: VerdictConfig) -> dg.MaterializeResult:
        """What reviewers said of rows, in an append-only log. The next `binned` takes it into account.

        To record a verdict, open the launchpad and give `verdict` with `row_ids` or `where`.
        """
        with explained():
            table = names.open()
            warehouse.prepare(table.project)
            return dg.MaterializeResult(metadata=metadata.verdicts(table, _record(table, config)))

    return [scores, review_queue, verdicts]


def _record(table: Table, config: VerdictConfig) -> int:
    from anollm_pipeline.pipeline.review import verdicts

    if bool(config.verdict) != bool(config.row_ids or config.where):
        raise UserError("Give both a verdict, which is normal or anomaly, and either row_ids or where.")
    ids = [*config.row_ids, *(verdicts.matching(table, config.where) if config.where else [])]
    given = (verdicts.Verdict(row_id, config.verdict, config.note or None) for row_id in ids)
    return verdicts.record(table, given, config.reviewer)
