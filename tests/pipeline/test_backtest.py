from anollm_pipeline.pipeline.review import backtest
from tests.findings.purchases import history
from tests.pipeline.cards import keyed


def test_a_backtest_learns_no_labelled_anomaly_and_reads_any_column_name(new, monkeypatch):
    rows = keyed(history()[::10], "H").assign(is_confirmed="yes", is_decided="no", fraud=False)
    rows.loc[rows.index[:7], "fraud"] = True
    new.set(label="fraud")
    new.land("normal/history.csv", rows)
    new.run()
    detectors, make = [], backtest.make_detector
    monkeypatch.setattr(
        backtest, "make_detector", lambda given: detectors.append(make(given)) or detectors[0]
    )
    new.cli("backtest", "spend", "--set", "model.detector=knn")
    assert len(detectors[0].history_.entries) == (rows["date"] < "2026-04-01").sum() - 7
