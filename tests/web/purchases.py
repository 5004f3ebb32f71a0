"""A synthetic project of card purchases with a finding of most kinds, and markup in its cells and names."""

import numpy as np
import pandas as pd

from tests.projects import Site

SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
MEMO = 'memo" <i>'
_USUAL = {f"Shop {letter}": 20 * (place + 1) for place, letter in enumerate("ABCDEFGHIJ")}


def purchases(count, first, start):
    random = np.random.default_rng(first)
    merchants = random.choice(list(_USUAL), count)
    return pd.DataFrame(
        {
            "id": [f"P{number}" for number in range(first, first + count)],
            "date": pd.Timestamp(start) + pd.to_timedelta(np.arange(count) // 10, "D"),
            "card": random.choice([f"C{number}" for number in range(10)], count),
            "merchant": merchants,
            "amount": (pd.Series(merchants).map(_USUAL) * random.lognormal(0, 0.15, count)).round(2),
            MEMO: "",
        }
    )


def make_site(root):
    """P1000 is a thousand times too large, P1001 repeats P599 of the history, and P1002 holds a script."""
    roles = {"date": "time", "card": "category", "merchant": "category", "amount": "number", MEMO: "ignore"}
    site = Site.new(
        root,
        columns=roles,
        model={"preset": "small", "steps": 40},
        time="date",
        amount="amount",
        parties=["card", "merchant"],
        rules={"scripts": "merchant LIKE '<%'", "dear": "merchant = 'Shop J'"},
    )
    history, march = purchases(600, 0, "2026-01-01"), purchases(80, 1000, "2026-03-02")
    history.loc[599, ["merchant", "amount"]] = "Shop I", 191.37
    march.loc[0, ["merchant", "amount"]] = "Shop A", 20_500.0
    march.loc[1, ["card", "merchant", "amount"]] = history.loc[599, ["card", "merchant", "amount"]]
    march.loc[2, ["merchant", MEMO]] = SCRIPT
    march["amount"] = march["amount"].astype(object)
    march.loc[3, ["merchant", "amount"]] = "Shop B", "see note"
    site.land("normal/history.csv", history)
    site.land("incoming/march <b>.csv", march)
    site.run()
    return site


def finding_of(site, key, kinds=("row", "check")):
    return site.column(f"""
        SELECT _finding FROM spend.findings JOIN spend.finding_rows USING (_finding) JOIN spend.scores USING (_row_id)
        WHERE id = '{key}' AND kind IN {(*kinds, "")} ORDER BY priority DESC""")[0]
