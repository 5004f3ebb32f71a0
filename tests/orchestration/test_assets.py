import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from anollm_pipeline import build_definitions
from anollm_pipeline.orchestration.instance import dagster_home
from tests.orchestration.driving import checks, materialize
from tests.projects import SMALL, spending

NEW = spending(20, first=1000, wrong=2)
CHAIN = ["raw", "typed", "binned", "shards", "model", "live_model"]


def shown(result, asset):
    [event] = result.asset_materializations_for_node(f"spend__{asset}")
    return {name: value.value for name, value in event.metadata.items()}


def test_each_asset_materializes_alone_and_describes_itself(new):
    new.set(model=SMALL).land("normal/history.csv", spending(200))
    new.land("incoming/new.csv", NEW)
    instance = dg.DagsterInstance.ephemeral()
    found = {asset: shown(materialize(new, instance, asset), asset) for asset in CHAIN}
    [batch] = instance.get_dynamic_partitions("anollm_spend_batches")
    found["scores"] = shown(materialize(new, instance, "scores", partition_key=batch), "scores")
    found |= {
        asset: shown(materialize(new, instance, asset), asset)
        for asset in ("findings", "review_queue", "verdicts")
    }

    counts = {asset: metadata.get("dagster/row_count") for asset, metadata in found.items()}
    assert [counts[asset] for asset in CHAIN] == [220, 220, 200, 200, 200, 1]
    assert counts["review_queue"] == new.one("SELECT count(*) FROM spend.review_queue") >= 2
    assert counts["findings"] == new.one("SELECT count(*) FROM spend.findings") >= 1
    assert all("dagster/column_schema" in metadata for metadata in found.values())
    assert "data:image/png" in found["model"]["loss curve"]
    assert found["model"]["held-out AUC"] > 0.8 and "knn" in found["model"]["quality"]
    assert "threshold" in found["scores"]["score distribution"]
    assert "| amount |" in found["scores"]["columns behind the flags"]
    assert len(new.sql(found["scores"]["flagged rows"].strip("`sql"))) == found["scores"]["flagged"]
    for spec in build_definitions(new.root).resolve_all_asset_specs():
        assert spec.description and spec.kinds and spec.key.path[-1] in found


def test_a_worse_model_fails_its_check_and_blocks_the_promotion(explained, untaught):
    explained.set(model=untaught)
    result = materialize(explained, dg.DagsterInstance.ephemeral(), *CHAIN)
    assert "v2 is worse than v1" in checks(result)["no_worse_than_live"].description
    assert not result.success and not result.asset_materializations_for_node("spend__live_model")
    assert explained.models() == {"v1": "live", "v2": "refused"}


def test_one_run_scores_every_waiting_partition_and_checks_them(trained):
    trained.land("incoming/a.csv", spending(100, first=1000, wrong=50))
    trained.land("incoming/b.csv", spending(10, first=2000))
    trained.land("incoming/c.csv", NEW.drop(columns="amount"))
    instance = dg.DagsterInstance.ephemeral()
    result = (
        build_definitions(trained.root)
        .resolve_job_def("anollm_spend_score")
        .execute_in_process(instance=instance)
    )
    scored = trained.column("SELECT _batch FROM spend.batches WHERE state = 'scored'")
    assert (
        instance.get_materialized_partitions(dg.AssetKey(["spend", "scores"])) == set(scored)
        and len(scored) == 2
    )
    passed = {name: check.passed for name, check in checks(result).items()}
    assert passed == {
        "no_held_batches": False,
        "is_fresh": True,
        "no_problems": True,
        "rows_add_up": True,
        "no_drift": False,
    }

    trained.cli("drop", "spend", "a.csv")
    materialize(trained, instance, "typed")
    assert instance.get_dynamic_partitions("anollm_spend_batches") == scored[1:]


def test_a_job_records_verdicts(trained):
    trained.land("incoming/new.csv", NEW)
    trained.run()
    job = build_definitions(trained.root).resolve_job_def("anollm_spend_review")
    given = {"verdict": "anomaly", "where": "id = 'R1019'", "row_ids": [trained.row_id("R1018")], "note": "x"}
    no_rows = {"ops": {"spend__verdicts": {"config": {"verdict": "normal"}}}}
    assert not job.execute_in_process(run_config=no_rows, raise_on_error=False).success
    job.execute_in_process(run_config={"ops": {"spend__verdicts": {"config": given}}})
    assert trained.sql("SELECT verdict, reviewer FROM spend.verdicts") == [("anomaly", "dagster")] * 2


def test_no_cell_reaches_dagsters_storage(explained):
    explained.land("normal/more.csv", spending(50, first=500).assign(expense="Secret"))
    explained.land("incoming/new.csv", NEW.assign(amount="Secret").to_csv(index=False) + "Secret,short\n")
    assert "Secret" not in explained.cli("run")
    home = dagster_home(explained.table.project)
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file()).lower()
    assert b"columns behind the flags" in stored
    assert b"secret" not in stored and b"r1019" not in stored
    assert not dg.DagsterInstance.from_config(str(home)).telemetry_enabled


def test_cells_that_are_asked_for_stay_text(explained):
    explained.set(show_values=True).land("incoming/new.csv", NEW[:1].assign(amount="<b>![x](y)"))
    explained.run()
    result = materialize(explained, dg.DagsterInstance.ephemeral(), "review_queue")
    assert r"\<b\>!\[x\](y)" in shown(result, "review_queue")["worst rows"]


def test_tables_join_a_teams_definitions_and_follow_its_assets(trained):
    @dg.asset(key=["erp", "export"])
    def export():
        trained.land("incoming/export.csv", NEW)

    @dg.asset
    def raw(): ...

    file = trained.set(depends_on="erp/export").root / "dagster_project.toml"
    file.write_text(file.read_text() + "\n[tables.other]\n")
    everything = dg.define_asset_job("score", dg.AssetSelection.assets(["spend", "raw"]).upstream())
    team = dg.Definitions(
        assets=[export, raw],
        jobs=[everything],
        resources={"io_manager": dg.InMemoryIOManager(), "warehouse": object()},
        executor=dg.in_process_executor,
    )
    merged = dg.Definitions.merge(team, build_definitions(file))
    dg.Definitions.validate_loadable(merged)
    merged.resolve_job_def("score").execute_in_process()
    assert trained.states()["export.csv"] == "waiting"


def test_a_wrong_schedule_is_named(new):
    assert "no cron schedule" in new.set(schedule="nightly").cli("ui", code=1)


@pytest.mark.parametrize("module", ["definitions", "cli"])
def test_loading_needs_neither_torch_nor_pandas(new, module):
    code = f"import sys, anollm_pipeline.{module}; sys.exit(bool({{'torch', 'pandas'}} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], cwd=new.root, check=True)


def test_the_repositorys_own_project_loads():
    dg.Definitions.validate_loadable(build_definitions(Path(__file__).parents[2]))
