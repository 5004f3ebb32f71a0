"""What has happened to a table since some time, in sentences that quote no cell."""

from dataclasses import dataclass
from datetime import datetime

from anollm_pipeline.store.records import Batch, Decision, Scoring
from anollm_pipeline.store.table import Table

_MOST_LISTED = 10


@dataclass(frozen=True)
class RunSummary:
    batches: list[Batch]  # taken in or held
    decisions: list[Decision]
    scorings: list[Scoring]

    @property
    def calls_for_someone(self) -> bool:
        return (
            any(batch.held for batch in self.batches)
            or any(decision.refusal for decision in self.decisions)
            or any(scoring.flagged for scoring in self.scorings)
        )


def since(table: Table, time: datetime) -> RunSummary:
    return RunSummary(
        [batch for batch in table.batches() if batch.changed_at > time and not batch.dropped],
        [decision for decision in table.ledger().decisions if decision.decided_at > time],
        [scoring for scoring in table.scorings() if scoring.scored_at > time],
    )


def sentences(table: Table, summary: RunSummary) -> list[str]:
    said = []
    if normal := [batch for batch in summary.batches if batch.source == "normal" and batch.stored]:
        said.append(
            f"Took in {count(sum(batch.rows for batch in normal), 'normal row')} from {_files(normal)}."
        )
    said += [_decision(table, decision) for decision in summary.decisions]
    if scorings := summary.scorings:
        scored = {scoring.batch for scoring in scorings}
        files = _files([batch for batch in table.batches() if batch.id in scored])
        rows, flagged = sum(s.rows for s in scorings), sum(s.flagged for s in scorings)
        said.append(
            f"Scored {count(rows, 'row')} from {files} with {scorings[-1].model}, and flagged {flagged:,}."
        )
    said += _some([f"{scoring.batch}: {scoring.drift}" for scoring in scorings if scoring.drift])
    if rejecting := [batch for batch in summary.batches if batch.rows_rejected]:
        lines = count(sum(batch.rows_rejected for batch in rejecting), "line")
        said.append(f"Rejected {lines} of {_files(rejecting)}. See {table.name}.rejects.")
    if widened := [batch for batch in summary.batches if batch.new_columns]:
        names = dict.fromkeys(f'"{name}"' for batch in widened for name in batch.new_columns)
        said.append(f"New columns in {_files(widened)}, which no model reads: {', '.join(names)}.")
    return said + held_sentences(table, [batch for batch in summary.batches if batch.held])


def held_sentences(table: Table, held: list[Batch]) -> list[str]:
    """A held batch outlasts its file, so each says how to be rid of it."""
    return _some([f"{b.file} is held. {b.held} To give it up: anollm drop {table.name} {b.id}" for b in held])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def _decision(table: Table, decision: Decision) -> str:
    card = table.card(decision.model)
    trained = f"Trained {card.model} on {count(card.plan.normal_rows, 'row')} in {card.seconds:.0f} s"
    return f"{trained}, and refused it: {decision.refusal}" if decision.refusal else f"{trained}. It is live."


def _files(batches: list[Batch]) -> str:
    return ", ".join(batch.file for batch in batches) if len(batches) <= 3 else count(len(batches), "batch")


def _some(said: list[str]) -> list[str]:
    more = len(said) - _MOST_LISTED
    return said[:_MOST_LISTED] + [f"There are {more:,} more like these."] * (more > 0)
