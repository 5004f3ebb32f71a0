"""A night is owed from the moment that scoring is due until all is scored. One that was missed is made up."""

from contextlib import suppress
from datetime import UTC, datetime

from anollm_pipeline.pipeline.report import alerts, problems
from anollm_pipeline.sources import feeds
from anollm_pipeline.store import nights
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import SOURCES, digest
from anollm_pipeline.store.table import Table

DIED = "A run was stopped before it finished. The next one does its work."


def owe(layout: Layout) -> None:
    """It needs no settings, since a mistake in them may be what stops the night."""
    if layout.path.exists() and not layout.night_owed.exists():
        layout.night_owed.touch()


def begin(table: Table) -> None:
    """Call it with the lock, and keep that until `alerts.send` has recorded the night."""
    note_death(table)
    owe(table.layout)
    table.layout.running.touch()


def note_death(table: Table) -> None:
    """A night that was begun and whose lock is free was killed. It failed on the day that it began."""
    running = table.layout.running
    if running.exists():
        # A command that only reads must work on a full disk, and in a read-only copy.
        with suppress(OSError), table.locked_if_free() as free:
            if free:
                began = datetime.fromtimestamp(running.stat().st_mtime, UTC)
                alerts.send_later(table, DIED)
                nights.record(table.layout, [DIED], at=began)
                running.unlink()


def settle(table: Table) -> None:
    """After scoring that did not fail."""
    if table.ledger().live and not table.waiting() and not feeds.problems(table):
        table.layout.night_owed.unlink(missing_ok=True)


def occasion(table: Table) -> str | None:
    """None if no night can be made up. It changes with anything that might let the next try succeed."""
    if not table.layout.night_owed.exists() or not (live := table.ledger().live):
        return None
    files = [arrival.mark for source in SOURCES for arrival in feeds.listing(table, source)]
    missing = [list(feed.problems()) for source in SOURCES for feed in feeds.of(table, source)]
    owed_at = table.layout.night_owed.stat().st_mtime_ns
    return digest(owed_at, table.settings.model_dump(), live, files, missing)


def why_not_made_up(table: Table) -> str:
    """For when the `occasion` has been tried, or there is none."""
    if not table.layout.night_owed.exists():
        return "No night is to be made up."
    check = problems.as_checks(table)["no_problems"]  # a held batch or a stale feed leaves no night owed
    causes = [] if check.passed else check.message.splitlines()
    return " ".join(
        ["A night is owed.", *causes, "It is tried again once a file, a setting or the model changes."]
    )
