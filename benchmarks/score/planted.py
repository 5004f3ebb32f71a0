"""Faults of several kinds, planted in real tables that have no labels. Some kinds are kept from the learning."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from anollm_pipeline.columns.schema import Schema

type Fault = Callable[[pd.DataFrame, dict[str, list[str]], np.random.Generator], pd.DataFrame]

_SHARE = 0.02  # of the rows


def _one_cell(role: str, change: Callable[[pd.Series, np.random.Generator], pd.Series]) -> Fault:
    def fault(rows, columns, rng):
        chosen = rng.integers(max(len(columns[role]), 1), size=len(rows))
        return rows.assign(
            **{
                name: rows[name].mask(chosen == at, change(rows[name], rng))
                for at, name in enumerate(columns[role])
            }
        )

    return fault


def _from_another_row(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.iloc[rng.permutation(len(cells))].set_axis(cells.index)


def _retyped(slip: Callable[[str, int], str]):
    return lambda cells, rng: cells.map(lambda text: slip(text, rng.integers(len(text))), na_action="ignore")


def _all_too_large(rows, columns, rng):
    """A bill whose net, tax and gross agree with each other."""
    factors = rng.choice([10, 100, 1000], len(rows))
    return rows.assign(**{name: rows[name] * factors for name in columns["money"]})


def _of_two_rows(rows, columns, rng):
    other = rows.iloc[rng.permutation(len(rows))].set_axis(rows.index)
    return rows.assign(
        **{name: other[name].where(rng.random(len(rows)) < 0.5, rows[name]) for name in columns["category"]}
    )


def _digits_swapped(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.map(
        lambda n: np.copysign(float((t := f"{abs(n):.2f}")[1::-1] + t[2:]), n) if abs(n) >= 10 else n
    )


LEARNED: dict[str, Fault] = {
    "slipped point": _one_cell("money", lambda cells, rng: cells * rng.choice([0.01, 10, 100], len(cells))),
    "all amounts too large": _all_too_large,
    "another row's category": _one_cell("category", _from_another_row),
    "wrong letter": _one_cell("category", _retyped(lambda text, at: text[:at] + "e" + text[at + 1 :])),
}
UNSEEN: dict[str, Fault] = {
    "wrong sign": _one_cell("money", lambda cells, rng: -cells),
    "digits swapped": _one_cell("money", _digits_swapped),
    "cut short": _one_cell("category", _retyped(lambda text, at: text[: at + 1])),
    "two rows mixed": _of_two_rows,
}


def planted(
    history: pd.DataFrame, rows: pd.DataFrame, faults: dict[str, Fault]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows with faults in some, and which those are."""
    rng, roles = np.random.default_rng(0), Schema.draft(history, {}).features
    columns = {
        "category": [
            name for name, role in roles.items() if role == "category" and rows[name].dtype == "str"
        ],
        "money": [
            name
            for name, role in roles.items()
            if role == "number" and rows[name].dtype == float and (rows[name].dropna() % 1 != 0).mean() > 0.1
        ],
    }
    rows, truth = rows.copy(), np.zeros(len(rows), bool)
    for fault in faults.values():
        wrong = fault(rows, columns, rng)
        differs = ((wrong != rows) & wrong.notna() & rows.notna()).any(axis=1).to_numpy()
        chosen = rng.permutation(np.flatnonzero(differs & ~truth))[
            : max(int(_SHARE * len(rows) / len(faults)), 3)
        ]
        truth[chosen] = True
        rows = rows.mask(np.isin(np.arange(len(rows)), chosen)[:, None] & np.ones(rows.shape, bool), wrong)
    return rows, truth
