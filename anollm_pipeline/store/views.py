"""The SQL views of one table. They read globs, so an open connection sees a batch once it is published."""

from collections.abc import Iterable
from pathlib import Path

from anollm_pipeline.store import shapes, sql
from anollm_pipeline.store.finding_views import FindingViews, with_corrections
from anollm_pipeline.store.layout import EMPTY, Layout
from anollm_pipeline.store.records import KEYS_QUERY, Batch

_BATCH = """id: 'VARCHAR', seq: 'BIGINT', source: 'VARCHAR', file: 'VARCHAR', arrived_at: 'TIMESTAMP',
    new_columns: 'VARCHAR[]', rows_read: 'BIGINT', rows_rejected: 'BIGINT', held: 'VARCHAR',
    dropped: 'BOOLEAN', rows_unchanged: 'BIGINT', rows_dropped: 'BIGINT', rows_removed: 'BIGINT',
    encoding: 'VARCHAR', sheet: 'VARCHAR'"""
_SCORING = """batch: 'VARCHAR', model: 'VARCHAR', scored_at: 'TIMESTAMP', "rows": 'BIGINT', flagged: 'BIGINT',
    drift: 'VARCHAR'"""
_CARD = """trained_at: 'TIMESTAMP', seconds: 'DOUBLE', settings: 'JSON',
    plan: 'STRUCT(model VARCHAR, batches VARCHAR[], normal_rows BIGINT, known_anomalies BIGINT)',
    quality: 'STRUCT(against VARCHAR, auc DOUBLE, baseline VARCHAR, baseline_auc DOUBLE, live_auc DOUBLE)'"""
_LEDGER = "live: 'VARCHAR', pinned: 'BOOLEAN', decisions: 'STRUCT(model VARCHAR, refusal VARCHAR)[]'"


class Views:
    """Each method gives a query. Those that the public views are made from keep the hidden columns."""

    def __init__(self, layout: Layout, repeating: Iterable[str] | None = None) -> None:
        """`repeating` names the batches that replace rows, if those are known. The others' lists stay shut."""
        self._layout = layout
        lists = (layout.derived.scored(batch) / "repeats.parquet" for batch in [EMPTY, *(repeating or ())])
        self.repeats = self.every("repeats") if repeating is None else f"FROM {sql.parquet(lists)}"
        self._lists_all = repeating is None
        rows = f"""(
            WITH lists AS MATERIALIZED ({self.repeats})
            FROM ({with_corrections(f"({self._listed('members')})", "lists")})
        )"""
        log = f"(FROM {self._parquet(layout.verdicts)} WHERE _undone_at IS NULL)"
        self.findings = FindingViews(f"({self.every('findings')})", rows, log)

    def public(self) -> dict[str, str]:
        layout, verdicts = self._layout, ", ".join(map(sql.name, shapes.PUBLIC_VERDICTS))
        findings = self.findings
        return {
            "raw": f"SELECT * EXCLUDE (_seq, _cells) FROM {self._parquet(layout.raw('*'), by_name=True)}",
            "rejects": f"SELECT * FROM {self._parquet(layout.rejects('*'))}",
            "typed": f"SELECT * EXCLUDE (_seq, _cells) FROM ({self.typed()})",
            "binned": f"SELECT * FROM {self._parquet(layout.training / 'binned.parquet')}",
            "scores": f"""SELECT * EXCLUDE (_seq, _cells, _cause_column, _cause_value)
                FROM ({self.newest("scores")})""",
            "reasons": f"SELECT * EXCLUDE (_seq) FROM ({self.newest('reasons')})",
            "findings": f"FROM ({findings.findings()}) ORDER BY priority DESC, _finding",
            "finding_rows": f"""SELECT _finding, _row_id FROM ({findings.shown_rows()})
                WHERE _row_id IS NOT NULL AND _replaced_in IS NULL""",
            "finding_details": f"""SELECT _finding, _lead_row, parts, figures FROM {findings.lines}
                SEMI JOIN {findings.rows} USING (_finding, _seq)
                QUALIFY _seq = max(_seq) OVER (PARTITION BY _finding)""",
            "folded_findings": f"""SELECT * EXCLUDE (_version, _seq) FROM ({findings.every()})
                WHERE folded_into IS NOT NULL ORDER BY priority DESC, _finding""",
            "changed_rows": f"SELECT _finding, _row_id, _batch FROM ({findings.changed_rows()})",
            "review_queue": f"SELECT * EXCLUDE (_seq, _cells) FROM ({self.queue()}) ORDER BY priority DESC",
            "verdicts": f"SELECT {verdicts} FROM {findings.log} WHERE NOT _also",
            "models": self.models(),
            "suspects": f"SELECT * FROM {self._parquet(layout.suspects('*'))}",
            "batches": self.batches(),
        }

    def typed(self) -> str:
        return f"SELECT * FROM {self._parquet(self._layout.derived.typed('*'))}"

    def removed(self, batches: Iterable[Batch]) -> str:
        """The rows that these batches' files no longer have, each with the `_seq` of the batch that lost it."""
        lists = [
            f"SELECT _row_id, {batch.seq} FROM {sql.parquet([self._layout.removed(batch.id)])}"
            for batch in batches
            if batch.rows_removed
        ]
        return " UNION ALL ".join(["SELECT '' AS _row_id, 0::BIGINT AS _seq WHERE false", *lists])

    def every(self, file: str) -> str:
        """The scored rows in all their versions."""
        return f"SELECT * FROM {self._parquet(self._layout.derived.scored('*') / f'{file}.parquet')}"

    def newest(self, file: str) -> str:
        """The scored rows that no later batch replaced. Batches list their repeats, which spares a sort."""
        return f"""
            WITH lists AS MATERIALIZED ({self.repeats})
            SELECT mine.* FROM ({self._listed(file)}) AS mine
            ANTI JOIN (
                SELECT _row_id, max(_seq) AS _seq FROM lists GROUP BY _row_id
            ) AS later ON later._row_id = mine._row_id AND later._seq > mine._seq"""

    def _listed(self, file: str) -> str:
        """A file's lines, in the batches whose repeats are among the `lists`.

        Each glob is expanded at its own moment, and a batch may appear between two. That of the lists comes first,
        and says which batches the query is about. So it sees one version of a row that is just being corrected.
        """
        if not self._lists_all:
            return self.every(file)
        return f"""
            SELECT mine.* FROM (SELECT max(_seq) AS last FROM lists) AS listed, ({self.every(file)}) AS mine
            WHERE mine._seq <= listed.last"""

    def replaced(self) -> str:
        """For each batch, how many of its rows and flags later batches have replaced."""
        return f"""
            SELECT _batch, count(*), count(*) FILTER (anomaly_flag) FROM ({self.every("scores")}) AS mine
            SEMI JOIN ({self.repeats}) AS later ON later._row_id = mine._row_id AND later._seq > mine._seq
            GROUP BY _batch"""

    def queue(self) -> str:
        # `priority` comes first, so that it is a user's column of that name which becomes priority_1.
        return f"""
            SELECT awaiting.priority, _finding, flagged.*,
                left(md5(_cause_column || '=' || coalesce(lower(trim(_cause_value)), '')), 10) AS _cause
            FROM ({self.findings.awaiting()}) AS awaiting
            JOIN ({self.every("flagged")}) AS flagged USING (_row_id, _seq)"""

    def models(self) -> str:
        return f"""
            SELECT model AS _model,
                CASE WHEN model = live THEN 'live' WHEN refusal IS NULL THEN 'retired' ELSE 'refused' END
                    AS state,
                pinned AND model = live AS held, trained_at, seconds AS training_seconds,
                plan.normal_rows AS training_rows, plan.known_anomalies,
                settings->>'detector' AS detector,
                CASE WHEN (settings->>'detector') = 'anollm' THEN settings->>'preset' END AS preset, settings,
                quality.auc, quality.against AS auc_against, quality.baseline, quality.baseline_auc,
                quality.live_auc, coalesce(reviewed, 0) AS reviewed_flags, "precision", refusal AS message
            FROM ({self._judged()})
            LEFT JOIN (
                SELECT _flagged_by, count(*) AS reviewed, avg(is_confirmed::INTEGER) AS "precision"
                FROM ({self.findings.row_verdicts()}) WHERE is_decided GROUP BY _flagged_by
            ) ON _flagged_by = model
            ORDER BY model[2:]::BIGINT"""

    def batches(self) -> str:
        return f"""
            SELECT id AS _batch, source AS _source, file, arrived_at,
                CASE WHEN dropped THEN 'dropped' WHEN held IS NOT NULL THEN 'held'
                    WHEN scoring.batch IS NOT NULL THEN 'scored'
                    WHEN id IN (
                        SELECT unnest(plan.batches) FROM ({self._judged()})
                        WHERE refusal IS NULL OR model = live
                    ) THEN 'learned'
                    ELSE 'waiting' END AS state,
                nullif(concat_ws(' ', held, drift, CASE WHEN len(new_columns) > 0 THEN
                    'New columns, which no model reads: ' || array_to_string(new_columns, ', ') || '.'
                    END, CASE WHEN rows_unchanged > 0 THEN
                    format('{{:,}} of its rows repeat rows of earlier batches.', rows_unchanged) END,
                    CASE WHEN rows_dropped > 0 THEN
                    format('{{:,}} of its rows were dropped before, and stay out.', rows_dropped) END,
                    CASE WHEN file = '{KEYS_QUERY}' THEN
                    format('{{:,}} rows are gone from the database.', rows_removed)
                    WHEN rows_removed > 0 THEN
                    format('{{:,}} rows of its last version are gone from it.', rows_removed) END
                ), '') AS message,
                rows_read, rows_rejected, coalesce("rows", 0) AS rows_scored,
                coalesce(flagged, 0) AS rows_flagged, model AS _model, scored_at,
                coalesce(rows_unchanged + rows_dropped, 0) AS rows_repeated, encoding, sheet
            FROM {self._json(self._layout.batch("*") / "batch.json", _BATCH)}
            LEFT JOIN {self._json(self._layout.derived.scored("*") / "scoring.json", _SCORING)} AS scoring
                ON scoring.batch = id
            ORDER BY seq"""

    def _judged(self) -> str:
        """The cards of the models that were promoted or refused."""
        return f"""
            SELECT * FROM {self._json(self._layout.model("*") / "card.json", _CARD)}
            JOIN (
                SELECT live, pinned, unnest(decisions, recursive := true)
                FROM {self._json(self._layout.ledger, _LEDGER)}
            ) ON model = plan.model"""

    def _parquet(self, files: Path, by_name: bool = False) -> str:
        options = ", union_by_name = true" if by_name else ""  # only `raw` has other columns in each file
        return f"read_parquet({sql.pattern(self._layout.path, files)}, hive_partitioning = false{options})"

    def _json(self, files: Path, columns: str) -> str:
        return f"""read_json({sql.pattern(self._layout.path, files)}, format = 'newline_delimited',
            hive_partitioning = false, columns = {{{columns}}})"""
