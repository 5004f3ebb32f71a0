import pytest

from anollm_pipeline import AnoLLM
from anollm_pipeline.detectors import make_detector
from anollm_pipeline.settings import ModelSettings
from tests.findings.purchases import history


@pytest.fixture(scope="session")
def knn():
    """Makes a quick detector, since schemes and changes do not depend on which it is."""
    return lambda **settings: make_detector(ModelSettings.parse({"detector": "knn", **settings}))


@pytest.fixture(scope="session")
def cards(knn):
    return knn().fit(history())


@pytest.fixture(scope="session")
def network():
    return AnoLLM("small", steps=150).fit(history())
