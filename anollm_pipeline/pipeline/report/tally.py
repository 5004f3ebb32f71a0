"""How much awaits a verdict. It quotes no cell."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from anollm_pipeline.store import sql, verdict_log
from anollm_pipeline.store.finding_views import AWAITING
from anollm_pipeline.store.records import digest
from anollm_pipeline.store.table import Table
from anollm_pipeline.store.views import Views


class Tally(NamedTuple):
    findings: int  # in any state
    rows: int
    awaiting: list[tuple[str, str, int]]  # a batch, a kind, and its findings of that kind

    def kinds(self, batches: Collection[str] | None = None) -> dict[str, int]:
        """The findings that await a verdict, in some batches or in all, commonest kind first."""
        found = Counter[str]()
        for batch, kind, findings in self.awaiting:
            if batches is None or batch in batches:
                found[kind] += findings
        return dict(found.most_common())


@sql.retried
def tally(table: Table) -> Tally:
    scorings = table.scorings()
    views = Views(table.layout, repeating=[scoring.batch for scoring in scorings if scoring.replaces_rows])
    state = digest([(s.batch, s.rows, s.scored_at) for s in scorings], verdict_log.last_sequence(table))
    return _counted(views.findings.members(), views.findings.findings("members"), state)


@lru_cache(maxsize=1)
def _counted(members: str, findings: str, state: str) -> Tally:
    """A run asks for the assets, for its alert and for its report, and the query reads every batch."""
    with sql.reader() as db:
        db.execute(f"CREATE TEMP TABLE members AS {members}")
        counts = db.sql(f"""
            SELECT _batch, kind, count(*) FILTER (state IN {AWAITING}), count(*) FROM ({findings})
            GROUP BY ALL ORDER BY ALL
        """).fetchall()
        rows = sql.value(db, f"SELECT count(DISTINCT _row_id) FROM members WHERE state IN {AWAITING}")
    awaiting = [(batch, kind, number) for batch, kind, number, _ in counts if number]
    return Tally(sum(total for *_, total in counts), rows, awaiting)
