"""The findings that meet the inbox's filters, a page at a time."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self
from urllib.parse import urlencode

from anollm_pipeline.store import sql
from anollm_pipeline.store.finding_views import AWAITING, DECIDED, at_stake
from anollm_pipeline.store.reach import coverage
from anollm_pipeline.store.records import now
from anollm_pipeline.web.index import ORDERS, STATES, Reading
from anollm_pipeline.web.search import places_with

PAGE = 50
LATEST = "latest"  # in place of a batch: all that were scored in the last day
NOBODY = "-"  # in place of an owner
_DAY = timedelta(hours=24)
_SUGGESTED_PARTIES = 100
_MOST_KEPT = 200
_STATES = {"": f"state IN {AWAITING}", "decided": f"state IN {DECIDED}", "all": "true"}


@dataclass(frozen=True)
class Filters:
    """They travel in the address, from the inbox through its findings and back."""

    search: str = ""
    batch: str = ""
    kind: str = ""
    party: str = ""
    state: str = ""  # those that await a verdict
    owner: str = ""
    verdict_of: str = ""
    order: str = ""

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        return cls(**{field.name: query.get(field.name, "").strip() for field in fields(cls)})

    def query(self, **more: object) -> str:
        """For the end of an address. `more` adds to the filters, or replaces some."""
        given = urlencode({name: value for name, value in (asdict(self) | more).items() if value})
        return f"?{given}" if given else ""

    @property
    def narrows(self) -> bool:
        return replace(self, order="") != Filters()

    @property
    def place(self) -> str:
        return f"by_{self.order if self.order in ORDERS else 'priority'}"


class Finding(NamedTuple):
    id: str
    kind: str
    priority: float
    reason: str
    rows: int
    amount: float | None
    state: str
    owner: str | None
    verdict_of: str | None
    version: str
    folded_into: str | None
    reach: tuple  # the arguments of `coverage`
    # Of its lead row.
    batch: str
    line: int | None  # None if it has no rows
    key: list[str | None]
    time: datetime | None
    parties: list[str | None]
    other_parties: bool  # whether its other rows have any

    @property
    def awaits(self) -> bool:
        return self.state in ("open", "pending")

    @property
    def covers(self) -> str:
        return coverage(*self.reach)


_FINDING = """_finding, kind, priority, reason, "rows", amount, state, owner, verdict_of, _version, folded_into,
    (_like, if(_parties = 1, subject, NULL), _parties, _total, _size),
    _batch, _line, key, time, parties, other_parties"""


class Totals(NamedTuple):
    findings: int
    version: str  # changes with any of the findings


class Choices(NamedTuple):
    """What there is to filter by."""

    kinds: list[str]
    owners: list[str]
    parties: list[str]


class Neighbours(NamedTuple):
    before: str | None
    after: str | None
    place: int | None  # None if the finding does not meet the filters


class Inbox:
    def __init__(self, reading: Reading, filters: Filters) -> None:
        self._reading, self._db, self._place = reading, reading.db, filters.place
        self._condition = _condition(reading, filters)
        self._chosen = f"FROM findings WHERE {self._condition}"

    def page(self, number: int) -> list[Finding]:
        return _read(
            self._db, f"{self._chosen} ORDER BY {self._place} LIMIT {PAGE} OFFSET {(number - 1) * PAGE}"
        )

    def everything(self) -> list[Finding]:
        return _read(self._db, f"{self._chosen} ORDER BY {self._place}")

    def totals(self) -> Totals:
        query = f"""
            SELECT count(*), coalesce(bit_xor(hash(by_priority, _version)), 0)::VARCHAR {self._chosen}"""
        return Totals._make(_kept(self._reading, query)[0])

    def at_stake(self) -> float | None:
        return _kept(self._reading, at_stake(f"members SEMI JOIN ({self._chosen}) USING (_finding)"))[0][1]

    def around(self, finding: str) -> Neighbours:
        place = self._place
        [(own, meets)] = self._db.sql(
            f"SELECT {place}, {self._condition} FROM findings WHERE _finding = {sql.text(finding)}"
        ).fetchall()
        [(before, after, earlier)] = self._db.sql(f"""
            SELECT max(if({place} < {own}, {place}, NULL)), min(if({place} > {own}, {place}, NULL)),
                count_if({place} < {own}) {self._chosen}
        """).fetchall()
        places = f"{place} IN ({before or 0}, {after or 0})"
        named = dict(self._db.sql(f"SELECT {place}, _finding FROM findings WHERE {places}").fetchall())
        return Neighbours(named.get(before), named.get(after), earlier + 1 if meets else None)


def find(reading: Reading, *ids: str) -> list[Finding]:
    listed = ", ".join(map(sql.text, ids)) or "NULL"
    return _read(reading.db, f"FROM findings WHERE _finding IN ({listed}) ORDER BY by_priority")


def folded_into(reading: Reading, findings: list[Finding]) -> dict[str, list[Finding]]:
    listed, found = (
        ", ".join(sql.text(finding.id) for finding in findings) or "NULL",
        dict[str, list[Finding]](),
    )
    for each in _read(reading.db, f"FROM findings WHERE folded_into IN ({listed}) ORDER BY by_priority"):
        found.setdefault(each.folded_into or "", []).append(each)
    return found


def changed(reading: Reading) -> list[str]:
    """The findings that have a changed row, those that changed last first."""
    query = f"""
        SELECT _finding FROM ({STATES.shown_rows("members")}) WHERE state = 'changed'
        GROUP BY ALL ORDER BY max(_ended_in) DESC, max(priority) DESC, _finding"""
    return [finding for (finding,) in _kept(reading, query)] if reading.has_replaced else []


def last_words(reading: Reading, findings: list[Finding]) -> dict[str, tuple[str, str | None]]:
    """For each of these that has a verdict of its own, the newest one's reviewer and note."""
    if not (listed := ", ".join(sql.text(finding.id) for finding in findings if finding.state != "open")):
        return {}
    found = reading.db.sql(f"""
        SELECT _finding, arg_max((reviewer, note), sequence) FROM entries
        WHERE _finding IN ({listed}) AND _undone_at IS NULL GROUP BY _finding
    """)
    return dict(found.fetchall())


def choices(reading: Reading) -> Choices:
    kinds = "SELECT DISTINCT kind FROM findings ORDER BY ALL"
    owners = "SELECT DISTINCT owner FROM findings WHERE owner IS NOT NULL ORDER BY ALL"
    parties = f"""
        SELECT DISTINCT unnest(parties) AS party FROM (
            SELECT parties FROM findings WHERE state IN {AWAITING} ORDER BY by_priority LIMIT {_SUGGESTED_PARTIES}
        ) ORDER BY ALL"""
    return Choices._make(
        [cell for (cell,) in _kept(reading, query) if cell] for query in (kinds, owners, parties)
    )


def latest_batches(reading: Reading) -> list[str]:
    since = now() - _DAY
    return [batch for batch, scoring in reading.scorings.items() if scoring.scored_at > since]


def settled_by(reading: Reading) -> dict[str, int]:
    """For each finding, how many later ones its verdict holds for."""
    return dict(
        _kept(reading, "SELECT verdict_of, count(*) FROM findings WHERE folded_into IS NULL GROUP BY ALL")
    )


def _read(db: sql.Connection, rows: str) -> list[Finding]:
    return list(map(Finding._make, db.sql(f"SELECT {_FINDING} {rows}").fetchall()))


def _kept(reading: Reading, query: str) -> list[tuple]:
    return _cached(reading, query, lambda: reading.db.sql(query).fetchall())


def _cached(reading: Reading, name: Hashable, work_out: Callable[[], list]) -> list:
    if (found := reading.kept.get(name)) is None:
        if len(reading.kept) > _MOST_KEPT:
            reading.kept.clear()
        found = reading.kept[name] = work_out()
    return found


def _condition(reading: Reading, filters: Filters) -> str:
    conditions = ["folded_into IS NULL", _STATES.get(filters.state) or f"state = {sql.text(filters.state)}"]
    if filters.batch:
        batches = latest_batches(reading) if filters.batch == LATEST else [filters.batch]
        conditions.append(f"_batch IN ({', '.join(['NULL', *map(sql.text, batches)])})")
    for column in "kind", "owner", "verdict_of":
        if value := getattr(filters, column):
            conditions.append(f"{column} IS NULL" if value == NOBODY else f"{column} = {sql.text(value)}")
    if filters.party:
        conditions.append(_of_party(reading, filters.party))
    if filters.search:
        places = _cached(reading, ("search", filters.search), lambda: places_with(reading, filters.search))
        conditions.append(f"by_priority IN (SELECT unnest('{places}'::BIGINT[]))")
    return " AND ".join(conditions)


def _of_party(reading: Reading, name: str) -> str:
    """A party's whole name means that party alone, so that "C1" leaves "C10" out."""
    whole, part = (f"contains(all_parties, lower({sql.text(text)}))" for text in (f"\n{name}\n", name))
    return whole if _kept(reading, f"SELECT 1 FROM findings WHERE {whole} LIMIT 1") else part
