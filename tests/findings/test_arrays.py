import numpy as np
import pandas as pd
import pytest

from anollm_pipeline.findings import arrays


@pytest.mark.parametrize("size", [0, 1, 2, 300])
def test_groupings_agree_with_pandas(size):
    random = np.random.default_rng(size)
    keys, values = pd.Series(random.integers(12, size=size)), pd.Series(random.normal(size=size))
    order = arrays.order_by(keys.to_numpy())
    assert order.tolist() == np.argsort(keys.to_numpy(), kind="stable").tolist()
    places = arrays.place_in_run(arrays.run_starts(keys.to_numpy()[order]))
    assert places.tolist() == keys.groupby(keys).cumcount()[order].tolist()
    assert arrays.is_first(keys.to_numpy()).tolist() == (~keys.duplicated()).tolist()
    assert np.allclose(
        arrays.sum_by(keys.to_numpy(), values.to_numpy()), values.groupby(keys).transform("sum")
    )
    groups = [group.tolist() for group in arrays.groups_of(keys.to_numpy())]
    assert groups == [group.index.tolist() for _, group in keys.groupby(keys, sort=False)]
