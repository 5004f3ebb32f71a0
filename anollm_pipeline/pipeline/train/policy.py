"""When a table needs a retrain. Drift is no reason: a flood of bad rows must not become normal."""

import math
from datetime import timedelta

from anollm_pipeline.pipeline import pending
from anollm_pipeline.pipeline.report import problems
from anollm_pipeline.pipeline.report.run_summary import held_sentence, some
from anollm_pipeline.pipeline.train import promotion
from anollm_pipeline.settings import NEED_NO_TRAINING
from anollm_pipeline.sources import feeds
from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.layout import FORMAT_VERSION
from anollm_pipeline.store.records import Plan, digest, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


def recipe(table: Table) -> str:
    """Changes with the columns that a model reads, and with any setting that shapes it."""
    typing, settings = table.typing(), table.settings
    read = [name for name in typing.columns if typing.role(name) != "ignore"] if typing else []
    columns = {name: typing.columns[name] | {"why": ""} for name in read} if typing else None
    model = settings.model.model_dump(exclude={"device", "checkpoints", "text_cache", *NEED_NO_TRAINING})
    return digest(columns, model, settings.label, settings.retrain.window_days, settings.retrain.max_rows)


def inputs(table: Table) -> str:
    """Changes with anything that a training reads."""
    batches = table.stored() if table.settings.label else table.stored("normal")
    dropped = [batch.id for batch in table.batches() if batch.dropped]
    return digest(recipe(table), [batch.id for batch in batches], dropped, verdict_log.last_sequence(table))


def plan_to_train(table: Table) -> Plan | None:
    """The open plan, unless its rows or settings have changed since it was made."""
    plan = promotion.open_plan(table)
    return plan if plan and plan.inputs == inputs(table) else None


def retrain_due(table: Table, eager: bool = False) -> str | None:
    """The reason to train now, going by what is in the warehouse. If `eager`, one new row or verdict is enough."""
    ledger, plan, batches = table.ledger(), promotion.open_plan(table), table.batches()
    normal = [batch for batch in batches if batch.stored and batch.source == "normal"]
    if ledger.pinned or not any(batch.rows for batch in normal):
        return None
    if ledger.live is None:
        return "there is no model yet"
    if plan and plan.recipe == recipe(table):
        return "a training was left unfinished"
    # A refused model counts as an answer to its inputs, or the same one would be trained every night.
    card = table.card([decision for decision in ledger.decisions if not decision.while_pinned][-1].model)
    last = card.plan
    if card.format_version < FORMAT_VERSION:
        return "the model is from an earlier release"
    if recipe(table) not in (last.recipe, table.card(ledger.live).plan.recipe):
        return "the columns or the model's settings changed"
    if set(last.learned_from) - {batch.id for batch in batches if not batch.dropped}:
        return "a batch that the model learned from was dropped or read again"
    known = set(last.batches)
    new = [batch for batch in normal if batch.id not in known]
    if any(batch.rows_removed for batch in new):
        return "normal rows were deleted at their source"
    if eager and verdict_log.last_sequence(table) > last.last_verdict:
        return "there are new verdicts"
    enough = 1 if eager else min(table.settings.retrain.min_new_rows, math.ceil(last.normal_rows / 10))
    new_rows = sum(batch.rows for batch in new)
    new_rows += _cleared_since(table, last.last_verdict, enough - new_rows)
    return f"there are {new_rows:,} new normal rows" if new_rows >= enough else None


def why_not_due(table: Table) -> str:
    """For when `retrain_due` finds no reason. Rows that ought to be one may not have come in."""
    if (ledger := table.ledger()).pinned:
        return f"{ledger.live} is held live by a rollback."
    causes = [held_sentence(table, batch) for batch in table.held() if batch.source == "normal"]
    causes += problems.of_source(table, "normal").values()
    if causes:
        return " ".join(["A retrain waits for normal rows that could not be taken in.", *some(causes)])
    if not any(batch.rows for batch in table.stored("normal")):
        return f"There are no normal rows to learn from. {feeds.advice(table, 'normal')}"
    return "No retrain is due."


def sensor_objection(table: Table) -> str | None:
    """Why the sensor should not start a run now. Its run takes in the files, and trains if that is due."""
    rules, ledger = table.settings.retrain, table.ledger()
    unseen = feeds.unseen(table, "normal")
    if ledger.pinned or not (
        unseen
        or pending.may_release(table, "normal")
        or pending.has_typing(table, "normal")
        or retrain_due(table)
    ):
        return why_not_due(table)
    quiet = min((arrival.quiet_seconds() for arrival in feeds.listing(table, "normal")), default=math.inf)
    if quiet < rules.settle_minutes * 60 or not all(arrival.is_whole() for arrival in unseen):
        return f"Waiting for normal/ to be quiet for {rules.settle_minutes:g} minutes."
    plans = (table.card(decision.model).plan for decision in reversed(ledger.decisions))
    last = next((plan.planned_at for plan in plans if plan.by_sensor), None)
    if last and last <= now() < (end := last + timedelta(hours=rules.cooldown_hours)):
        return f"Cooling down until {end:%F %H:%M} UTC."
    return None


def occasion(table: Table) -> str:
    """Stays the same while the sensor retries one retrain, and changes with anything that might mend it."""
    files = [arrival.mark for arrival in feeds.listing(table, "normal")]
    # Files are counted as they lie and not as batches, since the first attempt turns them into batches.
    others = [b.id for b in table.batches() if b.dropped or (b.from_query and b.source == "normal")]
    verdicts = verdict_log.last_sequence(table)
    return digest(table.settings.model_dump(), files, others, verdicts, table.ledger().model_dump())


@sql.retried
def _cleared_since(table: Table, sequence: int, needed: int) -> int:
    """Or 0 if the log alone shows that they are fewer than `needed`, which spares a read of every batch."""
    cleared = f"WHERE verdict = 'normal' AND sequence > {sequence}"
    with sql.reader() as db:
        if sql.value(db, f"SELECT count(*) FROM {sql.parquet([table.layout.verdicts])} {cleared}") < max(
            needed, 1
        ):
            return 0
        return sql.value(
            db, f"SELECT count(*) FROM ({Views(table.layout).findings.row_verdicts()}) {cleared}"
        )
