"""Plants schemes in real rows. The ways of doing so differ from those in the shared files, on purpose."""

import re
import string
from collections.abc import Callable

import numpy as np
import pandas as pd

CASES = 30  # of each kind


def _swapped(text: str, random: np.random.Generator) -> str:
    at = int(random.integers(len(text) - 1))
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def _dropped(text: str, random: np.random.Generator) -> str:
    at = int(random.integers(len(text)))
    return text[:at] + text[at + 1 :]


RETYPINGS: dict[str, Callable[[str, np.random.Generator], str]] = {
    "same": lambda text, _: text,
    "spaced": lambda text, _: f"{text[:3]} {text[3:]}/".lower(),
    "year in front": lambda text, _: f"2010-{text}",
    "word behind": lambda text, _: f"{text} (reminder)",
    "letters for digits": lambda text, _: text.replace("0", "O").replace("1", "l"),
    "digits only": lambda text, _: re.sub(r"\D", "", text).lstrip("0") or text,
    "two swapped": _swapped,
    "one dropped": _dropped,
    "one doubled": lambda text, _: text[:3] + text[2:],
    "another prefix": lambda text, _: "RE/" + text.lstrip(string.ascii_letters),
    "another vendor": lambda text, _: text,
}


def paid_twice(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Payments of 100 or more are made again within 45 days, with the invoice number retyped or to another vendor."""
    random = np.random.default_rng(seed)
    fit = rows[(rows["amount"] >= 100) & (rows["invoice"].str.len() >= 5)]
    copies = fit.sample(CASES * len(RETYPINGS), random_state=seed).assign(
        fault=np.repeat(list(RETYPINGS), CASES)
    )
    later = copies["date"] + pd.to_timedelta(random.integers(46, size=len(copies)), "D")
    invoices = [
        RETYPINGS[way](text, random) for way, text in zip(copies["fault"], copies["invoice"], strict=True)
    ]
    copies = copies.assign(
        date=later.clip(upper=rows["date"].max()), invoice=invoices, case=range(len(copies))
    )
    others = random.choice(rows["vendor"].unique(), len(copies))
    copies["vendor"] = copies["vendor"].mask(copies["fault"] == "another vendor", others)
    return pd.concat([rows, copies], ignore_index=True)


def card_schemes(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Charges made twice within 3 days, splits under 1,000 over two days, and sprees over three."""
    random, cases = np.random.default_rng(seed), []

    def days(most: int, count: int) -> pd.TimedeltaIndex:
        return pd.to_timedelta(random.integers(most + 1, size=count), "D")

    for _, row in rows[rows["amount"] >= 100].sample(CASES, random_state=seed).iterrows():
        cases.append(pd.DataFrame([row]).assign(date=row["date"] + days(3, 1), fault="charged_twice"))
    for _, row in rows.sample(CASES, random_state=seed + 1).iterrows():
        count = random.integers(2, 6)
        parts = {"amount": random.uniform(800, 999, count).round(2), "date": row["date"] + days(1, count)}
        cases.append(pd.DataFrame([row] * count).assign(**parts, fault="split"))
    for _, row in rows.sample(CASES, random_state=seed + 2).iterrows():
        others = rows.drop_duplicates("merchant").sample(random.integers(6, 11), random_state=random)
        parts = {name: others[name].array for name in ("merchant", "amount")}
        spree = pd.DataFrame([row] * len(others)).assign(**parts, date=row["date"] + days(2, len(others)))
        cases.append(spree.assign(fault="spree"))
    planted = pd.concat([case.assign(case=number) for number, case in enumerate(cases)])
    return pd.concat([rows, planted.astype(rows.dtypes.to_dict())], ignore_index=True)
