import shutil

import pytest

from tests.web.purchases import make_site
from tests.web.serving import served


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    return make_site(tmp_path_factory.mktemp("purchases") / "project")


@pytest.fixture
def site(scored, tmp_path):
    return scored.copy(tmp_path / "project")


@pytest.fixture
def page(site):
    """The server, with a client that has opened the printed link."""
    with served(site) as server:
        yield server


@pytest.fixture(scope="module")
def unchanged(scored):
    """The same, for tests that give no verdict."""
    with served(scored) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
