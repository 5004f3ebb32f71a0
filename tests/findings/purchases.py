"""Synthetic card purchases, and ways to read findings."""

import numpy as np
import pandas as pd

EXPENSES = {"Fuel": 50, "Food": 15, "Hotels": 140, "Stationery": 25, "Software": 300}
DEPARTMENTS = np.array(["Adults", "Schools", "Roads", "Housing"])


def purchases(rows: int, start: str, days: int, seed: int = 0) -> pd.DataFrame:
    """40 cards, each of one department and with 8 of the 200 merchants. A merchant has one kind of expense."""
    random = np.random.default_rng(seed)
    card = random.integers(40, size=rows)
    merchant = (5 * card + random.integers(8, size=rows)) % 200
    return pd.DataFrame(
        {
            "date": pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(days, size=rows)), "D"),
            "card": [f"card {number}" for number in card],
            "merchant": [f"shop {number}" for number in merchant],
            "department": DEPARTMENTS[card % 4],
            "expense": np.array(list(EXPENSES))[merchant % 5],
            "vat": random.choice(np.array(["full", "zero", None]), rows, p=[0.6, 0.39, 0.01]),
            "amount": (
                np.array(list(EXPENSES.values()))[merchant % 5] * random.lognormal(0, 0.4, rows)
            ).round(2),
        }
    )


def history() -> pd.DataFrame:
    return purchases(4000, "2026-01-01", 181)


def month(seed: int = 1, start: str = "2026-07-01") -> pd.DataFrame:
    return purchases(700, start, 31, seed)


def with_invoices(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """As a ledger of suppliers, each of which numbers its invoices in its own way."""
    random = np.random.default_rng(seed)
    digits = [str(random.integers(10**size, 10 ** (size + 1))) for size in random.integers(4, 9, len(rows))]
    invoices = [f"{shop[-1]}K-{number}" for shop, number in zip(rows["merchant"], digits, strict=True)]
    return rows[["date", "merchant", "amount"]].assign(invoice=invoices)


def plus(rows: pd.DataFrame, *more: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows, *more], ignore_index=True)


def holding(findings: pd.DataFrame, *positions: int) -> pd.DataFrame:
    """The findings that have any of these rows."""
    return findings[findings["rows"].map(lambda rows: not set(rows).isdisjoint(positions)).astype(bool)]
