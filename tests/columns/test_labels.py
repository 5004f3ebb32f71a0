import pandas as pd
import pytest

from anollm_pipeline.columns.labels import read_labels
from anollm_pipeline.errors import UserError


def test_labels():
    assert read_labels(pd.Series(["TRUE", " no", "1.0", 0, None, "", True]), "y").tolist() == [
        1,
        0,
        1,
        0,
        -1,
        -1,
        1,
    ]
    with pytest.raises(UserError, match='"y" has 1 cell'):
        read_labels(pd.Series(["1", "perhaps"]), "y")
