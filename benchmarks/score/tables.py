"""The labelled tables on which the score is learned and judged, and which of them are set aside."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from anollm_pipeline.bench.protocol import Protocol
from anollm_pipeline.bench.sets import LabelledSet
from benchmarks.score.planted import LEARNED, UNSEEN, Fault, planted

ODDS_ASIDE = "breastw forestcover http lymphography optdigits satellite shuttle vertebral wine".split()  # noqa: SIM905
DIRTY = "annthyroid breastw cardio ionosphere letter mammography pendigits pima satellite thyroid".split()  # noqa: SIM905
_UNLABELLED: dict[str, Callable[[Path], pd.DataFrame]] = {
    "card_months": lambda data: pd.concat(
        pd.read_excel(data / f"cards/months/2017-{month}.xls", engine="calamine") for month in ("07", "08")
    ).sort_values("TRANS DATE"),
    "payables": lambda data: pd.read_parquet(data / "linked/history.parquet").sort_values("date"),
    "journal": lambda data: pd.read_parquet(data / "journal/history.parquet"),
    "inventory": lambda data: pd.read_parquet(data / "business/sap_inventory.parquet").sort_values("BUDAT"),
    "spending": lambda data: pd.read_csv(data / "raw/gla_spending_2008-2013.csv")[-12_000:],
    "cards_2017": lambda data: pd.read_parquet(data / "cards/year.parquet").drop(columns="statement")[:9000],
    "insurance": lambda data: pd.read_parquet(data / "mixed/vehicle_insurance.parquet").drop(
        columns="is_anomaly"
    )[:6000],
    "taxis": lambda data: pd.read_csv(data / "raw/nyc_taxi_2019-03.csv").sort_values("tpep_pickup_datetime"),
}
_NO_FEATURES = ["is_anomaly", "fault", "is_test"]


@dataclass(frozen=True)
class Trial:
    history: pd.DataFrame
    rows: pd.DataFrame
    truth: np.ndarray  # [rows], or [rows, columns] where the wrong cells are known


@dataclass(frozen=True)
class Table:
    suite: str
    name: str
    measure: str  # "auc", "ap" or "f1"
    trials: Callable[[], list[Trial]]  # whose rows are pooled
    is_aside: bool  # no weight is learned from it, and no choice is made on it


def is_aside(name: str) -> bool:
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % 3 == 0


def tables(data: Path) -> Iterator[Table]:
    for name, history, rows, aside in [
        ("stolen_cards", "business/stolen_cards/history", "business/stolen_cards/later", False),
        ("travel_claims", "business/travel_claims/history", "business/travel_claims/later", False),
        ("machines", "business/machines/history", "business/machines/later", True),
        ("cards", "cards/history", "cards/planted", False),
        ("sales", "sales/history", "sales/inspected", False),
    ]:
        files = (data / f"{file}.parquet" for file in (history, rows))
        yield Table("business", name, "ap", partial(_two_files, *files), aside)
    for name in "hospital", "flights":
        yield Table("cells", name, "f1", partial(_both_halves, data / "cells", name), False)
    for folder in sorted(data.glob("open_data/*")):
        yield Table("open_data", folder.name, "f1", partial(_clean_and_dirty, folder), is_aside(folder.name))
        suite, faults = ("unseen faults", UNSEEN) if is_aside(folder.name) else ("planted open_data", LEARNED)
        yield Table(
            suite, folder.name, "ap", partial(_planted_in_half, folder, faults), is_aside(folder.name)
        )
    for file in sorted(data.glob("oddbench/*.parquet")):
        yield Table("oddbench", file.stem, "auc", partial(_marked, file), is_aside(file.stem))
    for file in sorted(data.glob("odds/*.parquet")):
        yield Table("odds", file.stem, "auc", partial(_half, file), file.stem in ODDS_ASIDE)
        if file.stem in DIRTY:
            yield Table("dirty", file.stem, "auc", partial(_half, file, 0.05), file.stem in ODDS_ASIDE)
    for name, read in _UNLABELLED.items():
        yield Table("planted", name, "ap", partial(_planted, partial(read, data), LEARNED), False)
        yield Table("unseen faults", name, "ap", partial(_planted, partial(read, data), UNSEEN), True)
    for suite, names in {
        "mixed": ["seismic", "vehicle_insurance", "fraud_ecommerce", "fake_jobs_short"],
        "text": ["sms_spam", "20ng", "agnews"],
        "newsgroups": sorted(file.stem for file in data.glob("newsgroups/*.parquet")),
    }.items():
        for name in names:
            yield Table(suite, name, "auc", partial(_half, data / suite / f"{name}.parquet"), is_aside(name))


def _trial(history: pd.DataFrame, rows: pd.DataFrame) -> list[Trial]:
    features = (each.drop(columns=_NO_FEATURES, errors="ignore") for each in (history, rows))
    return [Trial(*features, rows["is_anomaly"].to_numpy() > 0)]


def _two_files(history: Path, rows: Path) -> list[Trial]:
    return _trial(pd.read_parquet(history), pd.read_parquet(rows))


def _planted(read: Callable[[], pd.DataFrame], faults: dict[str, Fault]) -> list[Trial]:
    """The first three fifths are the history."""
    rows = read().reset_index(drop=True)
    history, later = rows[: 3 * len(rows) // 5], rows[3 * len(rows) // 5 :]
    return [Trial(history, *planted(history, later, faults))]


def _planted_in_half(folder: Path, faults: dict[str, Fault]) -> list[Trial]:
    rows = pd.read_parquet(folder / "clean.parquet")
    half = random_half(len(rows))
    trial = Trial(rows[half], *planted(rows[half], rows[~half], faults))
    return [trial] if trial.truth.any() else []  # it may have neither categories nor amounts


def _marked(file: Path) -> list[Trial]:
    rows = pd.read_parquet(file)
    is_test = rows["is_test"].astype(bool)
    return _trial(rows[~is_test], rows[is_test])


def _half(file: Path, contamination: float = 0) -> list[Trial]:
    """Half of the normal rows train, as in the AnoLLM paper."""
    rows = LabelledSet(file.stem, file).read("is_anomaly", None)
    protocol = Protocol(max_train=10_000, max_test=5000, contamination=contamination)
    split = protocol.split(rows, 0, 0, "normal")
    return [
        Trial(rows.features.iloc[split.train], rows.features.iloc[split.test], rows.is_anomaly[split.test])
    ]


def random_half(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count) % 2 == 0


def _both_halves(folder: Path, name: str) -> list[Trial]:
    """There is no clean history, so each half is judged by a model of the other."""
    rows, wrong = (pd.read_parquet(folder / f"{name}{end}.parquet") for end in ("", "_wrong"))
    half = random_half(len(rows))
    return [Trial(rows[~side], rows[side], wrong[side].to_numpy(bool)) for side in (half, ~half)]


def _clean_and_dirty(folder: Path) -> list[Trial]:
    clean, dirty, wrong = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("clean", "dirty", "wrong")
    )
    half = random_half(len(clean))
    return [Trial(clean[half], dirty[~half], wrong[~half].to_numpy(bool))]
