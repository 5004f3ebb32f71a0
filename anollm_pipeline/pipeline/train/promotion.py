"""Which model is live. Every change is one rename of the ledger."""

import math

from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.store.records import Batch, Card, Decision, Ledger, Plan, now
from anollm_pipeline.store.table import Table


def open_plan(table: Table) -> Plan | None:
    """The training that is under way: planned, and not yet promoted or refused."""
    plan = table.plan()
    return None if plan is None or table.ledger().decision(plan.model) else plan


def candidate(table: Table) -> Card | None:
    """The trained model that is yet to be promoted or refused."""
    plan = open_plan(table)
    return table.card(plan.model) if plan and table.layout.model(plan.model).exists() else None


def objection(table: Table, card: Card) -> str | None:
    """Why the candidate is worse than the live model, if it is.

    Another detector is the user's own choice, and a model that holds dropped rows must go at any price.
    """
    quality = card.quality
    if quality.live_model is None or quality.live_auc is None or quality.live_model in holding(table):
        return None
    if table.card(quality.live_model).settings["detector"] != card.settings["detector"]:
        return None
    noise = math.sqrt(quality.live_auc * (1 - quality.live_auc) / quality.wrong_rows)
    if quality.auc >= quality.live_auc - table.settings.retrain.tolerance - noise:
        return None
    return (
        f"{card.model} is worse than {quality.live_model}, which stays live. On the same held-out rows and "
        f"{quality.against}, its AUC is {quality.auc:.3f} against {quality.live_auc:.3f}. "
        f"To use it anyway: anollm rollback {table.name} {card.model} --release"
    )


def decide(table: Table) -> Decision | None:
    """Promote or refuse the candidate, if there is one."""
    card, ledger, decision = candidate(table), table.ledger(), None
    if card:
        pinned = (
            f"{ledger.live} is held live by a rollback. To end that: anollm rollback {table.name} --release"
        )
        refusal = pinned if ledger.pinned else objection(table, card)
        decision = Decision(model=card.model, decided_at=now(), refusal=refusal, while_pinned=ledger.pinned)
        live = ledger.live if refusal else card.model
        table.save(ledger.but(live=live, decisions=[*ledger.decisions, decision]), table.layout.ledger)
    prune(table)
    return decision


def roll_back(table: Table, model: str | None = None, release: bool = False) -> Ledger:
    """Make a model live, by default the one before. Unless released, it stays live through every retrain."""
    ledger, live = table.ledger(), table.live_model()
    model = model or (live if release else _previous(table, live))
    names = [decision.model for decision in ledger.decisions]
    if model not in names:
        raise UserError(f'{table.name} has no model "{model}".{did_you_mean(model, names)}')
    if not table.layout.detector(model).exists():
        kept = ", ".join(name for name in names if table.layout.detector(name).exists())
        if model in holding(table):
            raise UserError(f"{model} went with a batch that was dropped. Those still kept are {kept}.")
        raise UserError(f"{model} was pruned. Those still kept are {kept}. Raise keep_models to keep more.")
    ledger = ledger.but(live=model, pinned=not release)
    table.save(ledger, table.layout.ledger)
    return ledger


def prune(table: Table) -> None:
    """Delete old weights and shards, and those that hold dropped rows.

    Refused models are counted apart, so they never crowd out good ones.
    """
    ledger, keep = table.ledger(), table.settings.retrain.keep_models
    promoted = [decision.model for decision in ledger.decisions if not decision.refusal]
    refused = [decision.model for decision in ledger.decisions if decision.refusal]
    spoiled = set(holding(table))
    promoted = [model for model in promoted if model not in spoiled]
    for model in {*promoted[:-keep], *refused[:-1], *spoiled} - {ledger.live}:
        table.work.remove(table.layout.detector(model))
        table.work.remove(table.layout.shards(model))
        if model in spoiled:  # their reasons name what the model expected
            table.work.remove(table.layout.suspects(model))


def holding(table: Table, dropped: list[Batch] | None = None) -> list[str]:
    """The models that learned from these batches, by default from any that was dropped."""
    dropped = dropped or [batch for batch in table.batches() if batch.dropped]
    ids = {name for batch in dropped for name in (batch.id, batch.replaces)}
    models = [decision.model for decision in table.ledger().decisions] if ids else []
    return [model for model in models if not ids.isdisjoint(table.card(model).plan.learned_from)]


def _previous(table: Table, live: str) -> str:
    spoiled = holding(table)
    names = [
        d.model for d in table.ledger().decisions if d.model == live or not (d.refusal or d.model in spoiled)
    ]
    if names[0] == live:
        raise UserError(f"No model of {table.name} was live before {live}. See `anollm models {table.name}`.")
    return names[names.index(live) - 1]
