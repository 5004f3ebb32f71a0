import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anollm_pipeline.bench.protocol import Protocol
from anollm_pipeline.bench.sets import LabelledRows
from anollm_pipeline.errors import UserError


def labelled(normal=1000, anomalies=100, training_file=0):
    positions = np.arange(normal + anomalies)
    frame = pd.DataFrame({"x": positions})
    return LabelledRows(frame, positions >= normal, np.full(len(frame), ""), positions < training_file)


def counts(protocol, rows, group="normal"):
    """Training: normal, labelled and hidden. Test: normal and anomalies."""
    split = protocol.split(rows, 0, 0, group)
    train, test = rows.is_anomaly[split.train], rows.is_anomaly[split.test]
    return (~train).sum(), split.labelled.sum(), (train & ~split.labelled).sum(), (~test).sum(), test.sum()


@pytest.mark.parametrize(
    ("options", "group", "expected"),
    [
        ({}, "labelled", (500, 0, 0, 500, 100)),
        ({"max_train": 100, "max_test": 50}, "normal", (100, 0, 0, 50, 100)),
        ({"labels": 20}, "normal", (500, 20, 0, 500, 80)),
        ({"contamination": 0.05, "max_train": 380}, "normal", (380, 0, 20, 500, 80)),
        ({"contamination": 0.4, "labels": 10}, "normal", (500, 10, 40, 500, 50)),
        ({"sample": 110}, "normal", (50, 0, 0, 50, 10)),
        ({"folds": 10}, "contaminated", (900, 0, 90, 100, 10)),
        ({"folds": 10}, "normal", (900, 0, 0, 100, 10)),
        ({"folds": 10}, "labelled", (900, 90, 0, 100, 10)),
        ({"folds": 10, "labels": 20}, "labelled", (900, 20, 70, 100, 10)),
        ({"folds": 10, "max_train": 90}, "contaminated", (90, 0, 9, 100, 10)),
    ],
)
def test_who_gets_which_rows(options, group, expected):
    assert counts(Protocol(**options), labelled(), group) == expected


def test_a_fixed_pair_trains_on_its_training_file():
    split = Protocol().split(labelled(training_file=700), 3, 0, "normal")
    assert (split.train.tolist(), split.test.tolist()) == (list(range(700)), list(range(700, 1100)))


def test_a_cap_on_test_rows_is_weighted():
    assert Protocol(max_test=50).split(labelled(), 0, 0, "normal").normal_weight == 10


def test_folds_test_each_row_once():
    tests = [Protocol(folds=3).split(labelled(), 0, fold, "normal").test for fold in range(3)]
    assert sorted(np.concatenate(tests)) == list(range(1100))


def test_a_set_with_no_anomalies_is_refused():
    with pytest.raises(UserError, match="both normal rows and anomalies"):
        Protocol().split(labelled(anomalies=0), 0, 0, "normal")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.builds(
        Protocol,
        folds=st.none() | st.integers(2, 5),
        max_train=st.none() | st.integers(1, 99),
        max_test=st.none() | st.integers(1, 99),
        labels=st.none() | st.integers(0, 30),
        contamination=st.floats(0, 0.49),
    ),
    st.builds(labelled, st.integers(20, 90), st.integers(1, 30), st.integers(0, 10)),
    st.integers(0, 9),
)
def test_no_test_row_trains_and_every_detector_gets_the_same_test(protocol, rows, seed):
    splits = [protocol.split(rows, seed, 0, group) for group in ("contaminated", "normal", "labelled")]
    for split in splits:
        assert not set(split.train) & set(split.test)
        assert rows.is_anomaly[split.train][split.labelled].all()
        assert np.array_equal(split.test, splits[0].test)


def test_folds_of_a_set_with_no_normal_row_are_refused():
    with pytest.raises(UserError, match="both normal rows and anomalies"):
        Protocol(folds=2).split(labelled(normal=0), 0, 0, "normal")
