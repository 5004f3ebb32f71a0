"""A database of card purchases from which a project takes its nights. Its cells are text, so they can be respelled."""

import duckdb

_COLUMNS = ["id", "date", "card", "merchant", "department", "expense", "vat", "amount"]
_SOURCE = {"database": "erp.duckdb", "incoming_query": "FROM spend", "keys_query": "SELECT id FROM spend"}


class Erp:
    """Each change is followed by a run."""

    def __init__(self, site):
        self.site = site.set(source=_SOURCE)
        with self._connect() as db:
            db.execute(f"CREATE TABLE spend ({', '.join(f'{name} VARCHAR' for name in _COLUMNS)})")

    def add(self, rows):
        rows = rows.assign(date=rows["date"].dt.strftime("%F"), amount=rows["amount"].map("{:.2f}".format))
        with self._connect() as db:
            db.from_df(rows[_COLUMNS]).insert_into("spend")
        self.site.run()

    def edit(self, key, **cells):
        self.execute(
            f"UPDATE spend SET {', '.join(f'{n} = {c!r}' for n, c in cells.items())} WHERE id = '{key}'"
        )

    def delete(self, key):
        self.execute(f"DELETE FROM spend WHERE id = '{key}'")

    def execute(self, statement):
        with self._connect() as db:
            db.execute(statement)
        self.site.run()

    def amounts(self):
        with self._connect() as db:
            return dict(db.sql("SELECT id, amount::DOUBLE FROM spend").fetchall())

    def _connect(self):
        return duckdb.connect(self.site.root / "erp.duckdb")
