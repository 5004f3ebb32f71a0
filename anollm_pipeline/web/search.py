"""The inbox's search. The first one spells out the flagged rows' cells, and later ones only look through that."""

import re
import threading

from anollm_pipeline.store import sql
from anollm_pipeline.store.views import Views
from anollm_pipeline.web.index import Reading

_SPELLING = threading.Lock()


def places_with(reading: Reading, words: str) -> list[int]:
    """The `by_priority` of the findings with every word in their reason, their notes or the cells of one row."""
    terms = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', words)]
    texts = "cells", "lower(reason)", "lower(owner)", "notes"
    has = (" OR ".join(f"contains({text}, lower({sql.text(term)}))" for text in texts) for term in terms)
    with reading.db.cursor() as db:  # since the reading's own transaction may be older than the table
        _spell_out(reading, db)
        found = db.sql(f"""
            SELECT DISTINCT by_priority FROM spelled JOIN findings USING (by_priority)
            LEFT JOIN (
                SELECT _row_id, lower(string_agg(note, chr(10))) AS notes FROM entries
                WHERE _undone_at IS NULL GROUP BY _row_id
            ) USING (_row_id)
            WHERE ({") AND (".join(has)}) ORDER BY ALL
        """)
        return [place for (place,) in found.fetchall()]


def _spell_out(reading: Reading, db: sql.Connection) -> None:
    """No verdict changes the table `spelled`, so it lasts as long as the index."""
    columns = reading.columns
    flagged = columns.renamed(f"({Views(reading.table.layout).every('flagged')})")
    cents = (f"format('{{:.2f}} {{:,.2f}}', {columns[name]}, {columns[name]})" for name in columns.numbers)
    texts = ["_finding", "_row_id", *(columns[name] for name in columns.names), *cents]
    with _SPELLING:
        if not sql.value(db, "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'spelled'"):
            db.execute(f"""
                CREATE TABLE spelled AS
                SELECT by_priority, _row_id, lower(concat_ws(chr(10), {", ".join(texts)})) AS cells
                FROM members LEFT JOIN ({flagged}) USING (_row_id, _seq)
                JOIN (SELECT _finding, by_priority FROM findings) USING (_finding)
            """)
