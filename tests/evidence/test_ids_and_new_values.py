"""Wrong ids, and new values that mean much in one column and nothing in another."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.profile.trigrams import trigrams
from tests.model.expenses import quick

RNG = np.random.default_rng(5)
TOWNS = ["".join(RNG.choice(list("abdefgilmnoprstu"), 8)).title() for _ in range(60)]


def deliveries(count, first=0):
    zips = RNG.integers(120, size=count)
    return pd.DataFrame(
        {
            "parcel": [f"PX-{70_000 + 7 * n}" for n in range(first, first + count)],
            "zip": [f"{20_000 + 13 * n}" for n in zips],
            "town": [TOWNS[n // 2] for n in zips],
            "county": [f"{TOWNS[n // 20]}shire" for n in zips],
            "driver": RNG.choice(TOWNS[:8], count),
            "weight": RNG.lognormal(1, 0.3, count).round(2),
        }
    )


HISTORY, LATER = deliveries(1500), deliveries(200, first=1500)


@pytest.fixture(scope="module")
def model():
    return quick(HISTORY, steps=100, columns={"parcel": "id", "zip": "id"})


def test_a_wrong_id_that_settles_other_columns_is_blamed(model):
    rows = LATER[LATER["county"] != HISTORY["county"][0]][:20].assign(zip=HISTORY["zip"][0])
    assert (model.explain(rows).idxmax(axis=1) == "zip").mean() >= 0.9
    assert (model.decision_function(rows) > model.threshold_).all()
    assert model.reasons(rows[:1]).iloc[0].startswith(f'zip is "{HISTORY["zip"][0]}" (unusual for its ')


def test_a_key_on_another_row_counts_and_the_same_row_again_or_corrected_does_not(model):
    taken = LATER[:20].assign(parcel=HISTORY["parcel"][:20])
    again, corrected = HISTORY[:20], HISTORY[:20].assign(weight=3.0)
    found = [model.explain(rows)["parcel"] for rows in (taken, again, corrected, LATER)]
    assert found[0].median() > 3 and max(each.max() for each in found[1:]) < 0.5
    assert model.reasons(taken[:1])[0].startswith('parcel is "PX-70000" (another row in the history has it)')


def test_a_line_number_that_starts_again_in_each_file_is_no_taken_key():
    history, rows = (
        part.drop(columns="parcel").assign(line=1 + np.arange(len(part))) for part in (HISTORY, LATER)
    )
    assert quick(history, steps=5, columns={"line": "id"}).explain(rows)["line"].max() < 0.5


def test_rows_without_the_id_columns_are_scored(model):
    scores = model.decision_function(LATER.drop(columns=["parcel", "zip"]))
    assert np.mean(scores > model.threshold_) < 0.03


def test_a_new_value_counts_by_how_seldom_its_column_has_one():
    names = ["".join(RNG.choice(list("abdefgilmnoprstu"), 8)) for _ in range(3000)]
    history = pd.DataFrame({"depot": RNG.choice(names[:20], 2000), "buyer": RNG.choice(names[:2900], 2000)})
    model = quick(history.assign(weight=RNG.random(2000)), steps=20, columns={"buyer": "category"})
    found = model.explain(pd.DataFrame({"depot": names[2900:2950], "buyer": names[2950:], "weight": 0.5}))
    assert found["depot"].median() > 5 * found["buyer"].median()


@pytest.mark.parametrize("seed", range(5))
def test_texts_share_a_trigram_exactly_when_they_plainly_do(seed):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(list("ab1 2-é"), rng.integers(1, 7))) for _ in range(60)]
    padded = [f" {text.replace('2', '1')} ".encode() for text in texts]
    expected = [
        (owner, text[at : at + 3]) for owner, text in enumerate(padded) for at in range(len(text) - 2)
    ]
    keys, owners = trigrams(pd.Index(texts, dtype="str"))
    assert owners.tolist() == [owner for owner, _ in expected]
    assert (pd.factorize(keys)[0] == pd.Series([piece for _, piece in expected]).factorize()[0]).all()
