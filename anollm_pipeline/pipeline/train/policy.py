"""When a table needs a retrain. Drift is no reason: a flood of bad rows must not become normal."""

import math
from datetime import datetime, timedelta

from anollm_pipeline.pipeline import pending
from anollm_pipeline.sources import folders
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import digest, now
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


def recipe(table: Table) -> str:
    """Changes with the features, and with any setting that shapes a model."""
    typing, settings = table.typing(), table.settings
    features = {name: typing.columns[name] | {"why": ""} for name in typing.features} if typing else None
    model = settings.model.model_dump(exclude={"device", "checkpoints"})
    return digest(features, model, settings.label, settings.retrain.window_days, settings.retrain.max_rows)


def inputs(table: Table) -> str:
    """Changes with anything that a training reads."""
    batches = table.stored() if table.settings.label else table.stored("normal")
    dropped = [batch.id for batch in table.batches() if batch.dropped]
    verdicts = [file.name for file in table.verdict_files()]
    return digest(recipe(table), [batch.id for batch in batches], dropped, verdicts)


def retrain_due(table: Table) -> str | None:
    """The reason to train now, going by what is already in the warehouse."""
    ledger, plan, normal = table.ledger(), table.plan(), table.stored("normal")
    if ledger.held or not any(batch.rows for batch in normal):
        return None
    if ledger.live is None:
        return "there is no model yet"
    if plan and not ledger.decision(plan.model) and plan.recipe == recipe(table):
        return "a training was left unfinished"
    # A refused model counts as an answer to its inputs, or the same one would be trained every night.
    last = table.card([decision for decision in ledger.decisions if not decision.during_hold][-1].model).plan
    if recipe(table) not in (last.recipe, table.card(ledger.live).plan.recipe):
        return "the columns or the model's settings changed"
    if set(last.learned_from) & {batch.id for batch in table.batches() if batch.dropped}:
        return "a batch that the model learned from was dropped"
    known = set(last.batches)
    new_rows = sum(batch.rows for batch in normal if batch.id not in known) + _cleared_since(
        table, last.planned_at
    )
    if new_rows >= min(table.settings.retrain.min_new_rows, math.ceil(last.normal_rows / 10)):
        return f"there are {new_rows:,} new normal rows"
    return None


def sensor_objection(table: Table) -> str | None:
    """Why the sensor should not start a run now. Its run takes in the files, and trains if that is due."""
    rules, ledger = table.settings.retrain, table.ledger()
    if ledger.held:
        return f"{ledger.live} is held live by a rollback."
    unseen = folders.unseen(table, "normal")
    if not (unseen or pending.has_typing(table, "normal") or retrain_due(table)):
        return "No retrain is due."
    quiet = min((arrival.quiet_seconds() for arrival in folders.listing(table, "normal")), default=math.inf)
    if quiet < rules.settle_minutes * 60 or not all(arrival.is_whole() for arrival in unseen):
        return f"Waiting for normal/ to be quiet for {rules.settle_minutes:g} minutes."
    plans = (table.card(decision.model).plan for decision in reversed(ledger.decisions))
    last = next((plan.planned_at for plan in plans if plan.by_sensor), None)
    if last and now() < (end := last + timedelta(hours=rules.cooldown_hours)):
        return f"Cooling down until {end:%F %H:%M} UTC."
    return None


def occasion(table: Table) -> str:
    """Stays the same while the sensor retries one retrain, and changes with anything that might mend it."""
    files = [arrival.mark for arrival in folders.listing(table, "normal")]
    # Files are counted as they lie and not as batches, since the first attempt turns them into batches.
    others = [b.id for b in table.batches() if b.dropped or b.file == "normal_query"]
    return digest(
        table.settings.model_dump(), files, others, table.verdict_files(), table.ledger().model_dump()
    )


def _cleared_since(table: Table, time: datetime) -> int:
    if not table.verdict_files():
        return 0
    with sql.connect() as db:
        [(count,)] = db.sql(f"""
            SELECT count(*) FROM ({Views(table.layout).standing_verdicts()})
            WHERE verdict = 'normal' AND reviewed_at > '{time:%F %T.%f}'
        """).fetchall()
    return count
