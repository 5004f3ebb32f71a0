"""Finds faults in the history itself. They are left out of training, so that they do not hide their like."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from anollm_pipeline.evidence.suspects.outlying import outlying_rows
from anollm_pipeline.evidence.suspects.slips import slipped_points
from anollm_pipeline.profile.cells import Cells
from anollm_pipeline.settings import Role


def faults_in(history: Cells, roles: Mapping[str, Role], is_cleared: np.ndarray) -> pd.DataFrame:
    """The `row` and a `clause` for each. One row that a reviewer cleared clears all those of its kind."""
    none = pd.DataFrame(
        {"row": np.arange(0), "kind": pd.Series(dtype="str"), "clause": pd.Series(dtype="str")}
    )
    found = pd.concat([none, *outlying_rows(history, roles), *slipped_points(history, roles)])
    found = found.drop_duplicates("row", keep="last")
    return found.loc[~found["kind"].isin(found["kind"][is_cleared[found["row"]]]), ["row", "clause"]]
