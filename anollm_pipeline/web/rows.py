"""A finding's own rows, and all that is stored about one of them. Only its batch's files are opened."""

from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from anollm_pipeline.pipeline.review.odd_cells import odd_columns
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
    flagged = reading.columns.renamed(files, "anomaly_reason")
    db.execute(f"""
        CREATE TEMP TABLE own AS
        FROM ({flagged}) JOIN (SELECT _row_id, _seq, state, place FROM own_members) USING (_row_id, _seq)
    """)


def listed(reading: Reading, finding: Finding, page: int) -> list[Row]:
    """The rows of one case lie side by side, and the case that the reason tells of comes first."""
    columns = reading.columns
    amount, time = f"{columns[columns.amount]}::DOUBLE", f"{columns[columns.time]}::TIMESTAMP"
    parties = [columns[name] for name in columns.parties]

    def as_first(*cells: str) -> list[str]:
        return [f"{cell} = (SELECT {cell} FROM own WHERE place = 1) DESC" for cell in cells]

    orders = {
        "duplicate": [*as_first(amount), f"abs({amount}) DESC", *parties, time],
        "split": [*as_first(*parties), *parties, time],
        "burst": [time],
    }
    order = ", ".join([*orders.get(finding.kind, ["place"]), "_seq", "_line"])
    return as_rows(reading, f"FROM own ORDER BY {order} LIMIT {PAGE} OFFSET {(page - 1) * PAGE}")


def column_order(reading: Reading, shown: Detail, others: list[Row]) -> list[str]:
    """For rows side by side: the telling and the odd columns, then those in which most differ from this one."""
    columns, cells = reading.columns, shown.row.cells
    differing = sorted(columns.names, key=lambda name: sum(row.cells[name] == cells[name] for row in others))
    return list(dict.fromkeys([*columns.telling, *shown.odd, *differing]))


def detail(reading: Reading, finding: Finding, wanted: str) -> Detail | None:
    """Of the row that is wanted, or else of the first that awaits a verdict. None if a run has just replaced it."""
    db, columns = reading.db, reading.columns
    db.execute(f"""
        CREATE TEMP TABLE shown AS
        FROM own ORDER BY _row_id = {sql.text(wanted)} DESC, state IN {AWAITING} DESC, place LIMIT 1
    """)
    if not (found := as_rows(reading, "FROM shown")):
        return None
    [row], reason = found, sql.value(db, "SELECT anomaly_reason FROM shown")
    expected, written = _expected(reading, row), _written(reading, row)
    odd = odd_columns(finding.kind, finding.reason, reason, expected, columns.names, columns.drafted)
    cells = []
    for name, value in (written | row.cells).items():
        told = expected.get(name) if name in odd and finding.kind in ("row", "check", "change") else None
        cells.append(Cell(name, written.get(name) if value is None else value, name in odd, told))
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
    """By column, the row's lines of the view `reasons`."""
    folder = reading.table.layout.derived.scored(row.batch)
    query = f"""
        SELECT column_name, expected FROM {sql.parquet([folder / "reasons.parquet"])}
        WHERE _row_id = {sql.text(row.id)} AND {_its_chunk(folder, row.line)} ORDER BY rank"""
    return dict(reading.db.sql(query).fetchall())


def _its_chunk(folder: Path, line: int) -> str:
    """A condition on reasons.parquet, whose row groups are those of scores.parquet unless rows were inherited."""
    scores, reasons = (pq.read_metadata(folder / f"{name}.parquet") for name in ("scores", "reasons"))
    if scores.num_row_groups != reasons.num_row_groups:
        return "true"
    position, start, spans = scores.schema.names.index("_line"), 0, []
    for group in range(scores.num_row_groups):
        lines, size = scores.row_group(group).column(position).statistics, reasons.row_group(group).num_rows
        if lines is None or not lines.has_min_max or lines.min <= line <= lines.max:
            spans += [start, start + size - 1]
        start += size
    return f"file_row_number BETWEEN {min(spans, default=0)} AND {max(spans, default=start)}"
