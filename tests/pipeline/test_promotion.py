import pytest

from tests.projects import KNN, SMALL, spending


def test_a_worse_model_is_refused_once_and_the_live_one_scores(explained, untaught):
    explained.land("incoming/new.csv", spending(10, first=1000))
    said = explained.set(model=untaught).cli("run")
    assert "v2 is worse than v1" in said
    assert explained.column("SELECT DISTINCT _model FROM spend.scores") == ["v1"]
    explained.run()
    explained.set(model=SMALL).run()
    assert explained.models() == {"v1": "live", "v2": "refused"}
    assert "v2 was refused" in explained.cli("models", "spend")

    explained.cli("rollback", "spend", "v2", "--release")
    assert explained.models() == {"v1": "retired", "v2": "live"}


def test_another_detector_is_the_users_choice(explained):
    explained.set(model={"detector": "hbos"}).run()
    assert explained.models() == {"v1": "retired", "v2": "live"}


def test_a_rollback_holds_until_it_is_released(trained):
    trained.run(retrain=True)
    assert "v1 is live" in trained.cli("rollback", "spend")
    trained.land("normal/more.csv", spending(100, first=500))
    trained.run()
    assert trained.models() == {"v1": "live", "v2": "retired"}
    trained.run(retrain=True)
    assert trained.models() == {"v1": "live", "v2": "retired", "v3": "refused"}

    trained.cli("rollback", "spend", "--release")
    trained.run()
    assert trained.one("SELECT training_rows FROM spend.models WHERE state = 'live'") == 400


def test_old_models_are_pruned_but_never_the_live_one(trained):
    trained.set(retrain={"keep_models": 2}).run(retrain=True)
    trained.cli("rollback", "spend", "v1")
    trained.set(retrain={"keep_models": 1})
    for _ in range(2):
        trained.run(retrain=True)
    layout = trained.table.layout
    for place in layout.detector, layout.shards:
        assert [model for model in trained.models() if place(model).exists()] == ["v1", "v2", "v4"]
    assert len(trained.models()) == 4
    assert "v3 was pruned" in trained.cli("rollback", "spend", "v3", code=1)


@pytest.mark.parametrize(("arguments", "said"), [([], "was live before v1"), (["v11"], 'Did you mean "v1"')])
def test_a_rollback_needs_a_model_to_go_to(trained, arguments, said):
    assert said in trained.cli("rollback", "spend", *arguments, code=1)


def test_old_scores_stand_until_someone_asks(trained):
    trained.land("incoming/a.csv", spending(10, first=1000))
    trained.land("incoming/b.csv", spending(10, first=1005))
    trained.run()
    trained.set(model=KNN | {"random_state": 1}).run()
    by_model = "SELECT _model, count(*) FROM spend.scores GROUP BY ALL ORDER BY ALL"
    assert trained.sql(by_model) == [("v1", 15)]
    trained.cli("rescore", "spend", "b.csv")
    assert trained.sql(by_model) == [("v1", 5), ("v2", 10)]
    assert "already has" in trained.cli("rescore", "spend", "b.csv")
    assert "not scored" in trained.cli("rescore", "spend", "history.csv", code=1)
