"""Free text, read by the real sentence models."""

import numpy as np
import pandas as pd
import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.model.text_model import ENGLISH, MULTILINGUAL
from tests.model.expenses import expenses, fuel

MEMOS = {
    "Fuel": ["Diesel for the van, {}", "Filled the tank on the way to {}", "Petrol for the trip to {}"],
    "Hotels": ["Hotel room for two nights in {}", "Overnight stay in {}", "Bed and breakfast in {}"],
    "Meals": ["Lunch with the team in {}", "Sandwich and coffee in {}", "Dinner in {}"],
    "Rail": ["Train ticket to {}", "Return rail fare to {}", "Off-peak train from {}"],
}
TOWNS = ["Leeds", "York", "Bristol", "Glasgow", "Cardiff", "Derby", "Oxford", "Hull"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rows, rng = expenses(2000), np.random.default_rng(0)
    rows["memo"] = [rng.choice(MEMOS[kind]).format(rng.choice(TOWNS)) for kind in rows["kind"]]
    rows.loc[::10, "memo"] = None
    folder = tmp_path_factory.mktemp("model")
    AnoLLM("small", steps=120, context=False, columns={"memo": "text"}).fit(rows).save(folder)
    return AnoLLM.load(folder)


def test_a_text_on_another_subject_is_flagged_and_a_new_wording_is_not(model):
    rows = fuel(3, memo=["Diesel for the van, Exeter", None, "Casino chips and champagne for my birthday"])
    assert model.scorer_.text_fields.models[7].name == ENGLISH
    assert model.predict(rows).tolist() == [0, 0, 1]
    assert model.reasons(rows)[2].startswith(
        'memo is "Casino chips and champagne for my birthday" (expected text like "'
    )


def test_a_text_that_does_not_fit_its_row_is_flagged(model):
    rows = fuel(2, memo=["Petrol for the trip to York", "Overnight stay in York"])
    assert model.predict(rows).tolist() == [0, 1]
    assert model.explain(rows).loc[1].idxmax() == "memo"


def test_a_text_scores_the_same_alone_and_in_a_batch(model):
    rows = fuel(4, memo=["Dinner in Hull", "a much longer memo " * 9, None, "[SEP]"])
    alone = [model.decision_function(rows[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(alone, model.decision_function(rows), rtol=1e-4)
    assert len(model.reasons(rows[:0])) == 0


def test_a_very_long_memo_is_marked_as_cut_and_hides_no_other_column(model):
    row = fuel(memo="Diesel for the van. " * 2500, amount=1e5)
    reasons = model.assess(row).reasons
    assert reasons["column_name"][0] == "amount"
    assert model.binner_.transform(model.schema_.apply(row))["memo"][0].endswith("[…]")
    assert "[…]" in model.reasons(fuel(memo="poker " * 10_000))[0]


def test_a_text_column_with_no_text_yet():
    model = AnoLLM("small", steps=5, columns={"memo": "text"}).fit(expenses(100).assign(memo=None))
    assert model.predict(fuel(2, memo=[None, "Dinner in Hull"])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("wordings", "places", "similar", "odd"),
    [
        (
            ["Déjeuner avec l'équipe commerciale à {}", "Dîner au restaurant avec un fournisseur à {}"],
            ["Lyon", "Paris", "Nantes", "Lille", "Rennes", "Dijon"],
            "Repas de midi avec les collègues à Lyon",
            "Réparation du moteur de mon bateau personnel",
        ),
        (
            ["在{}和客户一起吃午饭", "在{}的餐厅请团队吃晚餐"],
            ["北京", "上海", "广州", "深圳", "成都", "杭州"],
            "和同事在北京用餐",
            "修理我的私人游艇发动机",
        ),
    ],
)
def test_other_languages_are_understood_with_no_setting(wordings, places, similar, odd):
    memos = [wording.format(place) for wording in wordings for place in places] * 10
    model = AnoLLM("small", steps=5, columns={"memo": "text"}).fit(pd.DataFrame({"memo": memos}))
    known, near, far = model.decision_function(pd.DataFrame({"memo": [memos[0], similar, odd]}))
    assert model.scorer_.text_fields.models[0].name == MULTILINGUAL
    assert known < near < far / 2
