"""Whose the published tables are, and what they may be called."""

import shutil

import pytest
import sqlalchemy as sa

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.publish import tables
from tests.projects import Site, spending


def test_a_copy_of_a_project_is_refused_until_it_takes_over(target, tmp_path):
    original = target.site
    target.land("a.csv", spending(10, 1000, wrong=1))
    target.publish()
    target.sql("CREATE VIEW @view AS SELECT id FROM @scores")
    target.site = original.copy(tmp_path / "copy")
    target.land("b.csv", spending(5, 2000))
    assert "--take-over" in target.site.cli("publish", "spend", "--all", code=1)
    assert "Up to date" in original.cli("publish", "spend") and target.count() == 10
    target.site.cli("publish", "spend", "--take-over")
    assert "another anollm project" in original.cli("publish", "spend", code=1)
    assert target.count("@view") == 15 and not target.publish().transactions
    target.check()


def test_a_table_gains_a_column_in_place_so_that_views_on_it_stay(target, monkeypatch):
    target.land("a.csv", spending(10, 1000, wrong=1))
    with monkeypatch.context() as patch:
        fewer = {name: kind for name, kind in tables._COLUMNS["verdicts"].items() if name != "note"}
        patch.setitem(tables._COLUMNS, "verdicts", fewer)
        target.publish()
    target.sql("CREATE VIEW @view AS SELECT verdict FROM @verdicts")
    target.sql("CREATE INDEX ours ON @verdicts (verdict)")
    assert target.publish().scores == 10 and not target.publish().transactions
    target.check()
    schema = "audit" if target.server else None
    assert "ours" in [
        index["name"] for index in sa.inspect(target.engine).get_indexes("spend_verdicts", schema)
    ]


def test_a_project_that_is_moved_or_restored_in_its_place_goes_on(in_sqlite, tmp_path):
    in_sqlite.land("a.csv", spending(10, 1000))
    in_sqlite.publish()
    in_sqlite.site = Site(moved := in_sqlite.site.root.rename(tmp_path / "moved"))
    assert not in_sqlite.publish().transactions
    shutil.copytree(moved.rename(tmp_path / "backup"), moved)
    assert not in_sqlite.publish().transactions


@pytest.mark.parametrize(("setting", "most"), [("prefix", 50), ("schema", 63)])
def test_postgresqls_limit_on_a_name_is_in_bytes(in_postgres, setting, most):
    name = "a" * (2 - most % 2) + "é" * ((most - 1) // 2)
    in_postgres.site.set(publish={"url_env": "ERP_URL", setting: f"{name}a"})
    with pytest.raises(UserError, match=f"publish.{setting} to one of at most {most} bytes"):
        in_postgres.publish()
    assert not in_postgres.sql("SELECT 1 FROM pg_tables WHERE tablename LIKE '%_scores'")
    in_postgres.site.set(publish={"url_env": "ERP_URL", setting: name})
    in_postgres.land("a.csv", spending(10, 1000))
    assert in_postgres.publish().scores == 10 and not in_postgres.publish().transactions
