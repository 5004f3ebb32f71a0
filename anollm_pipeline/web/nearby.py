"""Other rows that help to judge one: its parties' past, the most similar normal rows, and those of its amount.

They are looked for in a fixed number of rows, so the time does not grow with the table. A reviewer can ask for all.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from anollm_pipeline.store import sql
from anollm_pipeline.store.records import Batch
from anollm_pipeline.web.index import Reading
from anollm_pipeline.web.plot import Plot, Point, draw
from anollm_pipeline.web.rows import Detail, Row, as_rows

_NORMAL_ROWS, _SCORED_ROWS = 100_000, 150_000  # the newest, and those that came nearest to the row
_SIMILAR, _SAME_AMOUNT, _POINTS = 5, 10, 400
_ODD_WEIGHT = 0.3  # similar rows should show what is usual in an odd cell, so they need not share it
_FAR = 2  # spreads, at which two numbers are as unlike as two categories


class Nearby(NamedTuple):
    searched: int  # rows
    stored: int
    plots: list[Plot]
    similar: list[Row]
    same_amount: list[Row]  # with the same parties, and outside the finding. A refund is one too

    def usual(self, column: str) -> list[Any]:
        """The cell that most of the similar rows share in a column, in a list. It is empty if there is none."""
        common = Counter(row.cells[column] for row in self.similar).most_common(1)
        return [cell for cell, rows in common if rows > _SIMILAR / 2]


def nearby(reading: Reading, shown: Detail, everywhere: bool) -> Nearby:
    """It needs the tables `own` and `shown` of `rows`."""
    columns, row = reading.columns, shown.row
    near, searched, stored = _window(reading, row, everywhere)
    parties = {name: row.cells[name] for name in columns.parties if row.cells[name] is not None}
    if parties:
        shared = " OR ".join(f"{columns[name]} = ?" for name in parties)
        reading.db.execute(f"CREATE TEMP TABLE related AS FROM ({near}) WHERE {shared}", [*parties.values()])
    related = "FROM related" if parties else near
    similar = _similar(reading, shown, related)
    if parties and len(similar) < _SIMILAR:
        similar = _similar(reading, shown, near)
    plots = [_plot(reading, shown, related, party) for party in parties or [None]]
    same_amount = _same_amount(reading, row, parties) if parties else []
    return Nearby(searched, stored, [plot for plot in plots if plot], similar, same_amount)


def _window(reading: Reading, row: Row, everywhere: bool) -> tuple[str, int, int]:
    """A query of the rows to look in, how many they are, and how many are stored.

    Its `state` is 'normal' for a row that is in no finding.
    """
    columns, derived, own = reading.columns, reading.table.layout.derived, reading.batches[row.batch]
    normal = [batch for batch in reversed(reading.batches.values()) if batch.source == "normal"]
    scored = [batch for batch in reading.batches.values() if batch.id in reading.scorings]
    scored.sort(key=lambda batch: (abs(batch.seq - own.seq), batch.seq))
    stored, searched, queries = sum(batch.rows for batch in normal + scored), 0, []
    known = f"if({sql.name(columns.label)}, 'anomaly', 'normal')" if columns.label else "'normal'"
    for batches, most, state in (
        (normal, _NORMAL_ROWS, known),
        (scored, _SCORED_ROWS, f"if(anomaly_flag, 'flagged', {known})"),
    ):
        whole: list[Path] = []
        for batch, rows in _shares(
            batches, stored if everywhere or stored <= _NORMAL_ROWS + _SCORED_ROWS else most
        ):
            file = (
                derived.typed(batch.id)
                if batch.source == "normal"
                else derived.scored(batch.id) / "scores.parquet"
            )
            if batch.source == "normal" and not file.exists():  # it has only just come
                continue
            searched += rows
            if rows == batch.rows:
                whole.append(file)
            else:
                first = _first_row(batch, rows, own, row.line)
                part = f"{sql.parquet([file])} WHERE file_row_number BETWEEN {first} AND {first + rows - 1}"
                queries.append(columns.renamed(part, f"{state} AS state"))
        queries += [columns.renamed(sql.parquet(whole), f"{state} AS state")] if whole else []
    near = " UNION ALL ".join(queries)
    if reading.has_replaced:
        near = f"""
            SELECT near.* FROM ({near}) AS near
            ANTI JOIN replaced ON replaced._row_id = near._row_id AND replaced._seq > near._seq"""
    return near, searched, stored


def _shares(batches: list[Batch], most: int) -> Iterator[tuple[Batch, int]]:
    for batch in batches:
        if most <= 0:
            return
        if batch.rows:
            yield batch, min(batch.rows, most)
        most -= batch.rows


def _first_row(batch: Batch, rows: int, own: Batch, line: int) -> int:
    """Where the part of a batch starts that lies nearest to a line of the batch `own`."""
    if batch is own:
        middle = line * batch.rows // max(batch.rows_read, 1)
        return max(0, min(middle - rows // 2, batch.rows - rows))
    return 0 if batch.source == "incoming" and batch.seq > own.seq else batch.rows - rows


def _similar(reading: Reading, shown: Detail, rows: str) -> list[Row]:
    columns, distances, cells = reading.columns, ["0"], []
    for name, role in columns.roles.items():
        if role == "time":
            continue
        column, weight = columns[name], _ODD_WEIGHT if name in shown.odd else 1
        if name in reading.spreads and shown.row.cells[name] is not None:
            distance = f"least(abs(asinh({column}) - asinh(?)) / {_FAR * reading.spreads[name]}, 1)"
        else:
            distance = f"({column} IS DISTINCT FROM ?)::INTEGER"
        distances.append(f"{weight}::DOUBLE * {distance}")
        cells.append(shown.row.cells[name])
    confirmed = """
        SELECT _row_id FROM entries WHERE _undone_at IS NULL
        GROUP BY ALL HAVING arg_max(verdict, sequence) = 'anomaly'
    """
    nearest = f"""
        SELECT *, {" + ".join(distances)} AS distance FROM ({rows}) WHERE state = 'normal'
        ORDER BY distance, _seq DESC, _line LIMIT {20 * _SIMILAR}"""
    query = f"FROM ({nearest}) ANTI JOIN ({confirmed}) USING (_row_id) ORDER BY distance, _seq DESC, _line"
    return as_rows(reading, f"{query} LIMIT {_SIMILAR}", *cells)


def _same_amount(reading: Reading, row: Row, parties: dict[str, object]) -> list[Row]:
    columns = reading.columns
    if not (columns.amount and (amount := row.cells[columns.amount])):
        return []
    same = " AND ".join(
        [f"abs({columns[columns.amount]}) = ?", *(f"{columns[name]} = ?" for name in parties)]
    )
    time, nearest = f"{columns[columns.time]}::TIMESTAMP", "_seq DESC, _line"
    if columns.time:
        nearest = f"abs(epoch({time}) - (SELECT epoch({time}) FROM shown)), {nearest}"
    found = f"FROM related ANTI JOIN own USING (_row_id) WHERE {same} ORDER BY {nearest} LIMIT {_SAME_AMOUNT}"
    return as_rows(reading, f"FROM ({found}) ORDER BY {time}, _seq, _line", abs(amount), *parties.values())


def _plot(reading: Reading, shown: Detail, rows: str, party: str | None) -> Plot | None:
    """Of an odd number or else the amount, over time. With no number, it is of the rows on each day."""
    columns, cells = reading.columns, shown.row.cells
    numbers = [name for name in [*shown.odd, columns.amount, *columns.numbers] if name in columns.numbers]
    measure = next((name for name in numbers if cells[name] is not None), None)
    time = columns.time if columns.time and cells[columns.time] else None
    if not (measure or time):
        return None
    x = f"epoch({columns[time]})" if time else "_seq * 1e9 + _line"
    same = f"{columns[party]} = $party" if party else "true"
    points = f"""
        SELECT {x} AS x, {columns[measure]} AS y, role FROM (
            SELECT *, 0 AS role FROM ({rows}) ANTI JOIN own USING (_row_id)
            UNION ALL BY NAME SELECT *, 1 + (_row_id = $row)::INTEGER AS role FROM own
        ) WHERE {same}"""
    if not measure:
        points = f"SELECT floor(x / 86400) * 86400 AS x, count(*) AS y, max(role) AS role FROM ({points}) GROUP BY 1"
    given = {"row": shown.row.id} | ({"party": cells[party]} if party else {})
    # The sample is the same at each visit, and keeps the finding's rows and the extremes.
    [(sample, others, quantiles, extremes)] = reading.db.execute(
        f"""
        SELECT coalesce(min_by((x, y, role), (-role, hash(x, y)), {_POINTS}) FILTER (role > 0), []) ||
            coalesce(min_by((x, y, role), hash(x, y), {_POINTS}) FILTER (role = 0), []),
            count(*) FILTER (role = 0), quantile_disc(y, [0.1, 0.5, 0.9]) FILTER (role = 0),
            [min_by((x, y, role), y), max_by((x, y, role), y)]
        FROM ({points}) WHERE x IS NOT NULL AND isfinite(y)""",
        given,
    ).fetchall()
    if not sample:
        return None
    subject = (party, cells[party]) if party else None
    return draw(
        [Point._make(point) for point in {*sample, *extremes}],
        subject,
        measure,
        bool(time),
        others,
        quantiles,
    )
