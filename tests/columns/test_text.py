import pandas as pd

from anollm_pipeline.columns.text import fold


def test_folding_joins_spellings_of_one_category_and_no_others():
    same = [("Development", " DEVELOPMENT "), ("Kids’\xa0Club", "kids' club"), ("ＶＲ", "vr"), ("7.0", "7")]
    apart = [("007", "7"), ("1.10", "1.1"), ("1.000", "1"), ("a b", "ab")]
    first, second = (fold(pd.Series(side)) for side in zip(*same, *apart, strict=True))
    assert (first == second).tolist() == [True] * len(same) + [False] * len(apart)
