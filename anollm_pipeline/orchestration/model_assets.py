"""The assets from typed rows to the live model."""

import logging

import dagster as dg

from anollm_pipeline.errors import UserError
from anollm_pipeline.orchestration import checks, metadata
from anollm_pipeline.orchestration.names import BY_SENSOR, FORCE, IF_DUE, Names
from anollm_pipeline.orchestration.refresh import materialized
from anollm_pipeline.orchestration.table_asset import Results, table_asset
from anollm_pipeline.pipeline.report.health import CheckResult
from anollm_pipeline.pipeline.train import policy, promotion
from anollm_pipeline.store.records import Plan
from anollm_pipeline.store.table import Table


def model_assets(names: Names) -> list[dg.AssetsDefinition]:
    for name, logger in list(logging.root.manager.loggerDict.items()):  # a parent's filter would not see it
        if name.startswith("dagster.") and isinstance(logger, logging.Logger):
            logger.addFilter(_is_no_false_warning)

    @table_asset(names, {"duckdb", "parquet"}, output_required=False)
    def binned(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The rows that the next model learns from, with numbers in bins and times as calendar parts.

        They are the normal rows, the rows that reviewers cleared, and the known anomalies. If none of those
        is new and no setting has changed, it stays as it is, and so does the model.
        """
        tags, plan = context.run.tags, table.plan()
        reason = "it was asked for" if FORCE in tags else policy.retrain_due(table, eager=IF_DUE not in tags)
        if not reason and IF_DUE in tags:
            context.instance.report_engine_event(policy.why_not_due(table), context.run)
            return
        if reason or plan is None:
            from anollm_pipeline.pipeline.train.shards import bin_rows

            plan = bin_rows(table, by_sensor=BY_SENSOR in tags)
        yield _result(plan, metadata.binned(table, plan) | {"why": reason or "nothing is new"})

    @table_asset(names, {"parquet"})
    def shards(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The text that the model trains on: each binned row's cells, beside one readable sentence."""
        if plan := policy.plan_to_train(table):
            from anollm_pipeline.pipeline.train.shards import write_shards

            write_shards(table, plan)
        plan = _newest_plan(table)
        yield _result(plan, metadata.shards(table, plan))

    no_worse = dg.AssetCheckSpec(
        "no_worse_than_live",
        asset=names.key("model"),
        blocking=True,
        description="The candidate tells held-out normal rows from wrong ones as well as the live model.",
    )

    @table_asset(names, {"pytorch", "huggingface"}, check_specs=[no_worse])
    def model(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The newest model, tried beside a cheap baseline and the live model on the same held-out rows."""
        objection = None
        if plan := policy.plan_to_train(table):
            from anollm_pipeline.pipeline.train.candidate import train

            card = train(table, plan)
            if objection := promotion.objection(table, card):
                # The failed check blocks `live_model`, so the refusal is recorded here.
                promotion.decide(table)
        elif table.ledger().decisions:
            card = table.card(table.ledger().decisions[-1].model)
        else:
            raise UserError(f"{table.name} has nothing to train on. Materialize binned and shards first.")
        yield _result(card.plan, metadata.model(table, card))
        compared = metadata.comparison(card) if plan else "There is no new candidate."
        yield checks.result(no_worse.name, CheckResult(not objection, objection or compared))

    @table_asset(names, {"python"})
    def live_model(context: dg.AssetExecutionContext, table: Table) -> Results:
        """The model that scores. A candidate replaces it, unless that is worse or a rollback holds."""
        decision = promotion.decide(table)
        outcome = (
            (decision.refusal or f"{decision.model} went live.") if decision else "There was no candidate."
        )
        yield materialized(table, "live_model", {"outcome": outcome})

    return [binned, shards, model, live_model]


def _is_no_false_warning(record: logging.LogRecord) -> bool:
    """When no retrain is due, Dagster warns that `live_model` will go on unchecked, and then skips it."""
    return ":no_worse_than_live' emitted no result" not in record.getMessage()


def _newest_plan(table: Table) -> Plan:
    if (plan := table.plan()) is None:
        raise UserError(f"{table.name} has no binned rows yet. Materialize binned first.")
    return plan


def _result(plan: Plan, found: metadata.Metadata) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata=found, data_version=dg.DataVersion(f"{plan.model}-{plan.inputs}"))
