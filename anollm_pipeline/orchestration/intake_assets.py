"""The assets from landed files to typed rows."""

import dagster as dg

from anollm_pipeline.orchestration import checks, metadata
from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import add_partitions, materialized
from anollm_pipeline.orchestration.table_asset import Results, table_asset
from anollm_pipeline.pipeline.intake.ingest import ingest
from anollm_pipeline.project import TableSettings
from anollm_pipeline.store.table import Table


def intake_assets(names: Names, settings: TableSettings) -> list[dg.AssetsDefinition]:
    @table_asset(names, {"duckdb", "parquet"}, after=map(dg.AssetKey.from_user_string, settings.depends_on))
    def raw(context: dg.AssetExecutionContext, table: Table) -> Results:
        """Every row as it arrived, with each cell as text. Lines that could not be read are in `rejects`."""
        taken = ingest(table)
        yield materialized(table, "raw", metadata.intake(taken))

    @table_asset(names, {"duckdb", "parquet"}, check_specs=checks.specs(names, "typed"))
    def typed(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The same rows, with the types that the normal rows settled."""
        from anollm_pipeline.pipeline.typed.batches import type_batches

        type_batches(table)
        add_partitions(context.instance, names, table)
        yield materialized(table, "typed")
        yield from checks.results(table, "typed")

    return [raw, typed]
