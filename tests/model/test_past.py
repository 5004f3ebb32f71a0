"""The cells that tell the network what came before a row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from anollm_pipeline import AnoLLM
from anollm_pipeline.columns.schema import Schema
from anollm_pipeline.detectors.anollm.binning import fit_binner
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from anollm_pipeline.profile.habits import Habits
from anollm_pipeline.profile.past import Past
from anollm_pipeline.profile.steps import Steps
from anollm_pipeline.settings import ModelSettings
from tests.model.expenses import quick
from tests.model.parties import CLAIM_ROLES, ROUTE, claims, payments

PAYMENTS = payments(1500)


def cells(frame, **roles):
    return Cells(Schema.draft(frame, roles).apply(frame))


def told(past, rows):
    return pd.DataFrame({name: values for _, name, values in past.before(rows)})


def names(frame, roles={}, **settings):  # noqa: B006
    schema = Schema.draft(frame, roles)
    return [
        field.name for field in fit_binner(schema, schema.apply(frame), ModelSettings(**settings)).past_fields
    ]


def losses(model, name, frame, earlier=None):
    rows = model.schema_.apply(frame)
    scorer = model.scorer_.with_context(model.context_of(rows, earlier) or Counts.total([]))
    field = [field.name for field in model.binner_.fields].index(name)
    return scorer.encode(Cells(rows)).prediction.losses[..., field].mean(0)


@pytest.fixture(scope="module")
def model():
    return quick(PAYMENTS, steps=150)


def test_a_partys_habits_come_from_its_earlier_days_alone():
    frame = pd.DataFrame(
        [
            ("2026-01-01 09:00", "A", 100.0),
            ("2026-01-01 17:00", "a ", 400.0),
            ("2026-01-03 12:00", "B", 7.0),
            ("2026-01-11 12:00", "A", None),
            ("2026-03-02 12:00", "A", 1e6),
            ("2026-03-03 12:00", None, 5.0),
            (None, "A", 5.0),
            ("2027-06-01 12:00", "A", 5.0),
        ],
        columns=["at", "card", "amount"],
    )
    rows = cells(frame, at="time", card="category", amount="number")
    found = told(Past.fit([Habits.fit(rows, "card", "at", {"amount": 1})], rows), rows)
    none = np.nan
    np.testing.assert_allclose(
        found["usual amount"], [none, none, none, 200, 200, none, none, none], rtol=0.05
    )
    np.testing.assert_array_equal(found["rows lately"], [0, 0, 0, 2, 0, none, none, 0])
    np.testing.assert_array_equal(found["time since its last"], [none, none, none, 10, 50, none, none, none])


def test_the_past_is_the_same_however_rows_are_split_between_history_and_context():
    rows = cells(PAYMENTS)
    sources = [Habits.fit(rows, "card", "date", {"amount": 1})]
    whole = Past.fit(sources, rows)
    early = Past.fit(sources, rows.take(PAYMENTS["date"] < "2026-02-01"))
    late = np.random.default_rng(0).permutation(np.flatnonzero(PAYMENTS["date"] >= "2026-02-01"))
    chunks = Counts.total(early.summarize(rows.take(part)) for part in np.array_split(late, 3))
    expected = told(whole, rows)
    assert expected.notna().mean().min() > 0.7
    pd.testing.assert_frame_equal(told(early.with_context(chunks), rows), expected)
    # Rows of the history that are scored again count once.
    pd.testing.assert_frame_equal(told(early.with_context(early.summarize(rows)), rows), expected)


def test_a_model_keeps_the_latest_rows_of_a_long_history(monkeypatch):
    monkeypatch.setattr("anollm_pipeline.profile.past._MOST_ROWS", 500)
    rows = cells(PAYMENTS.sample(frac=1, random_state=0))
    past = Past.fit([Habits.fit(rows, "card", "date", {"amount": 1})], rows)
    assert past.history.table["count"].sum() == 500
    known = told(past, cells(PAYMENTS))["usual amount"].notna()
    assert not known[:950].any() and known[-100:].mean() > 0.9


@pytest.mark.parametrize("order", ["line", "at"])
def test_steps_follow_the_line_numbers_or_the_times_whatever_the_order_of_rows(order):
    frame = claims(40).assign(at=lambda rows: pd.Timestamp("2026-01-05") + pd.to_timedelta(rows.index, "h"))
    frame = frame[["claim", order, "step", "office"]].sample(frac=1, random_state=0)
    rows = cells(frame, claim="id", step="category", office="category")
    [steps] = Steps.find(rows, "claim", "at" if order == "at" else None, ["office", "step"])
    assert (steps.column, steps.order) == ("step", order)
    found = told(Past.fit([steps], rows), rows).set_axis(frame.index).sort_index().astype("str")
    by_claim = frame.sort_index().groupby("claim")["step"]
    for back, name in enumerate(found, 1):
        assert found[name].fillna("").tolist() == by_claim.shift(back).fillna("").tolist()


def test_which_tables_have_a_past():
    said = ["usual amount", "spread of amounts", "rows lately", "time since its last"]
    assert names(PAYMENTS) == [f"card ({each})" for each in said]
    assert names(PAYMENTS, amount="") == [f"card ({each})" for each in said[2:]]
    assert names(claims(60), CLAIM_ROLES) == ["step (step before)", "step (2 steps before)"]
    assert not names(claims(60).drop(columns="line"), {"claim": "id"})  # its rows have no order
    assert not any(names(PAYMENTS.drop(columns=name)) for name in PAYMENTS)
    assert not names(PAYMENTS, context=False) and not names(PAYMENTS, preset="paper")
    assert names(PAYMENTS.assign(**{"card (rows lately)": "x"}))[2] == "card (rows lately)'"


def test_a_card_that_is_newer_than_the_model_is_judged_by_its_own_habits(model):
    new = payments(900, seed=1, start="2026-03-02", first_card=500)
    earlier, rows = new[:600], new[600:].copy()
    is_wrong = np.arange(len(rows)) % 10 == 0
    rows.loc[is_wrong, "amount"] *= 5
    assert roc_auc_score(is_wrong, losses(model, "amount", rows, earlier)) > 0.9
    assert roc_auc_score(is_wrong, losses(quick(PAYMENTS, steps=150, context=False), "amount", rows)) < 0.75


def test_scores_do_not_depend_on_chunks_and_survive_saving(model, tmp_path):
    frame = payments(300, seed=2, start="2026-03-02")
    rows = model.schema_.apply(frame)
    context, scores = model.context_of(rows), model.decision_function(frame)
    parts = [model.score_typed(rows.take(part), context).scores for part in np.split(np.arange(300), [1, 40])]
    np.testing.assert_allclose(np.concatenate(parts), scores, rtol=1e-4, atol=1e-4)
    model.save(tmp_path)
    np.testing.assert_array_equal(AnoLLM.load(tmp_path).decision_function(frame), scores)
    assert list(model.explain(frame)) == list(frame) and not len(model.decision_function(frame[:0]))


def test_a_skipped_step_is_a_surprise_in_a_table_with_no_time():
    model = quick(claims(200), columns=CLAIM_ROLES, steps=150)
    rows = claims(30, seed=1, first=5000)
    rows = rows[(rows["claim"] != "C5007") | (rows["step"] != "approved")].reset_index(drop=True)
    rows["line"] = rows.groupby("claim").cumcount()
    oddest = rows.iloc[np.argmax(losses(model, "step", rows))]
    assert (oddest["claim"], oddest["step"]) == ("C5007", ROUTE[ROUTE.index("approved") + 1])
    assert np.isfinite(model.decision_function(rows.drop(columns="claim"))).all()
