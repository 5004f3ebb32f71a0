"""The assets from typed rows to the live model."""

import dagster as dg

from anollm_pipeline.orchestration import metadata
from anollm_pipeline.orchestration.names import BY_SENSOR, IF_DUE, Names
from anollm_pipeline.orchestration.table_asset import Results, check_result, table_asset
from anollm_pipeline.pipeline.report.health import CheckResult
from anollm_pipeline.pipeline.train import policy, promotion
from anollm_pipeline.store.table import Table


def model_assets(names: Names) -> list[dg.AssetsDefinition]:
    # `verdicts` feeds this asset too, but as a dependency it would close a cycle.
    @table_asset(names, ["typed"], {"duckdb", "parquet"}, output_required=False)
    def binned(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The rows that the next model learns from, with numbers in bins and times as calendar parts.

        They are the normal rows, the rows that reviewers cleared, and the known anomalies.
        """
        reason = policy.retrain_due(table)
        if IF_DUE in context.run.tags and not reason:
            context.instance.report_engine_event("No retrain is due.", context.run)
            return
        from anollm_pipeline.pipeline.train.shards import bin_rows

        plan = bin_rows(table, by_sensor=BY_SENSOR in context.run.tags)
        yield dg.MaterializeResult(
            metadata=metadata.binned(table, plan) | {"why": reason or "it was asked for"}
        )

    @table_asset(names, ["binned"], {"parquet"})
    def shards(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The text that the model trains on: each binned row's cells, beside one readable sentence."""
        from anollm_pipeline.pipeline.train.shards import write_shards

        yield dg.MaterializeResult(metadata=metadata.shards(table, write_shards(table)))

    no_worse = dg.AssetCheckSpec(
        "no_worse_than_live",
        asset=names.key("model"),
        blocking=True,
        description="The candidate tells held-out normal rows from wrong ones as well as the live model.",
    )

    @table_asset(names, ["shards"], {"pytorch", "huggingface"}, check_specs=[no_worse])
    def model(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The newest model, tried beside a cheap baseline and the live model on the same held-out rows."""
        from anollm_pipeline.pipeline.train.candidate import train

        card = train(table)
        if objection := promotion.objection(table, card):
            promotion.decide(table)  # the failed check blocks `live_model`, so the refusal is recorded here
        yield dg.MaterializeResult(metadata=metadata.model(table, card))
        yield check_result(no_worse.name, CheckResult(not objection, objection or metadata.comparison(card)))

    @table_asset(names, ["model"], {"python"})
    def live_model(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The model that scores. A candidate replaces it, unless that is worse or a rollback holds."""
        decision = promotion.decide(table)
        yield dg.MaterializeResult(metadata=metadata.live_model(table, decision))

    return [binned, shards, model, live_model]
