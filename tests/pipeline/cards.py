"""A project that has learned card purchases, with a time and parties, and weeks of more."""

from functools import cache

import pandas as pd
import pytest

from tests.findings.purchases import history, plus, purchases
from tests.projects import SMALL, Site


@cache
def _trained(folder):
    site = Site.new(folder / "trained-cards", columns=None, model=SMALL, retrain={"min_new_rows": 10**6})
    site.land("normal/history.csv", keyed(history(), "W9-"))
    site.run()
    return site


@pytest.fixture
def cards(tmp_path_factory, tmp_path):
    return _trained(tmp_path_factory.getbasetemp()).copy(tmp_path / "project")


def keyed(rows, prefix):
    return rows.assign(id=[f"{prefix}{number}" for number in range(len(rows))])


def week(number, *more):
    """150 ordinary rows with the keys W<number>-0 on, and then `more`, each a change to a usual hotel bill."""
    start = pd.Timestamp("2026-07-01") + pd.Timedelta(weeks=number)
    bill = history().query("expense == 'Hotels'").iloc[[0]].assign(date=start + pd.Timedelta(days=6))
    return keyed(
        plus(purchases(150, start, 7, number + 1), *(bill.assign(**cells) for cells in more)), f"W{number}-"
    )
