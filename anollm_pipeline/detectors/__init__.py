"""Every detector by name: the language model, and the thirty that it is compared with."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from anollm_pipeline.detectors.vector.catalogue import CATALOGUE
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.settings import ModelSettings, Role

if TYPE_CHECKING:
    from anollm_pipeline.detectors.base import Detector

NAMES = ("anollm", *CATALOGUE)


def check_table_detector(name: str) -> None:
    """Refuse a detector that is unknown or not installed."""
    if name not in NAMES:
        raise UserError(f'There is no detector "{name}".{did_you_mean(name.lower(), NAMES)}')
    if name == "xgbod" and find_spec("xgboost") is None:
        raise UserError('The detector "xgbod" needs XGBoost. Run: pip install "anollm-pipeline[xgbod]"')


def make_detector(settings: ModelSettings, columns: Mapping[str, Role] | None = None) -> Detector:
    """The untrained detector that the settings name."""
    return detector_class(settings.detector)(columns=columns, **settings.model_dump())


def load_detector(folder: str | Path) -> Detector:
    """The saved detector in a folder, whichever kind it is."""
    from anollm_pipeline.detectors.manifest import Manifest

    return detector_class(Manifest.read(Path(folder)).settings.detector).load(folder)


def detector_class(name: str) -> type[Detector]:
    """Imports it, which for the language model takes seconds."""
    check_table_detector(name)
    if name == "anollm":
        from anollm_pipeline.detectors.anollm.detector import AnoLLM

        return AnoLLM
    from anollm_pipeline.detectors.vector.detector import VectorDetector

    return VectorDetector
