"""The assets from landed files to typed rows."""

import dagster as dg

from anollm_pipeline.orchestration import metadata
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import add_partitions, materialized
from anollm_pipeline.orchestration.table_asset import Results, check_result, check_specs, table_asset
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.pipeline.report import health
from anollm_pipeline.project import TableSettings
from anollm_pipeline.store.table import Table


def intake_assets(names: Names, settings: TableSettings) -> list[dg.AssetsDefinition]:
    typed_checks = {
        "no_held_batches": "Every batch could be read and has the columns that the model needs.",
        "is_fresh": "An incoming batch has come within `fresh_hours`.",
    }

    @table_asset(names, {"duckdb", "parquet"}, after=map(dg.AssetKey.from_user_string, settings.depends_on))
    def raw(context: dg.AssetExecutionContext, table: Table) -> Results:
        """Every row as it arrived, with each cell as text. Lines that could not be read are in `rejects`."""
        taken = ingest(table)
        yield materialized(table, "raw", metadata.intake(taken))

    @table_asset(names, {"duckdb", "parquet"}, check_specs=check_specs(names, "typed", typed_checks))
    def typed(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The same rows, with the types that the normal rows settled."""
        from anollm_pipeline.pipeline.typed.batches import type_batches

        type_batches(table)
        add_partitions(context.instance, names, table)
        yield materialized(table, "typed")
        yield check_result("no_held_batches", health.no_held_batches(table))
        yield check_result("is_fresh", health.is_fresh(table), warn=True)

    return [raw, typed]
