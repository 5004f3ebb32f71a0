"""Materializing is safe to repeat, and Dagster's pages agree with SQL."""

import dagster as dg
import pytest

from anollm_pipeline.orchestration.instance import open_instance
from anollm_pipeline.orchestration.refresh import NO_BATCH_YET
from tests.orchestration.driving import ALL, PARTITIONS, Sensor, checks, materialize, run_job, shown_checks
from tests.projects import KNN, Site, spending

NEW = spending(20, first=1000, wrong=2)
SCORES = "FROM spend.scores ORDER BY id"
BACKFILL = {"dagster/backfill": "abc"}


def page(instance, asset, partition=None):
    events = dg.AssetRecordsFilter(dg.AssetKey(["spend", asset]), asset_partitions=partition and [partition])
    [record] = instance.fetch_materializations(events, limit=1).records
    return {name: value.value for name, value in record.asset_materialization.metadata.items()}


@pytest.fixture
def instance():
    return dg.DagsterInstance.ephemeral()


def test_materialize_all_trains_and_scores_and_then_changes_nothing(new, instance):
    watch = Sensor(new, "watch", instance)
    watch.tick()
    assert instance.get_dynamic_partitions(PARTITIONS) == [NO_BATCH_YET]
    new.land("normal/history.csv", spending(100))
    new.land("incoming/new.csv", NEW)
    assert materialize(new, instance, *ALL, partition_key=NO_BATCH_YET).success
    assert len(scores := new.sql(SCORES)) == 20
    watch.tick()
    [batch] = instance.get_dynamic_partitions(PARTITIONS)

    def stored():
        return {file: file.stat().st_mtime_ns for file in new.table.layout.path.rglob("*.parquet")}

    before = stored()
    assert materialize(new, instance, *ALL, partition_key=batch).success
    assert stored() == before and new.models() == {"v1": "live"}

    new.land("normal/one.csv", spending(1, first=500))
    assert materialize(new, instance, *ALL, partition_key=batch).success
    assert materialize(new, instance, "scores", partition_key=batch, tags=BACKFILL).success
    assert new.models()["v2"] == "live" and new.sql(SCORES) == scores
    materialize(new, instance, "scores", partition_key=batch)
    assert (
        new.column("SELECT DISTINCT _model FROM spend.scores")
        == [page(instance, "scores", batch)["model"]]
        == ["v2"]
    )


def test_each_asset_does_only_its_own_step(trained, instance):
    trained.land("incoming/new.csv", NEW)
    materialize(trained, instance, "raw", "typed")
    assert materialize(trained, instance, "review_queue").success
    assert trained.states()["new.csv"] == "waiting"
    assert materialize(trained.set(model=KNN | {"random_state": 1}), instance, "shards", "model").success
    assert trained.models() == {"v1": "live"}


def test_a_backfill_warns_of_an_early_drift(trained, instance):
    trained.land("incoming/a.csv", spending(100, first=1000, wrong=50))
    trained.land("incoming/b.csv", spending(10, first=2000))
    run_job(trained, instance, "intake")
    for batch in instance.get_dynamic_partitions(PARTITIONS):
        materialize(trained, instance, "scores", partition_key=batch)
    assert page(instance, "review_queue")["dagster/row_count"] >= 50
    for _ in range(2):
        assert not checks(materialize(trained, instance, "review_queue"))["no_drift"].passed
    trained.land("incoming/c.csv", spending(10, first=3000))
    assert checks(run_job(trained, instance, "score"))["no_drift"].passed


def test_commands_tell_dagster(trained):
    trained.land("incoming/a.csv", NEW)
    trained.cli("run", "--retrain")
    trained.land("incoming/b.csv", NEW[15:].assign(amount=1e6))
    trained.cli("run")
    a, b = (trained.table.find_batch(name).id for name in ("a.csv", "b.csv"))
    with open_instance(trained.table.project) as instance:

        def agrees():
            rows = {
                view: trained.one(f"SELECT count(*) FROM spend.{view}") for view in ("raw", "review_queue")
            }
            return {view: page(instance, view)["dagster/row_count"] for view in rows} == rows

        assert page(instance, "scores", a)["dagster/partition_row_count"] == 15
        trained.cli("review", "spend", "anomaly", trained.row_id("R1019"))
        assert agrees() and page(instance, "verdicts")["dagster/row_count"] == 1
        assert shown_checks(instance)["rows_add_up"][0] == "SUCCEEDED"
        trained.cli("rollback", "spend")
        assert page(instance, "live_model")["model"] == "v1"
        trained.cli("drop", "spend", "b.csv")
        assert agrees() and instance.get_dynamic_partitions(PARTITIONS) == [a]
        assert page(instance, "scores", a)["dagster/partition_row_count"] == 20

        instance.add_dynamic_partitions(
            PARTITIONS, [b]
        )  # as for a backfill that was launched before the drop
        assert materialize(trained, instance, "scores", partition_key=b, tags=BACKFILL).success


def test_a_partition_with_a_files_name_is_refused_untouched(trained, instance):
    trained.land("incoming/new.csv", NEW)
    trained.run()
    trained.run(retrain=True)
    before = trained.sql(SCORES)
    instance.add_dynamic_partitions(PARTITIONS, ["new.csv"])
    [failure] = materialize(trained, instance, "scores", partition_key="new.csv").get_step_failure_events()
    batch = trained.table.find_batch("new.csv").id
    assert f"Its partition is {batch}" in failure.step_failure_data.user_failure_data.description
    assert trained.sql(SCORES) == before and instance.get_dynamic_partitions(PARTITIONS) == [batch]


def test_two_projects_with_one_table_name_keep_their_partitions(trained, tmp_path, instance):
    for site, first in (trained, 1000), (Site.new(tmp_path / "other"), 2000):
        site.land("normal/history.csv", spending(300))
        site.land("incoming/new.csv", spending(5, first))
        run_job(site, instance, "intake")
    assert len(instance.get_dynamic_partitions(PARTITIONS)) == 2


def test_the_review_job_speaks_in_the_launchpads_terms(trained, instance):
    def review(**form):
        result = run_job(
            trained, instance, "review", run_config={"ops": {"spend__verdicts": {"config": form}}}
        )
        failures = result.get_step_failure_events()
        return failures[0].step_failure_data.user_failure_data.description if failures else "recorded"

    trained.land("incoming/new.csv", NEW)
    trained.run()
    assert "Open the launchpad" in review()
    assert "all_rows: true" in (said := review(verdict="normal", where="id = 'R5'")) and "--all" not in said
    assert review(verdict="Normal", where="id IN ('R5', 'R1019')", all_rows=True) == "recorded"
    assert page(instance, "review_queue")["dagster/row_count"] == trained.one(
        "SELECT count(*) FROM spend.review_queue"
    )
