"""A synthetic expense table with a few planted faults. Its employees, merchants and memos are made up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NORMAL_ROWS, INCOMING_ROWS, FAULTS_OF_EACH_KIND = 3000, 1000, 4


@dataclass(frozen=True)
class _Category:
    merchants: dict[str, float]  # each with its usual amount
    hours: tuple[int, int]
    memos: tuple[str, ...]  # in which {} stands for one of `topics`
    topics: tuple[str, ...]
    payment: str = "company card"


_CITIES = ("Leeds", "Bristol", "Glasgow", "Cardiff", "Belfast", "York", "Norwich", "Exeter")
_TRIPS = ("client visit", "trade fair", "site audit", "training course")
_CATEGORIES = {
    "Meals": _Category(
        {"Corner Deli": 11, "Noodle Yard": 19, "Copper Kettle Cafe": 8, "Harbour Grill": 58},
        (11, 21),
        ("Meal during the {}", "Food and coffee for the {}", "Working meal after the {}"),
        (*_TRIPS, "team workshop", "budget review", "quarterly planning"),
        "own card",
    ),
    "Taxis": _Category(
        {"Citywide Cabs": 17, "Swift Cars": 24, "Airport Link Taxis": 46},
        (7, 22),
        ("Taxi to the {}", "Cab back from the {}", "Shared taxi to the {}"),
        ("station", "airport", "hotel", "client's office", "conference hall"),
        "own card",
    ),
    "Hotels": _Category(
        {"Riverside Inn": 95, "Station Lodge": 72, "Grand Meridian Hotel": 185},
        (7, 12),
        ("One night in {}", "Hotel room in {} with breakfast", "Overnight stay in {}"),
        _CITIES,
    ),
    "Rail": _Category(
        {"Crossland Rail": 64, "Coastline Trains": 38},
        (7, 18),
        ("Return train to {}", "Off-peak ticket to {}", "Early train to {} for a meeting"),
        _CITIES,
    ),
    "Fuel": _Category(
        {"Ringroad Fuels": 56, "Hilltop Service Station": 48, "Motorway Services North": 70},
        (6, 18),
        ("Diesel for the {}", "Filled up the {}", "Fuel for the {} before a call-out"),
        ("service van", "pool car", "delivery van", "pickup"),
        "fuel card",
    ),
    "Office supplies": _Category(
        {"Paper & Pen Co": 27, "Deskwise Supplies": 44},
        (9, 17),
        ("Restocked {}", "Ordered {} for the office", "Box of {} for the team"),
        ("printer paper", "toner", "notebooks", "envelopes", "whiteboard pens", "labels"),
    ),
    "Software": _Category(
        {"Cloudnook Hosting": 240, "Taskloom": 89, "Codeharbour": 130},
        (9, 17),
        ("Monthly licence for the {}", "Renewed the {} subscription", "Extra seats for the {}"),
        ("build server", "issue tracker", "design tool", "test environment", "reporting tool"),
        "invoice",
    ),
    "Advertising": _Category(
        {"Brightside Media": 620, "Inkwell Print Shop": 210},
        (9, 17),
        ("Adverts for the {}", "Artwork and flyers for the {}", "Banners for the {}"),
        ("product launch", "trade fair", "hiring drive", "customer day"),
        "invoice",
    ),
}
# How often each department spends on each category.
_DEPARTMENTS = {
    "Sales": {"Meals": 5, "Taxis": 4, "Hotels": 3, "Rail": 3},
    "Engineering": {"Software": 5, "Meals": 2, "Rail": 1, "Office supplies": 1},
    "Field service": {"Fuel": 7, "Meals": 3, "Hotels": 2},
    "Marketing": {"Advertising": 5, "Meals": 2, "Taxis": 1, "Software": 1},
    "Finance": {"Office supplies": 5, "Software": 2, "Rail": 1},
}
_STAFF = [department for department in _DEPARTMENTS for _ in range(6)]
_ODD_MEMOS = (
    "Birthday present for my nephew",
    "Poker chips and casino entry",
    "Vet bill for the dog, will pay it back",
    "Split in two so it stays under the approval limit",
)
_FAULTS = ("slipped decimal point", "miscoded category", "wrong department", "odd hour", "odd memo")


def expenses(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Six months of normal rows, the next two months' rows, and the kind of each fault by `expense_id`."""
    random = np.random.default_rng(seed)
    days = pd.bdate_range("2026-01-05", "2026-08-28")
    rows = pd.DataFrame([_expense(random, days) for _ in range(NORMAL_ROWS + INCOMING_ROWS)])
    rows = rows.sort_values("spent_at", kind="stable", ignore_index=True)
    rows.insert(0, "expense_id", [f"EXP-{10001 + number}" for number in range(len(rows))])
    normal, incoming = rows[:NORMAL_ROWS], rows[NORMAL_ROWS:].reset_index(drop=True)

    chosen = random.choice(INCOMING_ROWS, FAULTS_OF_EACH_KIND * len(_FAULTS), replace=False)
    kinds = np.repeat(_FAULTS, FAULTS_OF_EACH_KIND)
    for number, (row, kind) in enumerate(zip(chosen, kinds, strict=True)):
        column, cell = _fault(kind, incoming.loc[row], number, random)
        incoming.loc[row, column] = cell
    faults = pd.Series(kinds, index=pd.Index(incoming["expense_id"][chosen]), name="fault")
    return normal, incoming, faults.sort_index()


def schemes(incoming: pd.DataFrame, faults: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    """More rows, each of which looks normal by itself, and the scheme of each by `expense_id`."""
    clean = incoming[~incoming["expense_id"].isin(faults.index)]
    hotel, advert, meal = (
        clean[clean["merchant"] == merchant].iloc[[5]]
        for merchant in ("Grand Meridian Hotel", "Brightside Media", "Harbour Grill")
    )
    twice = hotel.assign(spent_at=hotel["spent_at"] + pd.Timedelta(minutes=7))
    split = pd.concat([advert] * 3).assign(amount=[985.0, 940.0, 962.5])
    burst = pd.concat([meal] * 14).assign(amount=41.3 + 2.35 * np.arange(14))
    planted = {"claimed twice": twice, "split under a limit": split, "burst of claims": burst}
    rows = pd.concat(planted.values(), ignore_index=True)
    rows["expense_id"] = [f"EXP-{20001 + number}" for number in range(len(rows))]
    kinds = [kind for kind, own in planted.items() for _ in range(len(own))]
    return rows, pd.Series(kinds, index=pd.Index(rows["expense_id"]), name="scheme")


def _expense(random: np.random.Generator, days: pd.DatetimeIndex) -> dict[str, object]:
    employee = random.integers(len(_STAFF))
    habits = _DEPARTMENTS[_STAFF[employee]]
    name = str(random.choice(list(habits), p=np.array(list(habits.values())) / sum(habits.values())))
    category = _CATEGORIES[name]
    merchant = str(random.choice(list(category.merchants)))
    minute = random.integers(category.hours[0] * 60, category.hours[1] * 60)
    memo = random.choice(category.memos).format(random.choice(category.topics))
    return {
        "spent_at": days[random.integers(len(days))] + pd.Timedelta(minutes=minute),
        "employee": f"E{101 + employee}",
        "department": _STAFF[employee],
        "category": name,
        "merchant": merchant,
        "payment": category.payment if random.random() < 0.85 else "company card",
        "amount": round(category.merchants[merchant] * random.lognormal(0, 0.3), 2),
        "memo": memo if random.random() < 0.93 else None,
    }


def _fault(kind: str, row: pd.Series, number: int, random: np.random.Generator) -> tuple[str, object]:
    """The column that a fault of this kind changes, and its new cell."""
    if kind == "slipped decimal point":
        return "amount", round(row["amount"] * 100, 2)
    if kind == "miscoded category":
        return "category", str(random.choice([name for name in _CATEGORIES if name != row["category"]]))
    if kind == "wrong department":
        return "department", str(random.choice([name for name in _DEPARTMENTS if name != row["department"]]))
    if kind == "odd hour":
        return "spent_at", row["spent_at"].replace(hour=int(random.integers(1, 4)))
    return "memo", _ODD_MEMOS[number % len(_ODD_MEMOS)]
