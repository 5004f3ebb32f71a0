import pandas as pd

from anollm_pipeline import AnoLLM


def test_real_claims_give_few_findings_that_hold_many_of_the_wrong_steps(shared_data):
    history, later = (
        pd.read_parquet(shared_data / f"business/travel_claims/{name}.parquet")
        for name in ("history", "later")
    )
    is_wrong = later.pop("is_anomaly").astype(bool)
    model = AnoLLM(preset="small", random_state=0).fit(history.drop(columns="is_anomaly", errors="ignore"))
    found = model.findings(later)
    assert len(found) <= 0.015 * len(later)
    assert is_wrong[found["rows"].explode().unique().astype(int)].sum() >= is_wrong.sum() / 4
