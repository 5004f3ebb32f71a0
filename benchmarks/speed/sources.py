"""Rows from a PostgreSQL server on this machine, which shares its cores."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from anollm_pipeline.project import Project
from anollm_pipeline.store.table import Table
from benchmarks.speed.projects import run
from benchmarks.speed.timing import Bench, case, costs, process, seconds

_CHANGED_ROWS = 1000
# Ten columns of the usual types, in a year's rows that were stamped in order.
_TABLE = """
    CREATE UNLOGGED TABLE {name} AS
    SELECT n::bigint AS id, date '2025-01-01' + (n * 365.0 / {rows})::int AS spent_on,
        'card ' || n % 499 AS card, 'merchant ' || n % 2003 AS merchant, 'department ' || n % 13 AS department,
        (random() * 500)::numeric(12, 2) AS amount, (random() * 50)::numeric(12, 2) AS tax, n % 7 AS quantity,
        true AS audited, timestamptz '2025-01-01' + interval '365 days' * (n::float8 / {rows}) AS updated_at
    FROM (SELECT generate_series(1, {rows}) AS n) AS numbers;
    CREATE INDEX ON {name} (updated_at);
    ANALYZE {name}"""
_PROJECT = """
[tables.t]
key = "id"
model = {{preset = "small", steps = 50}}
retrain = {{max_rows = 12000, min_new_rows = 1000000}}

[tables.t.source]
url_env = "BENCH_URL"
normal_query = "SELECT * FROM {name} WHERE audited"
incoming_query = "SELECT * FROM {name} WHERE NOT audited"
changed = "updated_at"
"""
_TO_TYPED = "import sys; from benchmarks.speed.sources import to_typed; to_typed(sys.argv[1])"


@case
def from_postgres(bench: Bench) -> Iterator[str]:
    from tests.servers import Postgres, find_program

    sizes = {"few": 100_000, "million": 1_000_000, "many": 10_000_000}
    rows = {name: bench.scaled(size, least=20_000) for name, size in sizes.items()}
    with Postgres() as server:
        os.environ["BENCH_URL"] = server.url
        for name, count in rows.items():
            server.sql(_TABLE.format(name=name, rows=count))

        copy = rf"\copy million TO '{bench.scratch / 'copy.csv'}' CSV"
        psql = [find_program("initdb").resolve().with_name("psql"), "--quiet", server.url, "--command", copy]
        theirs = seconds(lambda: subprocess.run(psql, check=True), repeat=3)
        ours = min(seconds(partial(to_typed, _typed_project(bench))) for _ in range(2))
        yield costs("A million rows from PostgreSQL to `typed`", ours, "`psql`'s `\\copy` to a file", theirs)

        memory = {
            name: process(sys.executable, "-c", _TO_TYPED, _project(bench, name))[1]
            for name in ("million", "many")
        }
        work = "Peak memory for 10 million rows from PostgreSQL"
        yield costs(work, memory["many"], "for one million", memory["million"], "MB")

        _project(bench, "few")
        few, many = (
            _nights(server, bench.scratch / f"sources-{name}", name, rows[name]) for name in ("few", "many")
        )
        work = (
            "`run` with 1,000 changed rows among 10 million audited ones, half of them scored, and no retrain"
        )
        yield costs(work, many[1], "among 100,000", few[1])
        yield costs(
            "The same on a model's first night, which builds its context", many[0], "among 100,000", few[0]
        )


def to_typed(root: Path | str) -> None:
    from anollm_pipeline.pipeline.intake.ingest import ingest
    from anollm_pipeline.pipeline.typed.batches import type_batches
    from anollm_pipeline.store.write_lock import writing

    with writing(Table(Project.load(root), "t")) as table:
        ingest(table)
        type_batches(table)


def _project(bench: Bench, name: str) -> Path:
    shutil.rmtree(root := bench.scratch / f"sources-{name}", ignore_errors=True)
    root.mkdir()
    (root / "dagster_project.toml").write_text(_PROJECT.format(name=name))
    return root


def _typed_project(bench: Bench) -> Path:
    """Its columns have their types from a small history, and all of `million` is yet to come in."""
    root = _project(bench, "incoming")
    text = _PROJECT.format(name="few").replace("WHERE audited", "WHERE audited AND id <= 5000")
    (file := root / "dagster_project.toml").write_text(text)
    to_typed(root)
    file.write_text(text.replace("few WHERE NOT audited", "million"))
    return root


def _nights(server: Any, root: Path, name: str, rows: int) -> list[float]:
    """Two of them. The changed rows are spread over the table: half are corrections, and half lose their audit."""
    run(root)  # which trains
    step, taken = rows // _CHANGED_ROWS, []
    for night in range(2):
        server.sql(f"""
            UPDATE {name} SET amount = amount + 1, audited = id / {step} % 2 = 0, updated_at = now()
            WHERE id % {step} = {night}""")
        taken.append(run(root)[0])
    table = Table(Project.load(root), "t")
    assert [batch.rows for batch in table.batches()][1:] == [_CHANGED_ROWS // 2] * 4
    assert len(table.ledger().decisions) == 1 and not table.waiting()
    return taken
