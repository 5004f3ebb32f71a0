"""Projects that are trained once, and copied for each test. Each conftest.py that needs them imports them."""

from functools import cache

import pytest

from tests.projects import KNN, SMALL, Site, spending
from tests.webhook import stand_in

__all__ = ["explained", "new", "trained", "untaught", "webhook"]


@pytest.fixture
def new(tmp_path):
    return Site.new(tmp_path / "project")


@pytest.fixture
def trained(tmp_path_factory, tmp_path):
    """With a live model that learned from 300 rows, R0 to R299."""
    return _trained(tmp_path_factory.getbasetemp(), "knn").copy(tmp_path / "project")


@pytest.fixture
def explained(tmp_path_factory, tmp_path):
    """The same with the language model, which gives reasons."""
    return _trained(tmp_path_factory.getbasetemp(), "small").copy(tmp_path / "project")


@pytest.fixture
def untaught(tiny_base_model):
    """The settings of a model that learns next to nothing."""
    return {"preset": "paper", "base_model": str(tiny_base_model), "steps": 1, "orders": 1}


@pytest.fixture
def webhook(monkeypatch):
    with stand_in() as server:
        monkeypatch.setenv("ANOLLM_WEBHOOK_URL", server.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@cache
def _trained(folder, kind):
    site = Site.new(folder / f"trained-{kind}", model={"knn": KNN, "small": SMALL}[kind])
    site.land("normal/history.csv", spending(300))
    site.run()
    return site
