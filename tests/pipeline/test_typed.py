import pandas as pd
import pytest

from anollm_pipeline.errors import UserError
from tests.projects import SMALL, spending

NEW = spending(20, first=1000, wrong=1)
ROLES = {"department": "category", "expense": "category", "amount": "number"}


def dated(rows, date):
    return rows.assign(day=date)


def test_an_unreadable_number_is_flagged_and_quoted(explained):
    explained.land("incoming/new.csv", NEW.assign(amount=["abc", "£1,234.50", "", "inf", *NEW["amount"][4:]]))
    explained.run()
    rows = explained.sql("SELECT amount, anomaly_flag, anomaly_reason FROM spend.scores ORDER BY id LIMIT 4")
    assert [amount for amount, _, _ in rows] == [None, 1234.5, None, None]
    assert rows[0][1] and rows[0][2].startswith('amount is "abc"')
    assert rows[3][1] and rows[3][2].startswith('amount is "inf"')
    assert explained.one("SELECT _unreadable FROM spend.typed WHERE id = 'R1000'") == {"amount": "abc"}


def test_a_change_of_role_rebuilds_the_tables_and_keeps_old_scores(explained):
    explained.land("incoming/new.csv", NEW)
    explained.run()
    figures = "SELECT id, anomaly_score, anomaly_reason, _model FROM spend.scores ORDER BY id"
    before = explained.sql(figures)
    explained.set(columns=ROLES | {"amount": "ignore"}).run()
    assert explained.sql(figures) == before
    assert explained.column("SELECT DISTINCT typeof(amount) FROM spend.scores") == ["VARCHAR"]
    assert explained.models() == {"v1": "retired", "v2": "live"}

    # The older model still reads the column as a number, from the raw text.
    explained.cli("rollback", "spend")
    explained.land("incoming/again.csv", spending(20, first=2000).assign(**NEW.drop(columns="id")))
    explained.run()
    assert [row[1] for row in explained.sql(figures)[20:]] == pytest.approx(
        [row[1] for row in before], rel=1e-5, abs=1e-3
    )


def test_a_column_that_is_gone_is_never_scored_as_missing(trained):
    trained.land("incoming/new.csv", NEW.drop(columns="expense"))
    trained.cli("rollback", "spend", "v1")
    trained.set(columns=ROLES | {"expense": "ignore"})
    assert trained.run() == []
    assert trained.states()["new.csv"] == "waiting"
    trained.cli("rollback", "spend", "--release")
    assert [scoring.model for scoring in trained.run()] == ["v2"]


def test_ignoring_a_new_column_needs_no_retrain(trained):
    trained.land("incoming/new.csv", NEW.assign(approver="Kim"))
    trained.set(columns=ROLES | {"approver": "ignore"}).run()
    assert trained.models() == {"v1": "live"}
    assert trained.one("SELECT count(approver) FROM spend.scores") == 20


def test_a_column_can_be_renamed_for_good(trained):
    trained.land("incoming/new.csv", NEW.rename(columns={"department": "team"}))
    roles = {"team": "category", "expense": "category", "amount": "number"}
    trained.set(columns=roles, files={"aliases": {"department": "team"}}).run()
    assert trained.one("SELECT count(team) FROM spend.typed") == 320
    assert trained.states()["new.csv"] == "scored"


def test_training_settles_the_order_of_day_and_month(new):
    new.land("normal/history.csv", dated(spending(100), ["25/01/2026", "03/02/2026"] * 50))
    new.land("incoming/new.csv", dated(NEW, "01/02/2026"))
    new.set(time="day").run()
    assert new.column("SELECT DISTINCT day FROM spend.scores") == [pd.Timestamp("2026-02-01")]


def test_dates_that_training_did_not_settle_hold_their_batch(new):
    new.land("normal/history.csv", dated(spending(100), "2026-01-25"))
    new.land("incoming/new.csv", dated(NEW, "01/02/2026"))
    new.run()
    message = new.one("SELECT message FROM spend.batches WHERE state = 'held'")
    assert '"day"' in message and "date_format" in message
    new.set(files={"date_format": "%m/%d/%Y"}).run()
    assert new.column("SELECT DISTINCT day FROM spend.scores") == [pd.Timestamp("2026-01-02")]


def test_awkward_names_come_back_as_typed(new):
    names = {"id": "Priority", "department": 'Dépt "is" x', "expense": "order", "amount": "a.b'c"}
    new.set(key=["Priority"], columns=None, model=SMALL)
    new.land("normal/history.csv", spending(200).rename(columns=names).assign(anomaly_score=1))
    new.land("incoming/new.csv", NEW.rename(columns=names))
    new.run()
    with new.connect() as db:
        assert db.sql("FROM spend.scores").columns[:5] == [*names.values(), "anomaly_score_in_file"]
    assert new.one("SELECT typeof(priority) FROM spend.review_queue LIMIT 1") == "DOUBLE"
    assert "R1019" in new.cli("queue", "spend")


def test_columns_may_share_names_with_the_warehouses_own_sql(new):
    names = ["flagged", "mine", "later", "typed", "verdict", "verdicts", "given", "key", "size", "filename"]
    extra = dict.fromkeys(names, "x")
    new.set(label="verdict").land("normal/history.csv", spending(100).assign(**extra | {"verdict": "no"}))
    new.land("incoming/new.csv", NEW.assign(**extra | {"verdict": "no"}))
    new.run()
    assert "R1019" in new.cli("queue", "spend")
    new.cli("review", "spend", "normal", "--where", "flagged = 'x' AND id = 'R1019'")
    new.run(retrain=True)
    assert "R1019" in new.learned_as_normal()


def test_a_misspelt_label_is_refused(new):
    new.land("normal/history.csv", spending(100).assign(is_fraud=0))
    with pytest.raises(UserError, match='Did you mean "is_fraud"'):
        new.set(label="fraud").run()


def test_times_with_an_offset_are_stored_in_utc_and_read_on_their_own_clock(new):
    days = pd.date_range("2026-01-05 09:30", periods=300, tz="America/New_York")
    new.land("normal/history.csv", dated(spending(300), days.astype(str)))
    new.land("incoming/new.csv", dated(spending(2, 1000), [f"2026-12-01 {h}:30-05:00" for h in ("09", "03")]))
    new.set(time="day", model=SMALL).run()
    [usual, odd] = new.sql("SELECT hour(day), anomaly_flag, anomaly_reason FROM spend.scores ORDER BY id")
    assert usual[:2] == (14, False)
    assert odd[:2] == (8, True) and "03:30" in odd[2]


@pytest.mark.parametrize("trained_first", [False, True])
def test_a_misspelt_column_is_refused_at_once_and_a_correction_undoes_it(new, trained_first):
    new.land("normal/history.csv", spending(100))
    if trained_first:
        new.run()
    new.land("incoming/new.csv", NEW)
    said = new.set(columns=ROLES | {"expens": "category"}).cli("run", code=1)
    assert 'has the column "expens". Did you mean "expense"' in said
    assert len(new.models()) == trained_first
    new.set(columns=ROLES).run()
    assert new.states() == {"history.csv": "learned", "new.csv": "scored"} and new.models() == {"v1": "live"}


def test_a_keys_written_form_is_checked_unless_it_is_ignored(trained):
    assert trained.table.typing().role("id") == "id"
    trained.land("incoming/new.csv", spending(300)[:1].assign(id="#REF!"))
    trained.run()
    assert "#REF!" in trained.one("SELECT anomaly_reason FROM spend.review_queue")
    trained.set(columns=ROLES | {"id": "ignore"}).run()
    assert trained.table.typing().role("id") == "ignore"
