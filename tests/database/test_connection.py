import logging
import sys
import time
import traceback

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


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def url(request):
    return "sqlite:///erp.db" if request.param == "sqlite" else request.getfixturevalue(request.param).url


def test_a_read_only_connection_changes_nothing(run, url):
    run(url, "CREATE TABLE spend (id int)", "INSERT INTO spend VALUES (1)")
    assert "only" in failure(run, url, "DELETE FROM spend", read_only=True)
    assert run(url, "SELECT id FROM spend", read_only=True) == [(1,)]


@pytest.mark.parametrize("url", ["postgres", "sqlite"], indirect=True)
def test_a_failure_undoes_a_new_table(run, url):
    assert "missing" in failure(run, url, "CREATE TABLE spend (id int)", "SELECT * FROM missing")
    assert "spend" in failure(run, url, "SELECT * FROM spend")


def test_a_statement_that_never_ends_is_stopped(run, url):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
    endless = "SELECT sleep(20)" if url.startswith("mysql") else endless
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


@pytest.mark.parametrize("url", ["postgres", "mariadb"], indirect=True)
def test_a_refused_login_and_a_missing_database_are_named(run, url):
    assert "refused the login" in failure(run, url.replace("7Qx", "wrong"), "SELECT 1")
    assert "does not exist on its server" in failure(run, f"{url}x", "SELECT 1")


def test_a_mistake_in_a_statement_is_named(run, url):
    run(url, "CREATE TABLE spend (id int)")
    assert 'relation "spent" does not exist' in failure(run, url, "SELECT id FROM spent")
    assert 'column "key_" does not exist' in failure(run, url, "SELECT key_ FROM spend")
    assert '"nosuch" takes such values' in failure(run, url, "SELECT nosuch(id) FROM spend")
    assert "syntax error" in failure(run, url, "SELECT FROM WHERE")


@pytest.mark.parametrize(
    ("url", "statement"),
    [
        ("postgres", "SELECT name::regclass FROM people"),
        ("postgres", "SELECT current_setting(name) FROM people"),
        ("postgres", "SELECT query_to_xml(name, true, true, '') FROM people"),
        (
            "mariadb",
            "SELECT extractvalue('<a/>', concat('/[', name)) FROM (SELECT max(name) name FROM people) p",
        ),
        ("mariadb", "SELECT concat(name, convert(x'EDA0BD' USING utf8mb4)) FROM people"),
        ("sqlite", "SELECT json_extract('{}', name) FROM people"),
        ("sqlite", "SELECT name || CAST(x'ff' AS text) FROM people"),
    ],
    indirect=["url"],
)
def test_no_class_of_error_passes_on_a_cell(run, url, statement):
    run(url, "CREATE TABLE people (name text)", "INSERT INTO people VALUES ('s3cret')")
    assert failure(run, url, statement).startswith("The database in ERP_URL")


def test_an_error_quotes_no_cell(run, postgres):
    def through_the_driver(connection):
        connection.connection.driver_connection.execute("SELECT ('Ada' || 'Byron')::int")

    message = failure(run, postgres.url, through_the_driver)
    assert "InvalidTextRepresentation" in message and "Byron" not in message


def test_a_drivers_log_is_not_passed_on(run, postgres, caplog):
    with caplog.at_level(logging.DEBUG, "psycopg"), caplog.at_level(logging.DEBUG, "sqlalchemy"):
        run(postgres.url, "DO $$ BEGIN RAISE WARNING 's3cret'; END $$", "SELECT 's3cret'")
    assert "s3cret" not in caplog.text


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


def test_the_test_servers_keep_to_loopback(postgres, mariadb, s3):
    s3.files.pipe(f"{s3.bucket}/a.csv", b"id\n1\n")
    for server in (postgres, mariadb, s3):
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {end.ip for found in sockets for end in (found.laddr, found.raddr) if end} == {HOST}
