"""A project that has learned card purchases, with a time and parties, and weeks of more."""

from functools import cache

import pandas as pd
import pytest

from tests.findings.purchases import history, plus, purchases
from tests.projects import KNN, SMALL, Site


@cache
def _trained(folder, kind):
    model = {"knn": KNN, "small": SMALL}[kind]
    site = Site.new(
        folder / f"trained-cards-{kind}", columns=None, model=model, retrain={"min_new_rows": 10**6}
    )
    site.land("normal/history.csv", keyed(history(), "W9-"))
    site.run()
    return site


@pytest.fixture
def cards(tmp_path_factory, tmp_path):
    return _trained(tmp_path_factory.getbasetemp(), "small").copy(tmp_path / "project")


@pytest.fixture
def quick_cards(tmp_path_factory, tmp_path):
    """With a detector that gives no reasons."""
    return _trained(tmp_path_factory.getbasetemp(), "knn").copy(tmp_path / "project")


def keyed(rows, prefix):
    return rows.assign(id=[f"{prefix}{number}" for number in range(len(rows))])


def week(number, *more):
    """150 ordinary rows with the keys W<number>-0 on, and then `more`, each a change to a usual hotel bill."""
    start = pd.Timestamp("2026-07-01") + pd.Timedelta(weeks=number)
    bill = history().query("expense == 'Hotels'").iloc[[0]].assign(date=start + pd.Timedelta(days=6))
    return keyed(
        plus(purchases(150, start, 7, number + 1), *(bill.assign(**cells) for cells in more)), f"W{number}-"
    )


def night(site, number, *more, rows=None):
    site.land(f"incoming/{number}.csv", week(number, *more) if rows is None else rows)
    return site.run()


def finding_of(site, key, kind=None):
    return site.one(f"""
        SELECT _finding FROM spend.findings JOIN spend.finding_rows USING (_finding) JOIN spend.scores USING (_row_id)
        WHERE id = '{key}' AND kind LIKE '{kind or "%"}'""")


def state(site, key, kind="rule"):
    return site.sql(
        f"SELECT state, owner FROM spend.findings WHERE _finding = '{finding_of(site, key, kind)}'"
    )[0]


def queued(site):
    return set(site.column("SELECT id FROM spend.review_queue"))
