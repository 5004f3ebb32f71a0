"""The asset that keeps results in the team's database. Only a table with `publish` set has it."""

import dagster as dg

from anollm_pipeline.orchestration.names import Names
from anollm_pipeline.orchestration.refresh import materialized
from anollm_pipeline.orchestration.table_asset import Results, table_asset
from anollm_pipeline.store.table import Table


def published_asset(names: Names) -> dg.AssetsDefinition:
    @table_asset(names, {"sql"})
    def published(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The scores, findings and verdicts in your own database, by key.

        Each batch is written in one transaction. Whatever a failure leaves behind, the next run catches up.
        """
        from anollm_pipeline.pipeline.publish.publishing import publish

        written = publish(table)._asdict()
        yield materialized(table, "published", {f"{name} written": rows for name, rows in written.items()})

    return published
