import logging
import sys
import time
import traceback
from urllib.parse import quote

import psutil
import pytest
import sqlalchemy as sa

from anollm_pipeline.database import DatabaseError, connect
from tests.servers import HOST


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs statements, or functions of the connection, and returns the last one's result."""

    def run(url, *statements, read_only=False, seconds=60):
        monkeypatch.setenv("ERP_URL", url)
        with connect("ERP_URL", tmp_path, read_only=read_only, timeout_seconds=seconds) as connection:
            for statement in statements:
                result = (
                    statement(connection) if callable(statement) else connection.execute(sa.text(statement))
                )
            found = result.all() if result and result.returns_rows else None
            connection.commit()
            return found

    return run


def failure(run, *arguments, **options):
    with pytest.raises(DatabaseError) as caught:
        run(*arguments, **options)
    assert caught.value.__context__ is None and caught.value.__cause__ is None
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.fixture(params=["postgres", "sqlite"])
def url(request):
    return request.getfixturevalue("postgres").url if request.param == "postgres" else "sqlite:///erp.db"


def test_a_read_only_connection_changes_nothing(run, url):
    run(url, "CREATE TABLE spend (id int)", "INSERT INTO spend VALUES (1)")
    assert "only" in failure(run, url, "DELETE FROM spend", read_only=True)
    assert run(url, "SELECT id FROM spend", read_only=True) == [(1,)]


def test_a_failure_undoes_a_new_table(run, url):
    assert "missing" in failure(run, url, "CREATE TABLE spend (id int)", "SELECT * FROM missing")
    assert "spend" in failure(run, url, "SELECT * FROM spend")


def test_a_statement_that_never_ends_is_stopped(run, url):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
    assert "took over 0.3 seconds" in failure(run, url, endless, seconds=0.3)


def test_a_frozen_server_is_given_up(run, postgres):
    started = time.monotonic()
    assert "took over 1 seconds" in failure(
        run, postgres.url, lambda _: postgres.freeze(), "SELECT 1", seconds=1
    )
    assert "cannot be reached" in failure(run, postgres.url, "SELECT 1", seconds=1)
    assert time.monotonic() - started < 30


def test_a_killed_server_is_named_and_keeps_its_rows(run, postgres):
    run(postgres.url, "CREATE TABLE spend AS SELECT 1 AS id")
    assert "dropped the connection" in failure(run, postgres.url, lambda _: postgres.kill(), "SELECT 1")
    assert "cannot be reached" in failure(run, postgres.url, "SELECT 1")
    postgres.start()
    assert run(postgres.url.replace("postgresql:", "postgres:"), "SELECT id FROM spend") == [(1,)]


def test_a_refused_login_is_named(run, postgres):
    assert "refused the login" in failure(run, postgres.url.replace("7Qx", "wrong"), "SELECT 1")


def test_an_error_quotes_no_cell(run, postgres):
    def through_the_driver(connection):
        connection.connection.driver_connection.execute("SELECT ('Ada' || 'Byron')::int")

    message = failure(run, postgres.url, through_the_driver)
    assert "InvalidTextRepresentation" in message and "Byron" not in message


def test_a_password_that_is_echoed_is_redacted(run, postgres, caplog):
    def log(_):
        logging.getLogger("psycopg").warning("with %s", quote(postgres.password, safe=""))

    assert '"***" does not exist' in failure(run, postgres.url, log, f'SELECT "{postgres.password}"')
    assert caplog.messages == ["with ***"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("", "ERP_URL is not set"),
        ("password=s3cret", "holds no database URL"),
        (f"postgresql://me:s3cret/{HOST}", "holds no database URL"),
        (f"postgresql://me:p@s3cret@{HOST}/erp", "%40 for each @"),
        *(
            (f"postgresql://me:p@s3cret{rest}@{HOST}/erp", "%40 for each @")
            for rest in ("/x", "=x", "=x/y", "?x=y")
        ),
        (f"postgresql://me:s3cret@{HOST}/erp", 'Run: pip install "anollm-pipeline[postgres]"'),
        (f"mysql+pymysql://me:s3cret@{HOST}/erp", "Run: pip install pymysql"),
        (f"postgers://me:s3cret@{HOST}/erp", 'no dialect "postgers"'),
        ("sqlite://", "names no file"),
        ("sqlite:///typo.db", "typo.db does not exist"),
    ],
)
def test_a_wrong_url_or_a_missing_driver_is_named(run, monkeypatch, url, expected):
    for driver in ("psycopg", "pymysql"):  # so nothing is contacted
        monkeypatch.setitem(sys.modules, driver, None)
    assert expected in failure(run, url, "SELECT 1", read_only=True)


def test_the_callers_own_error_passes_through(run):
    with pytest.raises(ZeroDivisionError):
        run("sqlite:///erp.db", lambda _: 1 / 0)


def test_the_test_servers_keep_to_loopback(postgres, s3):
    s3.files.pipe(f"{s3.bucket}/a.csv", b"id\n1\n")
    for server in (postgres, s3):
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {end.ip for found in sockets for end in (found.laddr, found.raddr) if end} == {HOST}
