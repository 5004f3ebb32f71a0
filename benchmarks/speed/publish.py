"""Publishing to a real PostgreSQL server on loopback, with its default settings.

The scored batches are synthetic, as scoring ten million rows would take far longer than publishing them.
One row in 200 is a finding, which is the default `alert_rate`.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.projects import new_project
from benchmarks.speed.timing import Bench, case, costs, numbers, process, seconds

_URL_ENV = "ANOLLM_BENCH_PUBLISH_URL"
_SETTINGS = 'key = "id"\nmodel = {detector = "knn"}\n'
_PUBLISH = "import sys; from benchmarks.speed.publish import publish; publish(sys.argv[1])"
_CHANGED, _NIGHTS = 1000, 5


@case
def publishing(bench: Bench) -> Iterator[str]:
    from tests.servers import Postgres, find_program

    if reason := Postgres.why_absent():
        raise RuntimeError(reason)
    few, million, many = (bench.scaled(rows, least=10_000) for rows in (100_000, 1_000_000, 10_000_000))
    trained = new_project(bench.scratch / "publish", numbers(300).reset_index(names="id"), _SETTINGS)
    with Postgres(fsync="on") as server:
        os.environ[_URL_ENV] = server.url

        def load(name: str, rows: int) -> tuple[Path, float, float]:
            root = shutil.copytree(trained, bench.scratch / f"publish-{name}")
            with (root / "dagster_project.toml").open("a") as file:
                file.write(f'publish = {{url_env = "{_URL_ENV}", prefix = "{name}"}}\n')
            _add_batch(root, rows)
            server.sql("CHECKPOINT")
            cost = process(sys.executable, "-c", _PUBLISH, root)
            assert server.sql(f"SELECT count(*) FROM {name}_scores") == [(rows,)]
            return root, *cost

        def psql(command: str) -> float:
            return process(find_program("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-c", command, server.url)[0]

        def night(root: Path, name: str, rows: int) -> float:
            server.sql(f"VACUUM ANALYZE {name}_scores")  # as the server would have by the next night
            server.sql("CHECKPOINT")
            times = []
            for number in range(_NIGHTS):
                _add_batch(root, _CHANGED, first=number, step=rows // _CHANGED)
                times.append(seconds(lambda: publish(root)))
            assert server.sql(f"SELECT count(*) FROM {name}_scores") == [(rows,)]
            return sorted(times)[_NIGHTS // 2]

        _, taken, memory = load("million", million)
        file = bench.scratch / "publish.csv"
        psql(f"\\copy million_scores TO '{file}' csv")
        server.sql("CREATE TABLE plain (LIKE million_scores); CHECKPOINT")
        copied = psql(f"\\copy plain FROM '{file}' csv")
        assert server.sql("SELECT count(*) FROM plain") == [(million,)]
        work = f"Publish {million:,} scores to PostgreSQL, with start-up, findings and indexes"
        yield costs(work, taken, "`\\copy` of them into a table with no index", copied)

        small, large = load("few", few), load("many", many)
        yield costs(f"Publish {many:,} scores: memory", large[2], f"{million:,} scores", memory, "MB")
        work = f"Publish {_CHANGED:,} corrected rows among {many:,}"
        yield costs(work, night(large[0], "many", many), f"Among {few:,}", night(small[0], "few", few))


def publish(root: Path | str) -> None:
    """The step, as a run takes it."""
    from anollm_pipeline.pipeline.publish import publishing
    from anollm_pipeline.project import Project
    from anollm_pipeline.store.table import Table
    from anollm_pipeline.store.write_lock import writing

    with writing(Table(Project.load(root), "t")) as table:
        assert publishing.publish(table).scores


def _add_batch(root: Path, rows: int, first: int = 0, step: int = 1) -> None:
    """The files that publishing reads. Every batch but the first corrects rows that are spread over it."""
    from anollm_pipeline.project import Project
    from anollm_pipeline.store import sql
    from anollm_pipeline.store.layout import EMPTY
    from anollm_pipeline.store.records import Scoring, now
    from anollm_pipeline.store.table import Table

    table = Table(Project.load(root), "t")
    seq, corrects = len(table.batches()) + 1, bool(table.scorings())
    name, scored = f"2027-01-01-batch-{seq:04}", table.layout.derived.scored
    like = table.batches()[0].but(source="incoming", source_types={"id": "integer"}, rows_read=rows)
    table.update(like.but(id=name, seq=seq))
    folder = shutil.copytree(scored(EMPTY), scored(name))
    scores = f"""
        SELECT ({first} + range * {step})::VARCHAR AS id, 'r' || left(md5(id), 16) AS _row_id,
            hash(id, {seq}) / 2 ^ 64 AS share, 20 * share AS anomaly_score, 100 * share AS anomaly_percentile,
            share > 0.995 AS anomaly_flag, format('B is {{:.2f}} (expected about 100)', 200 * share) AS anomaly_reason,
            '{name}' AS _batch, {seq} AS _seq, _row_id AS _cells, 'v1' AS _model, TIMESTAMP '2027-01-01' AS _scored_at
        FROM range({rows})"""
    found = f"""
        SELECT *, 'F-' || left(md5(id || _batch), 10) AS _finding, 'row' AS kind, anomaly_percentile AS priority,
            anomaly_reason AS reason, _finding AS _cause, _finding AS _wide_cause, hash(id) >> 1 AS _claim,
            false AS _is_earlier
        FROM {sql.parquet([folder / "flagged.parquet"])}"""
    files = {
        "scores": scores,
        "flagged": f"FROM {sql.parquet([folder / 'scores.parquet'])} WHERE anomaly_flag",
        "repeats": f"""
            SELECT {seq} AS _seq UNION ALL BY NAME FROM {sql.parquet([folder / "scores.parquet"])} WHERE {corrects}""",
        "findings": found,
        "members": found,
    }
    with sql.connect() as db:
        for file, query in files.items():
            empty = db.sql(f"FROM {sql.parquet([scored(EMPTY) / f'{file}.parquet'])}")
            given = db.sql(query).columns
            cells = (
                f"{sql.name(column) if column in given else 'NULL'}::{kind} AS {sql.name(column)}"
                for column, kind in zip(empty.columns, empty.types, strict=True)
            )
            sql.write(db, f"SELECT {', '.join(cells)} FROM ({query})", folder / f"{file}.parquet")
        flagged = sql.value(db, f"SELECT count(*) FROM {sql.parquet([folder / 'flagged.parquet'])}")
    shown = {"threshold": 19.9, "histogram": [], "causes": {}, "flagged": flagged, "replaces_rows": corrects}
    scoring = Scoring(batch=name, model="v1", sequence=seq, scored_at=now(), rows=rows, **shown)
    scoring.write(folder / "scoring.json")
