"""A database's URL, from the environment. No error here quotes it."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa

from anollm_pipeline.errors import UserError

# What to install, by the dialect's or the driver's name in a URL, where that is not the package's name.
_PACKAGES = {
    "psycopg": '"anollm-pipeline[postgres]"',
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
    "bigquery": "sqlalchemy-bigquery",
    "clickhousedb": "clickhouse-connect",
    "databricks": "databricks-sqlalchemy",
    "duckdb": "duckdb-engine",
    "redshift": "sqlalchemy-redshift",
    "snowflake": "snowflake-sqlalchemy",
    "trino": '"trino[sqlalchemy]"',
}


def read_url(variable: str, root: Path) -> sa.URL:
    """A URL that names no driver gets the usual one, and a SQLite file's path is relative to `root`."""
    if not (text := os.environ.get(variable, "").strip()):
        raise UserError(
            f"The environment variable {variable} is not set. Put the database's URL in it, or in the "
            "project's .env file."
        )
    if not (url := _parse(text)):
        raise UserError(
            f"{variable} holds no database URL. Write one such as postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
            "with %40 for each @ in the password."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername in ("mysql", "mariadb") and not find_spec("MySQLdb"):
        return url.set(drivername=f"{url.drivername}+pymysql")
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        if url.database in (None, "", ":memory:"):
            raise UserError(f"{variable} names no file. Write a URL such as sqlite:///erp.db.")
        return url.set(database=str(root / Path(url.database or "").expanduser()))
    return url


def _parse(text: str) -> sa.URL | None:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        return None
    # After a bare @ in a password, the rest of it would be taken for a host, looked up and quoted.
    after_password = text.partition(":")[2].partition(":")[2].partition("@")[2]
    start, second_at, _ = after_password.partition("@")
    is_in_option = re.search(r"/.*\?.*=", start)  # HOST/DATABASE?NAME=
    return None if url.password is not None and second_at and not is_in_option else url


def check_driver(url: sa.URL, variable: str) -> None:
    backend = url.get_backend_name()
    try:
        dialect = url.get_dialect()
        dialect.import_dbapi()
    except sa.exc.NoSuchModuleError:
        if backend not in _PACKAGES:
            raise UserError(
                f'SQLAlchemy has no dialect "{url.drivername}", with which the URL in {variable} starts. '
                "Correct it, or install that database's SQLAlchemy package."
            ) from None
        package = _PACKAGES[backend]
    except ImportError:
        package = _PACKAGES.get(url.get_driver_name(), url.get_driver_name())
    else:
        return
    raise UserError(f"The database in {variable} needs a driver for {backend}. Run: pip install {package}")
