import pytest

from tests.project_fixtures import *  # noqa: F403
from tests.publish.target import Target


def _target(site, monkeypatch, url, server=None):
    monkeypatch.setenv("ERP_URL", url)
    return Target(site.set(publish={"url_env": "ERP_URL", "schema": "audit"}), url, server)


@pytest.fixture
def in_postgres(trained, postgres, monkeypatch):
    return _target(trained, monkeypatch, postgres.url, postgres)


@pytest.fixture
def in_mariadb(trained, mariadb, monkeypatch):
    mariadb.sql("DROP DATABASE IF EXISTS audit")  # a schema is a database here
    return _target(trained, monkeypatch, mariadb.url, mariadb)


@pytest.fixture
def in_sqlite(trained, tmp_path, monkeypatch):
    return _target(trained, monkeypatch, f"sqlite:///{tmp_path / 'erp.db'}")


@pytest.fixture(params=["in_postgres", "in_mariadb", "in_sqlite"])
def target(request):
    return request.getfixturevalue(request.param)
