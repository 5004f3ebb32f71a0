"""Whether the inbox can be trusted to be complete: what became of the last scoring run."""

from datetime import timedelta
from typing import Literal, NamedTuple

from anollm_pipeline.pipeline.report.run_summary import count, held_sentence
from anollm_pipeline.store import nights
from anollm_pipeline.store.records import now
from anollm_pipeline.store.table import Table
from anollm_pipeline.web.inbox import LATEST, Filters, Inbox, latest_batches
from anollm_pipeline.web.index import Reading
from anollm_pipeline.web.rendering import moment

_MISSED_AFTER = timedelta(hours=26)  # a day, a change of the clocks, and a run that is a little late


class LastNight(NamedTuple):
    outcome: Literal["clean", "running", "trouble"]
    headline: str
    details: list[str]


def last_night(reading: Reading) -> LastNight:
    table, zone = reading.table, reading.table.settings.timezone
    night = nights.last(table.layout)
    if is_owed := table.layout.night_owed.exists():
        with table.locked_if_free() as free:
            if not free:
                return LastNight("running", "A run is under way.", ["Its findings will appear here."])
    times = [scoring.scored_at for scoring in reading.scorings.values()]
    if not (ended := night.at if night else max(times, default=None)):
        return LastNight("trouble", "Nothing has been checked yet.", ["No run has finished for this table."])
    when, trouble = moment(ended, zone), night.failures + night.problems if night else _held(table)
    if now() - ended > _MISSED_AFTER:
        return LastNight(
            "trouble", "There was no run last night.", [f"The last one was on {when}.", *trouble]
        )
    if night and night.failures:
        return LastNight("trouble", f"The run of {when} failed, so rows may be unchecked.", trouble)
    if trouble:
        return LastNight("trouble", f"The run of {when} left rows unchecked.", trouble)
    if is_owed:
        unfinished = "The last run did not finish, so rows may be unchecked."
        return LastNight("trouble", unfinished, [f"The last one that did was on {when}."])
    if not (rows := sum(reading.scorings[batch].rows for batch in latest_batches(reading))):
        return LastNight("clean", "Last night's run had no new rows to check.", [f"It ended on {when}."])
    found = Inbox(reading, Filters(batch=LATEST, state="all")).totals().findings
    made = count(found, "finding") if found else "no findings"
    details = [f"It ended on {when}. In the past day, {count(rows, 'row')} gave {made}."]
    return LastNight(
        "clean", "Last night's run went well." if found else "Last night's run was clean.", details
    )


def _held(table: Table) -> list[str]:
    """For a table whose runs were all made before they were recorded."""
    return [held_sentence(table, batch) for batch in table.held()]
