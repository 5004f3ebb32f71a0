import pytest

from anollm_pipeline.pipeline.intake import raw
from anollm_pipeline.pipeline.score import backlog
from tests.projects import spending


def test_a_backlog_scores_as_its_batches_would_alone(explained, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_ROWS", 16)
    alone = explained.copy(tmp_path / "alone")
    for number, rows in enumerate([3, 0, 1, 40, 5, 5, 30, 2]):
        for site in explained, alone:
            site.land(f"incoming/{number}.csv", spending(rows, first=1000 + 100 * number, wrong=min(rows, 1)))
        alone.run()
    assert [found.rows for found in explained.run()] == [3, 0, 1, 40, 5, 5, 30, 2]
    exact = (
        "SELECT id, _batch, anomaly_flag, column_name FROM spend.scores JOIN spend.reasons USING (_row_id)"
    )
    assert explained.sql(f"{exact} ORDER BY ALL") == alone.sql(f"{exact} ORDER BY ALL")
    scores = "SELECT anomaly_score FROM spend.scores ORDER BY id"
    assert explained.column(scores) == pytest.approx(alone.column(scores), rel=1e-5, abs=1e-4)


def test_a_long_backlog_shares_calls_to_the_model_and_keeps_each_batchs_own_findings(
    explained, tmp_path, monkeypatch
):
    alone, calls, score_rows = explained.copy(tmp_path / "alone"), [], backlog.score_rows
    files = [
        spending(rows, first=1000 + 100 * n, wrong=min(rows, n)) for n, rows in enumerate([30, 0, 2, 40, 25])
    ]
    files[3] = files[3].assign(department="Renamed")
    for site in explained, alone:
        for number, rows in enumerate(files):
            site.land(f"incoming/{number}.csv", rows)
    alone.run()
    monkeypatch.setattr(backlog, "LEAST_BATCHES", 3)
    monkeypatch.setattr(
        backlog, "score_rows", lambda *given: calls.append(len(given[2])) or score_rows(*given)
    )
    explained.run()
    assert calls == [97]
    for query in (
        "SELECT id, anomaly_flag, anomaly_reason FROM spend.scores",
        "SELECT _row_id, rank, column_name, expected FROM spend.reasons",
        'SELECT _finding, _batch, kind, "rows", reason FROM spend.findings',
    ):
        assert explained.sql(f"{query} ORDER BY ALL") == alone.sql(f"{query} ORDER BY ALL")
    assert {"change"} < set(explained.column("SELECT kind FROM spend.findings"))
