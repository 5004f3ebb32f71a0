import pytest

from anollm_pipeline.pipeline.intake import raw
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
