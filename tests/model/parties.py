"""Synthetic tables in which a row is right or wrong by what came before it."""

import numpy as np
import pandas as pd

ROUTE = ["submitted", "approved", "booked", "paid"]
CLAIM_ROLES = {"claim": "id", "line": "number", "step": "category"}


def payments(count, seed=0, start="2026-01-01", first_card=100):
    """Sixty cards over sixty days, each with its own size of payment."""
    rng = np.random.default_rng(seed)
    cards = rng.integers(60, size=count)
    return pd.DataFrame(
        {
            "date": pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.integers(60, size=count)), "D"),
            "card": [f"card {first_card + card}" for card in cards],
            "amount": (10 * 1.08**cards * rng.lognormal(0, 0.15, count)).round(2),
        }
    )


def claims(count, seed=0, first=1000):
    """A claim may go back and forth at first, so that a line's number does not tell its step."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"C{claim}", line, step, office)
        for claim, office in enumerate(rng.choice(["North", "South"], count), first)
        for line, step in enumerate(["drafted", "edited", "checked", "signed"][: rng.integers(5)] + ROUTE)
    ]
    return pd.DataFrame(rows, columns=["claim", "line", "step", "office"])
