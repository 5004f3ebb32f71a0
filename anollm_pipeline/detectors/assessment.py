"""A batch's scores, reasons and findings, as `Detector.assess` gives them."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from anollm_pipeline.evidence.reasons import REASON_TYPES
from anollm_pipeline.evidence.scored import Scored
from anollm_pipeline.findings.batch import Findings
from anollm_pipeline.findings.calibration import Calibration


@dataclass(frozen=True)
class Assessment:
    scores: pd.DataFrame  # with the rows' index: anomaly_score, _percentile, _flag and _reason, and priority
    reasons: pd.DataFrame  # each row's top columns, as in REASON_TYPES
    findings: pd.DataFrame  # as `Detector.findings` gives them
    folded: pd.DataFrame  # the findings that are shown within one of those, whose place is `folded_into`

    @classmethod
    def of(
        cls, scored: Scored, found: Findings, calibration: Calibration, index: pd.Index | None = None
    ) -> Self:
        columns = {
            "anomaly_score": scored.scores,
            "anomaly_percentile": calibration.percentile(scored.scores),
            "anomaly_flag": found.rows["anomaly_flag"].array,
            "anomaly_reason": found.rows["reason"].fillna(scored.sentences).array,
            "priority": found.rows["priority"].array,
        }
        return cls(
            pd.DataFrame(columns, index=index),
            scored.reasons[list(REASON_TYPES)],
            found.frame(),
            found.folded_frame(),
        )
