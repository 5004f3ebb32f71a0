import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.servers"]

# Test processes run side by side, and their threads would only get in each other's way.
for _pool in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_pool, "1")


def pytest_addoption(parser):
    parser.addoption("--every-write", action="store_true", help="fail each write in turn, not every fourth")


@pytest.fixture
def write_step(request):
    return 1 if request.config.getoption("--every-write") else 4


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_base_model(tmp_path_factory):
    """A real two-layer Llama with random weights, and a byte-level tokenizer that adds no start token."""
    from tests.tiny_models import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("tiny_base_model"))


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A checkout of the release whose stored formats are version 1, for `released.run_python`."""
    from tests.released import check_out

    return check_out(1, tmp_path_factory.mktemp("first_release"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    """The same for version 2."""
    from tests.released import check_out

    return check_out(2, tmp_path_factory.mktemp("second_release"))
