"""A small synthetic table in which a reader can spot what is wrong."""

import numpy as np
import pandas as pd

from anollm_pipeline import AnoLLM

KINDS = {"Fuel": ("Shell", 50), "Hotels": ("Hilton", 400), "Meals": ("Pret", 12), "Rail": ("Trainline", 90)}


def expenses(count, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(KINDS), count)
    return pd.DataFrame(
        {
            "kind": kinds,
            "merchant": [KINDS[kind][0] for kind in kinds],
            "amount": (np.array([KINDS[kind][1] for kind in kinds]) * rng.lognormal(0, 0.25, count)).round(2),
            "items": rng.integers(1, 6, count),
            "currency": "GBP",
            "spent_at": pd.Timestamp("2026-01-05")  # a Monday
            + pd.to_timedelta(7 * rng.integers(0, 20, count) + rng.integers(0, 5, count), "D")
            + pd.to_timedelta(rng.integers(9 * 60, 18 * 60, count), "min"),
        }
    ).astype({"kind": "str", "merchant": "str"})


def fuel(count=1, **changes):
    """Ordinary fuel receipts, but for the changes."""
    row = {"kind": "Fuel", "merchant": "Shell", "amount": 50.0, "items": 3, "currency": "GBP"}
    return pd.DataFrame(row | {"spent_at": pd.Timestamp("2026-09-02 10:30")} | changes, index=range(count))


def quick(rows, y=None, **settings):
    return AnoLLM("small", **{"steps": 30, **settings}).fit(rows, y)


NORMAL = expenses(3000)
