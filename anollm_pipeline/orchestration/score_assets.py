"""The assets from the live model to the review queue."""

import dagster as dg

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration import checks, metadata
from anollm_pipeline.orchestration.names import RESCORE, Names
from anollm_pipeline.orchestration.refresh import (
    NO_BATCH_YET,
    add_partitions,
    materialized,
    outdated_partitions,
)
from anollm_pipeline.orchestration.table_asset import Results, table_asset
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table


def score_assets(names: Names) -> list[dg.AssetsDefinition]:
    @table_asset(names, {"duckdb", "parquet"}, partitions_def=names.partitions_def)
    def scores(context: dg.AssetExecutionContext, table: Table) -> Results:
        """Each incoming row with its score, percentile, flag and reason. A partition is a batch that arrived.

        With other assets or in a backfill, it scores all that waits and leaves old scores as they are.
        One partition that is materialized alone is scored again, by the live model.
        """
        key = context.partition_key if context.has_partition_key else None
        alone = key if key != NO_BATCH_YET and _is_chosen_alone(context) else None
        if alone:
            _check_partition(context.instance, names, table, alone)
        again = [alone] if alone else context.run.tags.get(RESCORE, "").split()
        if again or table.waiting():
            from anollm_pipeline.pipeline.score.scoring import score

            list(score(table, again, waiting=not alone))
        if alone and not table.scoring(alone):
            raise UserError(f"{alone} waits until it is typed, and the live model can read its columns.")
        add_partitions(context.instance, names, table)
        for event in outdated_partitions(context.instance, names, table):
            if event.partition != key:
                context.log_event(event)
        yield _scores_result(table, key)

    @table_asset(names, {"duckdb"})
    def findings(context: dg.AssetExecutionContext, table: Table) -> Results:
        """What a reviewer decides on: one row, or many with one cause, with the state that verdicts give it."""
        yield materialized(table, "findings")

    @table_asset(names, {"duckdb"}, check_specs=checks.specs(names, "review_queue"))
    def review_queue(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The flagged rows that have no verdict yet, worst first."""
        yield materialized(table, "review_queue")
        yield from checks.results(table, "review_queue")
        health.note_drift_checked(table)

    return [scores, findings, review_queue]


def _is_chosen_alone(context: dg.AssetExecutionContext) -> bool:
    """And not swept up by "Materialize all" or a backfill, whose runs also hold one partition each."""
    assets = list(context.job_def.asset_layer.executable_asset_keys)
    return len(assets) == 1 and "dagster/backfill" not in context.run.tags


def _check_partition(instance: dg.DagsterInstance, names: Names, table: Table, key: str) -> None:
    if (batch := table.find_batch(key)).id != key:
        instance.delete_dynamic_partition(names.partitions, key)
        raise UserError(
            f'"{key}" names a file, or an earlier reading of one. Its partition is {batch.id}. Nothing was changed.'
        )


def _scores_result(table: Table, key: str | None) -> dg.MaterializeResult:
    """The figures of the run's partition. A run with none, such as a night's, gives those of the whole table."""
    schema, found = metadata.schema_of(table, "scores"), metadata.partitions(table)
    own = next((partition for partition in found if partition.scoring.batch == key), None)
    shown = metadata.scores(table, own, schema) if own else metadata.all_scores(table, found, schema)
    version = own.version if own else digest([partition.version for partition in found])
    return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(version))
