"""What has happened to a table since some moment, in sentences that quote no cell."""

from dataclasses import dataclass

from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.store.records import Batch, Decision, Scoring
from anollm_pipeline.store.table import Table

_MOST_LISTED = 10
_MANY_REJECTS = 0.05  # of a batch's lines. A footer or a stray line stays below it
_LEFT_OUT = {
    "rows_unchanged": "Passed over {rows} of {files} that came before, unchanged.",
    "rows_dropped": "Passed over {rows} of {files} that had been dropped.",
    "rows_removed": "Withdrew {rows} that the new version of {files} no longer has.",
    "rows_rewritten": "{files} came again with new rows, and without {rows} of its last version. If those were "
    "corrected, both versions stay: the table needs a key to tell.",
}


@dataclass(frozen=True)
class RunSummary:
    batches: list[Batch]  # taken in. Those that are held are among the `problems`
    decisions: list[Decision]
    scorings: list[Scoring]
    findings: dict[str, int]  # of those scorings, by kind. A standing verdict may have settled some

    @property
    def calls_for_someone(self) -> bool:
        return (
            any(has_many_rejects(batch) or batch.rows_rewritten for batch in self.batches)
            or any(decision.refusal for decision in self.decisions)
            or bool(self.findings)
        )


def has_many_rejects(batch: Batch) -> bool:
    return batch.rows_rejected > max(_MANY_REJECTS * batch.rows_read, 1)


def events(table: Table) -> frozenset[str]:
    """A name for each thing that has happened so far. Unlike a time, it does not depend on the clock."""
    happened: list[Batch | Decision | Scoring] = [
        *table.batches(),
        *table.ledger().decisions,
        *table.scorings(),
    ]
    return frozenset(record.event for record in happened)


def since(table: Table, known: frozenset[str]) -> RunSummary:
    scorings = [scoring for scoring in table.scorings() if scoring.event not in known]
    flagging = {scoring.batch for scoring in scorings if scoring.flagged}
    return RunSummary(
        [batch for batch in table.stored() if batch.event not in known],
        [decision for decision in table.ledger().decisions if decision.event not in known],
        scorings,
        tally(table).kinds(flagging) if flagging else {},
    )


def sentences(table: Table, summary: RunSummary) -> list[str]:
    said, delivered = [], [batch for batch in summary.batches if not batch.only_withdraws]
    if normal := [batch for batch in delivered if batch.source == "normal"]:
        said.append(
            f"Took in {count(sum(batch.rows for batch in normal), 'normal row')} from {_files(normal)}."
        )
    said += [_decision(table, decision) for decision in summary.decisions]
    withdrawals = {batch.id for batch in table.batches() if batch.only_withdraws}
    if scorings := [scoring for scoring in summary.scorings if scoring.batch not in withdrawals]:
        scored = {scoring.batch for scoring in scorings}
        files = _files([batch for batch in table.batches() if batch.id in scored])
        rows, flagged = sum(s.rows for s in scorings), sum(s.flagged for s in scorings)
        said.append(
            f"Scored {count(rows, 'row')} from {files} with {scorings[-1].model}, and flagged {flagged:,}."
        )
    if summary.findings:
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in summary.findings.items())
        said.append(f"That makes {count(sum(summary.findings.values()), 'finding')} to review: {kinds}.")
    said += some([f"{scoring.batch}: {scoring.drift}" for scoring in scorings if scoring.drift])
    if reread := [batch for batch in summary.batches if batch.replaces]:
        said.append(f"Read {_files(reread)} again, under the new settings.")
    for field, sentence in _LEFT_OUT.items():
        if batches := [batch for batch in delivered if getattr(batch, field)]:
            left_out = count(sum(getattr(batch, field) for batch in batches), "row")
            said.append(sentence.format(rows=left_out, files=_files(batches)))
    if deleted := sum(batch.rows_removed for batch in summary.batches if batch.only_withdraws):
        said.append(f"Withdrew {count(deleted, 'row')} that the database no longer has.")
    if rejecting := [batch for batch in summary.batches if batch.rows_rejected]:
        lines = count(sum(batch.rows_rejected for batch in rejecting), "line")
        said.append(f"Rejected {lines} of {_files(rejecting)}. See {table.name}.rejects.")
    if widened := [batch for batch in summary.batches if batch.new_columns]:
        names = dict.fromkeys(f'"{name}"' for batch in widened for name in batch.new_columns)
        said.append(f"New columns in {_files(widened)}, which no model reads: {', '.join(names)}.")
    return said


def queue_sentence(table: Table) -> str:
    counted = tally(table)
    return f"The queue has {count(counted.rows, 'row')} in {count(sum(counted.kinds().values()), 'finding')}."


def held_sentence(table: Table, batch: Batch) -> str:
    """A held batch outlasts its file, so it says how to be rid of it."""
    return f"{batch.file} is held. {batch.held} To give it up: anollm drop {table.name} {batch.id}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def _decision(table: Table, decision: Decision) -> str:
    card = table.card(decision.model)
    trained = f"Trained {card.model} on {count(card.plan.normal_rows, 'row')} in {card.seconds:.0f} s"
    if decision.refusal:
        return f"{trained}, and refused it: {decision.refusal}"
    suspects = f" Normal rows that look wrong themselves: {card.suspects:,}. See {table.name}.suspects."
    return f"{trained}. It is live.{suspects if card.suspects else ''}"


def _files(batches: list[Batch]) -> str:
    return ", ".join(batch.file for batch in batches) if len(batches) <= 3 else count(len(batches), "batch")


def some(said: list[str]) -> list[str]:
    more = len(said) - _MOST_LISTED
    return said[:_MOST_LISTED] + [f"There are {more:,} more like these."] * (more > 0)
