"""Plain methods to compare with, which use none of the product's code but its reader of sentences."""

import numpy as np
import pandas as pd
from pyod.models.knn import KNN
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from anollm_pipeline.model.text_model import TextModel
from anollm_pipeline.settings import ModelSettings
from benchmarks.score.tables import Trial


def _knn(trial: Trial, transform=None) -> np.ndarray:
    scale = make_pipeline(SimpleImputer(strategy="median"), FunctionTransformer(transform), StandardScaler())
    both = pd.concat([trial.history, trial.rows], ignore_index=True)
    numbers = both.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    both = pd.get_dummies(both.assign(**numbers), dtype=float).to_numpy(float)
    known, new = np.split(both, [len(trial.history)])
    return KNN().fit(scale.fit_transform(known)).decision_function(scale.transform(new))


def on_numbers(trial: Trial) -> dict[str, np.ndarray]:
    return {"KNN": _knn(trial), "signed-log KNN": _knn(trial, lambda x: np.sign(x) * np.log1p(np.abs(x)))}


def on_text(trial: Trial, cache: str) -> dict[str, np.ndarray]:
    codes, texts = pd.factorize(pd.concat([trial.history, trial.rows]).iloc[:, 0].fillna(""))
    settings = ModelSettings(text_cache=cache)
    vectors = TextModel.choose(settings, list(texts)).embed_distinct(list(texts))[codes]
    known, new = np.split(vectors, [len(trial.history)])
    return {"KNN": KNN().fit(known).decision_function(new), "mean sentence vector": -new @ known.mean(0)}
