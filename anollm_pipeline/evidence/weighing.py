"""The one place that decides what each signal weighs, from rows that it has not learned from.

A signal starts from its prior below. The table then changes that in five ways:

1. Evidence is measured in units of its own spread among held-out rows, and weighs less if it is noisy there.
2. A signal that catches far fewer planted faults than the best one does weighs far less.
3. A column that a count or a group's usual amount accounts for is mostly left to that signal.
4. Whatever tells known anomalies from normal rows weighs more.
5. A column that is often wild in normal rows is damped, so that it cannot use up the others' flags.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from anollm_pipeline.evidence.combiner import WILD, Combiner, Weight
from anollm_pipeline.evidence.signals.amounts import Amounts
from anollm_pipeline.evidence.signals.consensus import Consensus
from anollm_pipeline.evidence.signals.meaning import Meaning
from anollm_pipeline.evidence.signals.neighbours import Neighbours
from anollm_pipeline.evidence.signals.number_neighbours import LogNeighbours, NumberNeighbours
from anollm_pipeline.evidence.signals.pairs import Pairs
from anollm_pipeline.evidence.signals.remoteness import Remoteness
from anollm_pipeline.evidence.signals.signal import Signal, spread
from anollm_pipeline.evidence.signals.spelling import Spelling
from anollm_pipeline.evidence.signals.surprise import Surprise
from anollm_pipeline.evidence.signals.text import TextOddness


@dataclass(frozen=True)
class Prior:
    weight: float
    unit: float  # the least, so that a signal which hardly varies in normal rows is not blown up into noise
    power: float = 1  # above 1, one glaring cell outweighs many mild ones
    knee: float | None = 10
    by_tail: bool = False  # its unit grows with what it gives the top held-out rows
    whole_row: bool = False  # its unit is the spread of its sum over a row. Otherwise it is in nats already
    # The score that all of its kind may give the held-out rows' 90th percentile.
    most_noise: float | None = None
    may_be_dropped: bool = False  # to save time, where it keeps only the least share of its weight


PRIORS: dict[type[Signal], Prior] = {
    Surprise: Prior(0.6, 2, whole_row=True),
    Neighbours: Prior(0.5, 0.05, whole_row=True, may_be_dropped=True),
    NumberNeighbours: Prior(1.8, 0.05, whole_row=True, may_be_dropped=True),
    LogNeighbours: Prior(0.5, 0.05, whole_row=True, may_be_dropped=True),
    Remoteness: Prior(1, 4, whole_row=True),
    Amounts: Prior(3, 2, power=3, knee=30, by_tail=True),
    Pairs: Prior(1.5, 12, knee=30, most_noise=2.5),
    Consensus: Prior(1, 2, power=0.5),  # that a cell dissents matters more than from how many
    Spelling: Prior(1.5, 1.5, power=2, by_tail=True),
    Meaning: Prior(3, 2, knee=0.5, most_noise=1),  # it is seldom sure, so it soon levels off
    TextOddness: Prior(0.7, 1, knee=None),  # which scales itself
}
_DISTANCES = (Neighbours, NumberNeighbours, LogNeighbours, Remoteness)
_FALSE_ALARMS = 0.02  # at which the share of planted faults that a signal catches is its skill
_NEAR_BEST, _STEEPNESS, _LEAST_SHARE = 0.9, 3, 0.05  # a weight's share is (skill / (0.9 × the best)) ^ 3
_DROPPED_SHARE = 1.01 * _LEAST_SHARE  # with room for rounding
_TAIL, _WIDEST_UNIT = 0.995, 4  # times the least unit. A tail beyond that is made of faults
_FEW_ROWS = 25  # held-out ones show skill only roughly, so a share is at least this over their number
# What the whole-row signals keep of their knee on a column that is accounted for. Of their weight, its root.
_ACCOUNTED_FOR = 0.05
_ON_TEXT = 3  # times the network's weight, since nothing else sets a text's subject against its row
_LABELS_LIFT = 4  # for evidence that tells known anomalies perfectly
_SIGNIFICANT = 3  # standard errors, since many cells and signals are tried


def weigh(signals: list[Signal], normal: list[np.ndarray], faulty: list[np.ndarray]) -> dict[int, Weight]:
    """By its position, the weight of each signal that is kept.

    It goes by each one's evidence [rows, fields] on held-out rows, and on copies of them with planted faults.
    """
    by_skill = _shares_by_skill(signals, normal, faulty)
    settled, explained = _accounted_for(signals, normal, faulty)
    weights = {}
    for index, (signal, right, share) in enumerate(zip(signals, normal, by_skill, strict=True)):
        prior, by_field = PRIORS[type(signal)], _shares_by_field(signal, signals, right.shape[1])
        if prior.whole_row and prior.knee:
            accounted_for = np.maximum(settled, explained) if isinstance(signal, _DISTANCES) else explained
            kept, (_, unit) = 1 - (1 - _ACCOUNTED_FOR) * accounted_for, spread(right.sum(1), prior.unit)
            if prior.may_be_dropped and np.max(by_field * share * np.sqrt(kept)) <= _DROPPED_SHARE:
                continue
            by_field = prior.weight * by_field * share * np.sqrt(kept)
            weights[index] = Weight(by_field, unit, prior.power, prior.knee * kept)
        else:
            tail = np.quantile(right.sum(1), _TAIL) if prior.by_tail else 0
            unit = float(np.clip(tail, prior.unit, _WIDEST_UNIT * prior.unit))
            weights[index] = Weight(prior.weight * by_field, unit, prior.power, prior.knee)
    return _quieted(signals, weights, normal)


def _quieted(
    signals: list[Signal], weights: dict[int, Weight], normal: list[np.ndarray]
) -> dict[int, Weight]:
    """Many pairs or names each add a little to every row. Together they must not drown out the other evidence."""
    weights = dict(weights)
    for kind, prior in PRIORS.items():
        if prior.most_noise and (mine := [index for index in weights if type(signals[index]) is kind]):
            sums = np.sum([weights[index].of(normal[index]).sum(1) for index in mine], axis=0)
            share = prior.most_noise / max(np.quantile(sums, 0.9), prior.most_noise)
            for index in mine:
                weights[index] = replace(weights[index], weights=share * weights[index].weights)
    return weights


def _shares_by_skill(signals: list[Signal], normal: list[np.ndarray], faulty: list[np.ndarray]) -> np.ndarray:
    bars = [np.quantile(right.sum(1), 1 - _FALSE_ALARMS) for right in normal]
    skills = np.array([np.sum(wrong.sum(1) > bar) for wrong, bar in zip(faulty, bars, strict=True)])
    # The distances stand or fall together: planted faults flatter some of them, and real ones others.
    is_distance = np.array([isinstance(signal, _DISTANCES) for signal in signals])
    skills[is_distance] = skills[is_distance].max()
    least = np.clip(_FEW_ROWS / len(normal[0]), _LEAST_SHARE, 1)
    return np.clip(((skills + 1) / (_NEAR_BEST * (skills.max() + 1))) ** _STEEPNESS, least, 1)


def _accounted_for(signals: list[Signal], normal: list[np.ndarray], faulty: list[np.ndarray]) -> np.ndarray:
    """[2, fields]: how far each is settled by a consensus, and how far explained by its groups' amounts."""
    found = np.zeros((2, normal[0].shape[1]))
    for signal, right, wrong in zip(signals, normal, faulty, strict=True):
        touched = right.any(0) | wrong.any(0)
        if isinstance(signal, Consensus):
            found[0] = np.maximum(found[0], touched)
        elif isinstance(signal, Amounts) and signal.model.groupings:
            found[1] = np.maximum(found[1], touched * signal.share)
    return found


def _shares_by_field(signal: Signal, signals: list[Signal], fields: int) -> np.ndarray:
    shares = np.ones(fields)
    if isinstance(signal, NumberNeighbours):  # two numbers must not outvote twenty categories
        return shares * len(signal.columns) / fields
    if isinstance(signal, Amounts):  # nor must many amounts outvote the rest
        together = sum(other.share for other in signals if isinstance(other, Amounts))
        return shares * signal.share / max(together, 1) ** 0.5
    if isinstance(signal, Surprise):
        shares[[other.field for other in signals if isinstance(other, TextOddness)]] = _ON_TEXT
    return shares


def lifted_by_labels(
    weights: list[Weight], normal: list[np.ndarray], anomalies: list[np.ndarray]
) -> list[Weight]:
    """More weight wherever a signal's evidence on a field is higher in the known anomalies, beyond chance."""
    found = []
    for weight, right, wrong in zip(weights, normal, anomalies, strict=True):
        ranks = rankdata(np.concatenate([wrong, right]), axis=0)[: len(wrong)]
        auc = (ranks.mean(0) - (len(wrong) + 1) / 2) / len(right)
        error = np.sqrt((1 / len(wrong) + 1 / len(right)) / 12)
        lift = np.where(auc - 0.5 > _SIGNIFICANT * error, np.square(2 * auc - 1), 0)
        found.append(replace(weight, weights=weight.weights * (1 + _LABELS_LIFT * lift)))
    return found


def damped(combiner: Combiner, normal: list[np.ndarray]) -> Combiner:
    """So that each field's top half percent of normal rows begins at no more than one and a half times WILD."""
    high = np.quantile(combiner.total(combiner.weigh(normal)), 0.995, axis=0, method="lower")
    return replace(combiner, damping=WILD / 2 / np.maximum(high - WILD, WILD / 2))
