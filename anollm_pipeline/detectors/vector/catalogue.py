"""The thirty detectors that work on vectors: where each one lives and what it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# The training rows that a detector gets under cross-validation, as in Xu et al. (2023).
Group = Literal["contaminated", "normal", "labelled"]

_PYOD = "pyod.models"
_FIXED = f"{__package__}.pyod_fixes"
_FIXED_DEEP = f"{__package__}.pyod_deep_fixes"
_OWN = f"{__package__}.networks"
# A tree measures each row on its own. A brute-force search breaks ties by rounding errors that vary by batch.
_TREE = {"algorithm": "ball_tree"}
# The vectors are scaled already, and PyOD would divide a constant column by 1e-8.
_AS_GIVEN = {"preprocessing": False, "verbose": 0}
# PyOD's tanh levels off, so that a far row would score no higher than a near one.
_UNBOUNDED = {"activation_hidden_gen": "relu", "activation_hidden_disc": "relu"}


@dataclass(frozen=True)
class Entry:
    path: str  # of a class with `fit` and `decision_function`
    group: Group = "contaminated"
    options: Mapping[str, Any] = field(default_factory=dict)  # where we depart from the class's defaults
    max_rows: int = 100_000  # it learns from a seeded sample of a larger table
    min_anomalies: int = 0
    distinct: bool = False  # repeated rows would be each other's neighbours, at a distance of zero


CATALOGUE: dict[str, Entry] = {
    "abod": Entry(f"{_FIXED}.ABOD", options=_TREE, max_rows=20_000, distinct=True),
    "alad": Entry(f"{_FIXED_DEEP}.ALAD", options=_UNBOUNDED),
    "anogan": Entry(f"{_PYOD}.anogan.AnoGAN", max_rows=2_000),
    "autoencoder": Entry(f"{_PYOD}.auto_encoder.AutoEncoder", options=_AS_GIVEN),
    "cblof": Entry(f"{_FIXED}.CBLOF"),
    "cof": Entry(f"{_FIXED}.COF", max_rows=20_000, distinct=True),
    "copod": Entry(f"{_FIXED}.COPOD"),
    "deepsad": Entry(f"{_OWN}.deepsad.DeepSAD", "labelled"),
    "deepsvdd": Entry(f"{_PYOD}.deep_svdd.DeepSVDD", options={"verbose": 0}, max_rows=20_000),
    "devnet": Entry(f"{_FIXED_DEEP}.DevNet", "labelled", min_anomalies=1),
    "dte": Entry(f"{_OWN}.dte.DTE", "normal"),
    "ecod": Entry(f"{_FIXED}.ECOD"),
    "gmm": Entry(f"{_PYOD}.gmm.GMM"),
    "goad": Entry(f"{_OWN}.goad.GOAD", "normal"),
    "hbos": Entry(f"{_PYOD}.hbos.HBOS"),
    "icl": Entry(f"{_OWN}.icl.ICL", "normal"),
    "iforest": Entry(f"{_PYOD}.iforest.IForest"),
    "kde": Entry(f"{_PYOD}.kde.KDE", max_rows=10_000),
    "knn": Entry(f"{_PYOD}.knn.KNN"),
    "lof": Entry(f"{_PYOD}.lof.LOF", "normal", _TREE, distinct=True),
    "lunar": Entry(f"{_FIXED_DEEP}.LUNAR", "normal", max_rows=20_000),
    "neutral": Entry(f"{_OWN}.neutral.NeuTraL", "normal"),
    "ocsvm": Entry(f"{_PYOD}.ocsvm.OCSVM", "normal", max_rows=20_000),
    "pca": Entry(f"{_PYOD}.pca.PCA"),
    "prenet": Entry(f"{_OWN}.prenet.PReNet", "labelled", min_anomalies=1),
    "rca": Entry(f"{_OWN}.rca.RCA"),
    "repen": Entry(f"{_OWN}.repen.REPEN"),
    "slad": Entry(f"{_OWN}.slad.SLAD", "normal"),
    "vae": Entry(f"{_FIXED_DEEP}.VAE", options=_AS_GIVEN, max_rows=20_000),
    "xgbod": Entry(f"{__package__}.xgbod.XGBOD", "labelled", max_rows=5_000, min_anomalies=2),
}
