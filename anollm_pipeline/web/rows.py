"""A finding's own rows, and all that is stored about one of them. Only its batch's files are opened."""

from typing import Any, NamedTuple

from anollm_pipeline.store import headers, shapes, sql
from anollm_pipeline.store.finding_views import AWAITING
from anollm_pipeline.web.inbox import Finding
from anollm_pipeline.web.index import Reading

PAGE = 25


class Row(NamedTuple):
    id: str
    batch: str
    line: int
    cells: dict[str, Any]
    state: str | None = None


class Cell(NamedTuple):
    column: str
    value: Any  # its text in the file, where that is not of the column's type
    is_odd: bool
    expected: str | None


class Detail(NamedTuple):
    row: Row
    cells: list[Cell]
    odd: list[str]
    other_findings: list[str]


def as_rows(reading: Reading, query: str, *parameters: Any) -> list[Row]:
    """A query's rows, which have renamed columns and a `state`."""
    columns = reading.columns
    selected = f"SELECT _row_id, _batch, _line, state, {columns.listed()} {query}"
    return [
        Row(row_id, batch, line, dict(zip(columns.names, cells, strict=True)), state)
        for row_id, batch, line, state, *cells in reading.db.execute(selected, parameters).fetchall()
    ]


def load(reading: Reading, finding: Finding) -> None:
    """Make the table `own`, of the finding's rows."""
    db, derived = reading.db, reading.table.layout.derived
    db.execute(f"CREATE TEMP TABLE own_members AS FROM members WHERE _finding = {sql.text(finding.id)}")
    batches = db.sql("SELECT DISTINCT _batch FROM own_members").fetchall()
    files = sql.parquet(derived.scored(batch) / "flagged.parquet" for (batch,) in batches)
    flagged = reading.columns.renamed(files)
    db.execute(f"""
        CREATE TEMP TABLE own AS
        FROM ({flagged}) JOIN (
            SELECT _row_id, _seq, _claim, state, stake, _case, _payment, _place - (_seq << 32) AS place
            FROM own_members WHERE counts
        ) USING (_row_id, _seq)
    """)


def listed(reading: Reading, page: int) -> list[Row]:
    """The rows of one case lie side by side, and the case that the reason tells of comes first."""
    order = "min(place) OVER (PARTITION BY _seq, _case, if(_case IS NULL, place, 0)), _payment, place"
    return as_rows(reading, f"FROM own ORDER BY {order} LIMIT {PAGE} OFFSET {(page - 1) * PAGE}")


def repeats(reading: Reading) -> list[str]:
    """The rows of a duplicate but for the payments that are due. Empty where that would be all of its rows."""
    found = reading.db.sql("SELECT _row_id FROM own WHERE stake != 0 AND _case IS NOT NULL").fetchall()
    return [row for (row,) in found] if len(found) < sql.value(reading.db, "SELECT count(*) FROM own") else []


def column_order(reading: Reading, shown: Detail, others: list[Row]) -> list[str]:
    """For rows side by side: the telling and the odd columns, then those in which most differ from this one."""
    columns, cells = reading.columns, shown.row.cells
    differing = sorted(columns.names, key=lambda name: sum(row.cells[name] == cells[name] for row in others))
    return list(dict.fromkeys([*columns.telling, *shown.odd, *differing]))


def detail(reading: Reading, finding: Finding, wanted: str) -> Detail | None:
    """Of the row that is wanted, or else of the first that awaits a verdict. None if a run has just replaced it."""
    db = reading.db
    db.execute(f"""
        CREATE TEMP TABLE shown AS
        FROM own ORDER BY _row_id = {sql.text(wanted)} DESC, state IN {AWAITING} DESC, place LIMIT 1
    """)
    if not (found := as_rows(reading, "FROM shown")):
        return None
    [row], cells = found, []
    expected, written = _expected(reading, row), _written(reading, row)
    odd = [name for name in reading.columns.names if name in expected]
    for name, value in (written | row.cells).items():
        cells.append(
            Cell(name, written.get(name) if value is None else value, name in odd, expected.get(name))
        )
    others = db.sql(f"""
        SELECT _finding FROM members WHERE _row_id = {sql.text(row.id)} AND _finding != {sql.text(finding.id)}
    """).fetchall()
    return Detail(row, cells, odd, [other for (other,) in others])


def _written(reading: Reading, row: Row) -> dict[str, str | None]:
    """The row as its file had it, with any columns that the table lacks."""
    table = reading.table
    raw = sql.parquet([table.layout.raw(row.batch)])
    own = f"_line = {row.line} AND _row_id = {sql.text(row.id)}"
    result = reading.db.execute(f"SELECT * EXCLUDE ({', '.join(shapes.ROW)}) FROM {raw} WHERE {own}")
    names = [column[0] for column in result.description]
    names = headers.spelled(names, reading.columns.names, table.settings.files.aliases)
    return dict(zip(names, next(iter(result.fetchall()), ()), strict=False))


def _expected(reading: Reading, row: Row) -> dict[str, str | None]:
    """The columns that the finding is about, each with what was expected in the row `shown`."""
    members = sql.parquet([reading.table.layout.derived.scored(row.batch) / "members.parquet"])
    claim = sql.value(reading.db, "SELECT _claim FROM shown")
    found = reading.db.sql(f"SELECT _odd FROM {members} WHERE _claim = {claim}").fetchall()
    return found[0][0] if found else {}
