"""A night is owed from the moment that scoring is due until all is scored. One that was missed is made up."""

from pathlib import Path

from anollm_pipeline.sources import feeds
from anollm_pipeline.store.layout import Layout
from anollm_pipeline.store.records import SOURCES, digest
from anollm_pipeline.store.table import Table


def owe(project_file: Path, table: str) -> None:
    """It needs no settings, since a mistake in them may be what stops the night."""
    layout = Layout(project_file.parent / "warehouse" / "tables" / table)
    if layout.path.exists() and not layout.night_owed.exists():
        layout.night_owed.touch()


def settle(table: Table) -> None:
    """After scoring that did not fail."""
    if table.ledger().live and not table.waiting() and not feeds.problems(table):
        table.layout.night_owed.unlink(missing_ok=True)


def occasion(table: Table) -> str | None:
    """None if no night is owed. It changes with anything that might let the next try succeed."""
    if not table.layout.night_owed.exists() or not (live := table.ledger().live):
        return None
    files = [arrival.mark for source in SOURCES for arrival in feeds.listing(table, source)]
    return digest(table.layout.night_owed.stat().st_mtime_ns, table.settings.model_dump(), live, files)
