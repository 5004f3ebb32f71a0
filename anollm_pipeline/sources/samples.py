"""Some of a source's rows as files on this machine, for a table that is still being drafted."""

from contextlib import ExitStack
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.sources import feeds
from anollm_pipeline.sources.databases import open_query
from anollm_pipeline.sources.protocol import StillChanging, Unreadable
from anollm_pipeline.sources.queries import check_selected
from anollm_pipeline.store.records import Source
from anollm_pipeline.store.table import Table


def of_query(table: Table, source: Source, folder: Path, rows: int) -> Path:
    path = folder / f"{source}_query.parquet"
    with open_query(table.settings.source, source, table.name, table.project.root, folder) as reader:
        check_selected(table, source, reader.columns)
        reader.write(path, limit=rows)
    return path


def of_places(table: Table, folder: Path, stack: ExitStack) -> list[Path]:
    """The oldest normal file, which gives the table its columns, and the newest. They last as long as `stack`."""
    listed = feeds.in_order(
        each for feed in feeds.of(table, "normal") for each in feed.listing() if each.size
    )
    if not listed:
        raise UserError(f"There is nothing to learn from. {feeds.advice(table, 'normal')}")
    paths = []
    for number, arrival in enumerate([listed[0], *listed[1:][-1:]]):
        (own := folder / str(number)).mkdir()
        try:
            delivery = stack.enter_context(arrival.fetch(own))
        except StillChanging:
            raise UserError(f"{arrival} is still being written. Try again.") from None
        except Unreadable as error:
            raise UserError(str(error)) from None
        paths += [delivery.path] if delivery else []
    return paths
