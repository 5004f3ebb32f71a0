import os
from functools import partial
from types import SimpleNamespace

import pytest
import skops.io
import torch
from pyod.models.knn import KNN

from anollm_pipeline.detectors.vector.storage import load_estimator
from anollm_pipeline.errors import UserError


@pytest.mark.parametrize("stowaway", [os.system, partial(print, "hello"), torch.load, SimpleNamespace()])
def test_a_file_that_names_anything_but_a_detectors_parts_is_refused(stowaway, tmp_path):
    estimator = KNN()
    estimator.decision_function = stowaway
    skops.io.dump(estimator, tmp_path / "estimator.skops")
    with pytest.raises(UserError, match="could run code"):
        load_estimator(tmp_path / "estimator.skops")
