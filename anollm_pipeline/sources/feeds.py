"""A table's feeds, taken together. Nothing above this module knows which kinds there are."""

from collections.abc import Callable, Iterable
from pathlib import Path

from anollm_pipeline.errors import UserError
from anollm_pipeline.project import is_url
from anollm_pipeline.sources.buckets import Bucket
from anollm_pipeline.sources.folders import Folder
from anollm_pipeline.sources.protocol import Arrival, Feed, Problems
from anollm_pipeline.sources.queries import Query
from anollm_pipeline.sources.seen import Seen
from anollm_pipeline.store.records import SOURCES, Source
from anollm_pipeline.store.table import Table


def of(table: Table, source: Source) -> list[Feed]:
    """A query comes on top of the places for files."""
    urls, paths = _places(table, source)
    other_urls, other_paths = _places(table, "incoming" if source == "normal" else "normal")
    return [
        *(Folder(table, source, path, other_paths) for path in paths),
        *(Bucket(source, url, other_urls) for url in urls),
        *([Query(table, source)] if table.settings.source.query(source) else []),
    ]


def in_order(arrivals: Iterable[Arrival]) -> list[Arrival]:
    """Oldest first, so that of two versions of a row the one saved later wins. Places may overlap."""
    once = {str(arrival): arrival for arrival in arrivals}
    return sorted(once.values(), key=lambda arrival: (arrival.modified_ns, arrival.name))


def listing(table: Table, source: Source) -> list[Arrival]:
    """The files and objects, as far as they can be told quickly."""
    return in_order(arrival for feed in of(table, source) for arrival in feed.quick_listing())


def unseen(table: Table, source: Source) -> list[Arrival]:
    return Seen.of(table).unseen(table, listing(table, source))


def may_have_news(table: Table, source: Source) -> bool:
    """Unlike `unseen`, it waits for a bucket however long that takes, and counts a query."""
    seen = Seen.of(table)
    try:
        return bool(seen.failures) or any(seen.to_fetch(table, feed.listing()) for feed in of(table, source))
    except UserError:  # which intake reports, once it has taken in the other feeds
        return True


def problems(table: Table) -> Problems:
    """With the places themselves."""
    found = [feed.problems() for source in SOURCES for feed in of(table, source)]
    found.append({sentence: sentence for sentence in Seen.of(table).failures})
    return {name: sentence for each in found for name, sentence in each.items()}


def advice(table: Table, source: Source, shown: Callable[[Path], str] = str) -> str:
    """A sentence for when a source has brought nothing."""
    places = [feed.place for feed in of(table, source)]
    if None in places:
        return f"The {source}_query has no new rows."
    return f"Put files in {', '.join(shown(at) if isinstance(at, Path) else str(at) for at in places)}."


def _places(table: Table, source: Source) -> tuple[list[str], list[Path]]:
    given = getattr(table.settings.source, source)
    paths = [table.project.root / Path(place).expanduser() for place in given if not is_url(place)]
    return list(filter(is_url, given)), paths if given else [table.landing(source)]
