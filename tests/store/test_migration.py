"""A warehouse that the first release made, of format 1."""

import os
import shutil

import duckdb
import pytest

from anollm_pipeline.pipeline.report import run_summary
from anollm_pipeline.pipeline.train import policy
from anollm_pipeline.store import warehouse
from anollm_pipeline.store.records import Alerted
from tests.projects import Site, full_disk, spending
from tests.released import run_python

MAKE = """
import sys
from pathlib import Path
import duckdb
from anollm_pipeline.steps import shards
from anollm_pipeline.steps.session import writing
from tests.projects import SMALL, Site, spending

site = Site.new(Path(sys.argv[1]), model=SMALL, source={"database": "erp.duckdb", "incoming_query": "FROM present"})
with duckdb.connect(site.root / "erp.duckdb") as db:
    db.from_df(spending(10, first=5000)).create("present")
site.land("normal/history.csv", spending(300))
site.land("incoming/a.csv", spending(20, first=1000, wrong=3))
site.land("incoming/held.csv", spending(5, first=2000).rename(columns={"amount": "sum"}))
site.cli("run")
site.cli("review", "spend", "anomaly", site.row_id("R1019"), site.row_id("R1018"), "--note", "first")
site.cli("review", "spend", "normal", site.row_id("R1018"))
site.land("normal/history.csv", spending(300).drop(7))
site.land("incoming/b.csv", spending(20, first=1000, wrong=3)[15:])
site.run()
site.cli("rollback", "spend", "v2")
with writing(site.table) as table:
    shards.write_shards(table)
"""
OLD_COLUMNS = {
    "verdicts": "_row_id, verdict, note, reviewer, reviewed_at",
    "batches": "_batch, _source, file, arrived_at, state, rows_read, rows_rejected, rows_scored, rows_flagged",
    "review_queue": "_row_id, _batch, anomaly_score, anomaly_reason",
    "models": "_model, state, held, auc, training_rows, reviewed_flags, precision",
    "scores": "id, amount, anomaly_score, anomaly_percentile, anomaly_flag, anomaly_reason, _model, _scored_at",
    "reasons": "_row_id, rank, column_name, value, expected, contribution",
    "raw": "*",
}


def contents(site):
    with site.connect() as db:
        queries = (
            f"SELECT {columns} FROM spend.{view} ORDER BY ALL" for view, columns in OLD_COLUMNS.items()
        )
        return [db.sql(query).fetchall() for query in queries]


@pytest.fixture(scope="module")
def released(first_release, tmp_path_factory):
    """With scores, verdicts, a sent alert, an unsent one, query keys, a held file and an unfinished training."""
    root = tmp_path_factory.mktemp("released")
    run_python(first_release, MAKE, root)
    return Site(root)


def copy(released, folder):
    return Site(shutil.copytree(released.root, folder))


@pytest.fixture
def old(released, tmp_path):
    return copy(released, tmp_path / "project")


def test_it_opens_whole(released, old):
    assert "upgrading" in old.cli("queue", "spend")
    assert contents(old) == contents(released) and all(contents(old))
    seen = "SELECT verdict, seen_model, seen_batch[:2], seen_reason[:9] FROM spend.verdicts ORDER BY sequence"
    assert old.sql(seen) == [
        (verdict, "v1", "a-", "amount is") for verdict in ("anomaly", "anomaly", "normal")
    ]
    unsent = run_summary.since(old.table, Alerted.read(old.table.layout.alerted).events)
    assert [batch.file for batch in unsent.batches] == ["history.csv", "b.csv"]


def test_its_old_model_scores_the_next_night(released, old):
    old.land(
        "incoming/c.csv", spending(20, first=1000, wrong=3)[::-1].to_csv(index=False) + "R3,Fleet,Fuel,9e5\n"
    )
    old.set(files={"aliases": {"sum": "amount"}}).cli("run")
    assert old.models() == {"v1": "retired", "v2": "live"}
    assert old.one("SELECT count(*) FROM spend.scores") == 36
    assert old.column("SELECT id FROM spend.review_queue WHERE amount > 5000 ORDER BY id") == ["R1017", "R3"]
    assert set(contents(released)[4]) < set(contents(old)[4])


def test_it_reads_no_file_again(old):
    old.set(files={"encoding": "cp1252"}).cli("queue", "spend")
    assert [batch.read_with for batch in old.table.stored()] == [{"encoding": "cp1252"}] * 5


def test_the_upgrade_makes_a_retrain_due(old):
    old.cli("rollback", "spend", "--release")
    assert policy.retrain_due(old.table) == "the model is from an earlier release"
    old.run()
    assert old.models()["v3"] == "live" and policy.retrain_due(old.table) is None
    assert old.learned_as_normal() == {f"R{number}" for number in [*range(300), 1018]} - {"R7"}


def test_each_write_of_the_upgrade_may_fail(released, tmp_path):
    def outcome(site):
        warehouse.prepare(site.table.project)
        records = (file for file in site.table.layout.path.rglob("*.json") if file.name != "alerted.json")
        stored = {file.relative_to(site.root): file.read_bytes() for file in records}
        return (
            contents(site),
            site.sql("FROM spend.verdicts"),
            stored,
            Alerted.read(site.table.layout.alerted),
        )

    undisturbed = copy(released, tmp_path / "undisturbed")
    with full_disk(at=None) as writes:
        expected = outcome(undisturbed)
    for at in range(next(writes)):
        site = copy(released, tmp_path / str(at))
        with full_disk(at), pytest.raises((OSError, duckdb.Error)):
            warehouse.prepare(site.table.project)
        assert outcome(site) == expected, f"write {at}"
    assert at > 20


def test_a_read_only_copy_says_that_it_needs_the_upgrade(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # root may write anywhere
    assert "writable copy" in old.cli("queue", "spend", code=1)


def test_the_open_flags_become_findings_that_can_be_reviewed(old):
    shown = old.cli("queue", "spend")
    open_rows = old.sql("SELECT _finding, _row_id FROM spend.review_queue ORDER BY ALL")
    findings = "FROM spend.findings JOIN spend.finding_rows USING (_finding) WHERE state = 'open'"
    assert old.sql(f"SELECT _finding, _row_id {findings} ORDER BY ALL") == open_rows != []
    assert (
        old.one("SELECT bool_and(priority BETWEEN 0 AND 100) FROM spend.findings")
        and open_rows[0][0] in shown
    )
    old.cli("review", "spend", "normal", *{finding for finding, _ in open_rows})
    assert "is empty" in old.cli("queue", "spend")
