"""A team's database as a test sees it, and the comparison of its tables with the warehouse's views."""

import sqlalchemy as sa

from anollm_pipeline.pipeline.publish.publishing import publish
from anollm_pipeline.store.write_lock import writing

_COMPARED = {
    "scores": "id, anomaly_score, anomaly_percentile, anomaly_flag, anomaly_reason, _row_id, _batch, _model",
    "findings": '_finding, kind, priority, reason, "rows", amount, state, owner, _batch, _model, verdict_of',
    "finding_rows": "_finding, _row_id",
    "verdicts": "sequence, _row_id, _finding, verdict, note, reviewer, owner",
}


class Target:
    def __init__(self, site, url, server=None):
        self.site, self.server = site, server
        url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        quoting = {"sql_mode": "ANSI_QUOTES"} if url.startswith("mysql") else {}
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=quoting)
        self.prefix = "audit.spend" if server else "spend"

    def sql(self, statement):
        """`@` stands for the start of the published tables' names."""
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement.replace("@", f"{self.prefix}_")))
            return [tuple(row) for row in result] if result.returns_rows else None

    def count(self, rows="@scores"):
        return self.sql(f"SELECT count(*) FROM {rows}")[0][0]

    def publish(self):
        with writing(self.site.table) as table:
            return publish(table)

    def land(self, name, rows):
        """Score a file without publishing it."""
        self.site.land(f"incoming/{name}", rows)
        self.site.run()

    def check(self):
        for view, columns in _COMPARED.items():
            published, own = self.sql(f"SELECT {columns} FROM @{view}"), f"SELECT {columns} FROM spend.{view}"
            assert sorted(published, key=_order) == sorted(self.site.sql(own), key=_order), view
        assert self.count("@finding_rows JOIN @scores USING (id, _row_id)") == self.count("@finding_rows")


def _order(row):
    return str(row[:2])
