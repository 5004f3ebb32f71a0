"""Each signal against the same figure worked out plainly."""

from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.consensus import Consensus
from anollm_pipeline.evidence.signals.labels import Resemblance
from anollm_pipeline.evidence.signals.meaning import Meaning
from anollm_pipeline.evidence.signals.number_neighbours import LogNeighbours, NumberNeighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import softplus
from anollm_pipeline.evidence.signals.spelling import Spelling
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness
from anollm_pipeline.migrations.models import retired
from anollm_pipeline.migrations.models.retired import Neighbours
from anollm_pipeline.model.network.predictor import Prediction
from anollm_pipeline.model.network.topics import Texts
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.profile.counts import Counts
from tests.model.expenses import quick

RNG = np.random.default_rng(0)
KIND, SHOP, AMOUNT, WEIGHT = range(4)
TOWNS = ["".join(RNG.choice(list("bcdfgklmnprstv"), 7)) for _ in range(300)]


def purchases(count):
    kinds = RNG.choice(["fuel", "hotel"], count)
    shops = [
        f"{TOWNS[n % 300]} {'garage' if kind == 'fuel' else 'inn'}"
        for kind, n in zip(kinds, RNG.zipf(1.4, count), strict=True)
    ]
    amounts = np.where(kinds == "fuel", 50, 400) * RNG.lognormal(0, 0.2, count)
    return pd.DataFrame(
        {"kind": kinds, "shop": shops, "amount": amounts.round(2), "weight": RNG.normal(9, 2, count)}
    )


HISTORY, LATER = purchases(600), purchases(200)


@pytest.fixture(scope="module")
def encode():
    model = quick(HISTORY, steps=5, columns={"shop": "category"})

    def encode(rows):
        typed = model.schema_.apply(rows)
        return model.scorer_.encode(Cells(typed))

    return encode


def row(**cells):
    return LATER[:1].assign(**cells)


def fitted(kind, encode):
    return kind.fit(encode(HISTORY), encode(LATER))[0]


def with_losses(rows, losses):
    prediction = Prediction(losses, rows.prediction.states)
    rows = rows.take(slice(None))
    rows.predictor, rows._worked_out = SimpleNamespace(read=lambda table: prediction), {}
    return rows


def measured(signal, rows, *kinds):
    """[rows, fields]: the sum of a signal's parts, or of some kinds of them."""
    found = rows.zeros()
    for part in signal.measure(rows):
        found[:, part.fields] += part.evidence * (part.kind in (kinds or [part.kind]))
    return found


def test_surprise_is_the_loss_beyond_a_numbers_median_and_a_categorys_own_rarity(encode):
    rows = encode(row(kind="fuel"))
    outcomes = rows.profile.categories[KIND]
    rarity = -np.log(outcomes.shares[outcomes.places["fuel"]])
    found = measured(
        Surprise(np.full(4, 3.0)), with_losses(rows, np.array([[[rarity, 1, 3, 13]]])), "surprise"
    )[0]
    np.testing.assert_allclose(
        found[[KIND, AMOUNT, WEIGHT]], softplus(np.array([0, 0, 10.0])) ** 1.5, rtol=1e-3
    )


def test_remoteness_is_the_squared_distance_from_the_median_but_less_if_the_row_accounts_for_it(encode):
    signal = Remoteness(np.zeros(4), np.zeros(4))
    surprising, expected = (
        with_losses(encode(row(weight=29.0)), np.full((1, 1, 4), loss)) for loss in (9.0, 0.0)
    )
    assert measured(signal, surprising)[0, WEIGHT] == pytest.approx(surprising.targets[0, WEIGHT] ** 2)
    assert measured(signal, expected)[0, WEIGHT] == 16


def three_nearest(history, rows):
    return np.sort(cdist(rows, history, "sqeuclidean"), axis=1)[:, :3].mean(1)


def test_neighbours_are_the_three_nearest_rows_by_bins_and_common_categories(encode):
    history, rows = encode(HISTORY), encode(LATER)

    def points(part):
        shops = np.flatnonzero(part.profile.categories[SHOP].shares >= 0.01)
        common = [part.targets[:, [KIND]] == [1, 2], part.targets[:, [SHOP]] == shops]
        return np.column_stack([*common, part.targets[:, AMOUNT:]])

    found = measured(Neighbours(retired._points(history, ())[0]), rows).sum(1)
    np.testing.assert_allclose(found, three_nearest(points(history), points(rows)), atol=1e-4)


@pytest.mark.parametrize("kind", [NumberNeighbours, LogNeighbours])
def test_number_neighbours_are_standardised_and_on_logs_also_whitened(kind, encode):
    history, rows = (part[["amount", "weight"]].to_numpy() for part in (HISTORY, LATER))
    if kind is LogNeighbours:
        history, rows = np.log1p(history), np.log1p(rows)
    history, rows = ((part - history.mean(0)) / history.std(0) for part in (history, rows))
    inverse = np.linalg.inv(np.cov(history.T) + 0.1 * np.eye(2)) if kind is LogNeighbours else np.eye(2)
    root = np.linalg.cholesky(inverse)
    found = measured(fitted(kind, encode), encode(LATER)).sum(1)
    np.testing.assert_allclose(found, three_nearest(history @ root, rows @ root), atol=1e-4)


def test_a_pair_that_was_never_seen_counts_by_its_smoothed_chance(encode):
    shop = HISTORY["shop"][HISTORY["kind"] == "fuel"].mode()[0]
    found = measured(fitted(Pairs, encode), encode(row(kind="hotel", shop=shop)))
    combinations = HISTORY[["kind", "shop"]].drop_duplicates()
    chance = np.mean(combinations["kind"] == "hotel") / ((HISTORY["shop"] == shop).sum() + 1)
    misfit = np.log(np.mean(HISTORY["kind"] == "hotel") / chance)
    assert found[0, KIND] == pytest.approx(softplus(misfit) ** 2)


@pytest.mark.parametrize("kind", [Pairs, Consensus])
def test_in_context_a_row_is_judged_as_if_all_the_others_were_history(kind, encode):
    signal, rows = fitted(kind, encode), pd.concat([LATER, row(kind="fuel", shop=f"{TOWNS[1]} inn")])
    together = signal.with_context(Counts.total(signal.summarize(encode(rows))), includes_rows=True)
    apart = signal.refit(encode(pd.concat([HISTORY, LATER])))
    np.testing.assert_allclose(
        measured(together, encode(rows))[-1], measured(apart, encode(rows[-1:]))[0], rtol=1e-3
    )


def test_consensus_is_the_log_of_how_many_rows_say_otherwise(encode):
    shop = HISTORY["shop"][HISTORY["kind"] == "fuel"].mode()[0]
    signal, rows = (
        fitted(Consensus, encode),
        encode(pd.concat([row(kind=kind, shop=shop) for kind in ("fuel", "rail")])),
    )
    np.testing.assert_allclose(
        measured(replace(signal, firm=()), rows, "dissent")[:, KIND],
        [0, np.log1p((HISTORY["shop"] == shop).sum() / 0.5)],
    )
    assert signal.remarks(rows, KIND, np.array([1])).iloc[0].tolist() == ["fuel", "shop"]


def test_an_amount_counts_by_its_distance_from_its_groups_median_on_a_log_scale(encode):
    signal = replace(fitted(Amounts, encode), tails=(1, 1))
    median = HISTORY["amount"][HISTORY["kind"] == "fuel"].median()
    rows = encode(pd.concat([row(kind="fuel", amount=median * factor) for factor in (1, 100, 0.01)]))
    usual, large, small = measured(signal, rows, "high_amount", "low_amount")[:, AMOUNT]
    assert usual < 0.01 and large == pytest.approx(small, rel=0.01)
    assert large == pytest.approx(2.5 * np.log1p((np.log(100) / 0.2) ** 2 / 4), rel=0.06)


def test_an_amount_counts_by_how_many_times_its_partys_largest_it_is(encode):
    signal = fitted(Amounts, encode)
    own = HISTORY[HISTORY[signal.largest.by] == HISTORY[signal.largest.by][0]]
    rows = encode(pd.concat([own[:1].assign(amount=own["amount"].max() * factor) for factor in (1, 10, 100)]))
    largest, tenfold, hundredfold = measured(signal, rows, "over_largest")[:, AMOUNT]
    assert largest == 0 < tenfold == pytest.approx(hundredfold / 2)


def test_a_slip_counts_by_the_odds_against_an_honest_new_value_so_near(encode):
    signal, meant = fitted(Spelling, encode), HISTORY["shop"].mode()[0]
    rows = encode(pd.concat([row(shop=shop) for shop in (meant, "a wholly new name", meant[1:])]))
    counts = HISTORY["shop"].value_counts()
    known = counts[counts >= 2]
    near_rate = 0.25 / (len(known) + 30)
    odds = np.log(len(known) / ((counts == 1).sum() + 1) / near_rate * np.sqrt(counts[meant] * known.mean()))
    np.testing.assert_allclose(measured(signal, rows)[:, SHOP], [0, 0, softplus(odds - 2.5)])
    assert signal.remarks(rows, SHOP, np.array([2]))["expected"][0] == meant


def test_a_new_name_is_expected_in_the_rows_of_the_names_like_it(encode):
    signal = fitted(Meaning, encode)
    signal = replace(signal, partners=[partner for partner in signal.partners if partner.field == KIND])
    rows = encode(pd.concat([row(kind=kind, shop="Royal inn") for kind in ("hotel", "fuel")]))
    weights = softmax(12 * signal._cosines(rows, ["royal inn"])[:, 0].numpy())
    is_inn = np.array([name.endswith("inn") for name in signal.names])
    misfits = [np.log((like.mean() + 1e-4) / (weights @ like + 1e-4)) for like in (is_inn, ~is_inn)]
    np.testing.assert_allclose(measured(signal, rows)[:, SHOP], softplus(np.array(misfits)), rtol=1e-3)
    assert misfits[0] < 0 < 1 < misfits[1]
    assert not measured(signal, encode(HISTORY)).any()


def test_a_text_counts_by_its_distance_from_the_mean_and_from_its_neighbours(encode):
    vectors = np.eye(3, dtype=np.float32)
    signal = TextOddness(SHOP, vectors[0], vectors, vectors[[0, 0, 0]], np.zeros(5), missing=3)
    rows = copy(encode(LATER[:3]))
    rows.texts = {SHOP: Texts(np.array([0, 1, -1]), ["usual", "odd"], vectors[:2], [[0, 1, 0], [0, 2, 0]], 5)}
    assert {part.kind: part.evidence[:, 0].tolist() for part in signal.measure(rows)} == {
        "text_spread": [0, 2, 0],
        "text_distance": [0, 1, 0],
        "text_words": [0, 0, 0],
        "no_text": [0, 0, 3],
    }


def test_resemblance_is_a_regressions_logit_put_on_the_cells_that_raise_it(encode):
    rows = encode(pd.concat([row(kind="fuel"), row(kind="hotel")]))
    coefficients = np.zeros(rows.predictor.vocabulary.starts[-1])
    coefficients[rows.profile.categories[KIND].places["hotel"]] = 4
    found = measured(Resemblance(coefficients, np.zeros(4), np.array([0.0, 2.0])), rows)
    np.testing.assert_allclose(found.sum(1), softplus(np.array([0.0, 2.0]), 2))
    assert found[1, KIND] == pytest.approx(found[1].sum())


@pytest.mark.parametrize("seed", range(3))
def test_counts_do_not_depend_on_order_or_chunks_and_can_be_taken_back(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(2**63, size=9, dtype=np.uint64)[rng.integers(9, size=(2, 200))]
    chunks = [Counts.of(7, first[rows], second[rows]) for rows in np.array_split(rng.permutation(200), 3)]
    assert Counts.total(chunks).table.equals(Counts.of(7, first, second).table)
    assert (Counts.total(chunks) - chunks[0]).table.equals(Counts((chunks[1] + chunks[2]).table).table)
