"""Learns what each tail of each kind of evidence is worth, by how well the sum ranks the faults of many tables.

A score is linear in how much each line of each curve rises from one fixed tail to the next. So a table is one sparse
matrix from those rises to its scores, and each of its measures is made smooth by comparing scores with a sigmoid.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from anollm_pipeline.evidence.curve import TAILS
from anollm_pipeline.evidence.weighing import SCALES, Calibrated, Weight, Weights, shrinkage
from benchmarks.score.evidence import Evidence
from benchmarks.score.tables import Table

_RISES = len(TAILS) - 1
_FAULTS, _OTHERS = 150, 450  # that are drawn from a table. Where faults are rare, the top of the rest is too
_START = np.log(0.1 * np.diff(np.where(TAILS > 12, 12 * (1 + np.log(TAILS.clip(min=1) / 12)), TAILS)))
NETWORK = ["surprise", "loss"]
SIGNALS = {
    "the network": NETWORK,
    "amounts": ["high_amount", "low_amount", "over_largest"],
    "pairs": ["pair"],
    "consensus": ["dissent", "broken_dependency", "broken_witness"],
    "keys": ["taken_key"],
    "rarity": ["new_value", "rare_value", "rare_trigram"],
    "spelling": ["spelling"],
    "meaning": ["meaning"],
    "neighbours": ["distance", "log_distance"],
    "remoteness": ["remoteness"],
    "text": ["text_spread", "text_distance", "text_words", "no_text"],
}
# How much each suite counts. Within one, all tables count alike.
_SUITES = {
    "oddbench": 2.5,
    "odds": 2,
    "dirty": 0.5,
    "mixed": 0.2,
    "text": 0.5,
    "newsgroups": 2,
    "open_data": 1,
    "cells": 2,
    "business": 1.5,
    "planted": 1.5,
    "planted open_data": 0.4,
}


@dataclass(frozen=True)
class Settings:
    steps: int = 120
    trait_penalty: float = 2e-3
    shape_penalty: float = 3e-4
    level_penalty: float = 2e-4
    softness: float = 0.1  # of the sigmoid, in deviations of the scores' logs
    offset: float = 0.5
    usual: float = 3  # the score that a normal row is to have
    pin: float = 0.02
    # The share of the signals that each table does without at each step, so that the general ones learn to stand in.
    dropout: float = 0.1


@dataclass(frozen=True)
class Problem:
    table: Table
    kinds: list[str]  # of each line
    traits: list[dict[str, float]]
    matrix: sparse.csr_array  # [rows or cells, lines × rises]
    checks: np.ndarray
    truth: np.ndarray
    stands_for: np.ndarray  # how many rows or cells each one does


def calibrated(evidence: Evidence):
    return [
        (Calibrated.of(held_out, traits), part)
        for held_out, part, traits in evidence.parts
        if part.kind in SCALES
    ]


def scores(evidence: Evidence, weights: Weights) -> np.ndarray:
    """As the product gives them, in the shape of the truth."""
    cells, held_out = np.zeros(evidence.checks.shape), np.zeros(len(evidence.parts[0][0].evidence))
    for normal, part, traits in evidence.parts:
        if part.kind in weights.kinds:
            curve = Calibrated.of(normal, traits).curve(weights)
            np.add.at(cells.T, evidence.columns[part.fields], curve.of(part.evidence).T)
            held_out += curve.of(normal.evidence).sum(1)
    cells = evidence.checks + shrinkage(held_out) * cells
    return cells if evidence.truth.ndim == 2 else cells.sum(1)


def problem_of(table: Table, evidence: Evidence, so_far: Weights) -> Problem:
    """`so_far` tells which normal rows score high, so that all of those are kept."""
    drawn, stands_for = _drawn(evidence.truth.ravel(), scores(evidence, so_far).ravel(), table.measure)
    by_cell = evidence.truth.ndim == 2
    rows, columns = np.divmod(drawn, evidence.truth.shape[1]) if by_cell else (drawn, None)
    kinds, traits, blocks = [], [], []
    for each, part in calibrated(evidence):
        scale, own = SCALES[part.kind], part.evidence[rows].astype(float)
        lines = scale.lines(own)
        shares = (evidence.columns[part.fields] == columns[:, None]) if by_cell else np.ones(own.shape)
        if scale.by_row:
            shares = (shares * own).sum(1, keepdims=True) / lines.clip(min=1e-300)
        risen = ((lines[..., None] - each.knots[:, :-1]) / np.diff(each.knots)).clip(0, 1) * shares[..., None]
        blocks.append(sparse.csr_array(risen.reshape(len(rows), -1).astype(np.float32)))
        kinds += [part.kind] * len(each.knots)
        values = [np.broadcast_to(value, len(each.knots)).astype(float) for value in each.traits.values()]
        traits += [dict(zip(each.traits, line, strict=True)) for line in zip(*values, strict=True)]
    checks = evidence.checks.ravel()[drawn] if by_cell else evidence.checks.sum(1)[drawn]
    matrix = sparse.hstack(blocks, "csr")
    return Problem(table, kinds, traits, matrix, checks, evidence.truth.ravel()[drawn], stands_for)


def _drawn(truth: np.ndarray, scores: np.ndarray, measure: str) -> tuple[np.ndarray, np.ndarray]:
    rng, normal = np.random.default_rng(0), np.flatnonzero(~truth)
    normal = normal[np.argsort(-scores[normal], kind="stable")]
    strata = [(np.flatnonzero(truth), _FAULTS)]
    if measure == "auc":
        strata.append((normal, _OTHERS))
    else:
        strata += [
            (part, _OTHERS // 2) for part in np.split(normal, [_OTHERS // 2, 5 * _OTHERS]) if len(part)
        ]
    drawn = [rng.choice(part, min(most, len(part)), replace=False) for part, most in strata]
    counts = [
        np.full(len(some), len(part) / len(some)) for some, (part, _) in zip(drawn, strata, strict=True)
    ]
    return np.concatenate(drawn), np.concatenate(counts).astype(np.float32)


def starting_weights() -> Weights:
    shape = [0, *np.exp(_START).cumsum()]
    return Weights(kinds={kind: Weight(shape=shape, traits={}) for kind in SCALES})


def learn(problems: list[Problem], settings: Settings = Settings(), without=()) -> Weights:
    """`without` are kinds of evidence and traits to do without."""
    kinds = [kind for kind in SCALES if kind not in without]
    names = sorted({name for each in problems for line in each.traits for name in line} - set(without))
    owner = np.array([kinds.index(kind) if kind in kinds else -1 for each in problems for kind in each.kinds])
    traits = np.array([[line.get(name, 0) for name in names] for each in problems for line in each.traits])
    low, high, centre = np.zeros((3, len(kinds), len(names)))
    for kind in np.unique(owner[owner >= 0]):
        low[kind], high[kind] = np.quantile(traits[owner == kind], [0.01, 0.99], axis=0)
        centre[kind] = traits[owner == kind].clip(low[kind], high[kind]).mean(0)
    spreads = traits.std(0).clip(min=0.3)
    standard = torch.tensor((traits.clip(low[owner], high[owner]) - centre[owner]) / spreads).float()

    # Each kind departs from what all of them share, so one that few tables have is still sensible.
    shared_shape, shapes, levels, shared_effects, effects = parameters = [
        torch.zeros(size, requires_grad=True)
        for size in [_RISES, (len(kinds), _RISES), (len(kinds), 1), len(names), (len(kinds), len(names))]
    ]

    def rises():
        return (torch.tensor(_START).float() + levels + (shared_shape + shapes).cumsum(1)).exp()

    tables = Counter(each.table.suite for each in problems)
    counts = np.array([_SUITES[each.table.suite] / tables[each.table.suite] for each in problems])
    matrix = sparse.block_diag([each.matrix for each in problems], "csr")
    ends = np.cumsum([len(each.truth) for each in problems])[:-1]
    optimizer = torch.optim.Adam(parameters, 0.08, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    signal_of = {kind: place for place, own in enumerate(SIGNALS.values()) for kind in own}
    signals = np.array(
        [at * len(SIGNALS) + signal_of[kind] for at, each in enumerate(problems) for kind in each.kinds]
    )
    rng = np.random.default_rng(0)
    for _ in range(settings.steps):
        is_kept = (rng.random(len(problems) * len(SIGNALS)) >= settings.dropout)[signals] & (owner >= 0)
        factors = ((shared_effects + effects)[owner] * standard).sum(1).exp() * torch.tensor(is_kept)
        lines = (rises()[owner] * factors[:, None]).ravel()
        found = np.split(matrix @ lines.detach().numpy(), ends)
        slopes = [
            count / counts.sum() * _slope(each, scores + each.checks, settings)
            for each, scores, count in zip(problems, found, counts, strict=True)
        ]
        penalty = settings.trait_penalty * (effects.square().sum() + shared_effects.square().sum())
        penalty += settings.shape_penalty * (shapes.square().sum() + shared_shape.square().sum() / 4)
        penalty += settings.level_penalty * (levels - levels.mean()).square().sum()
        optimizer.zero_grad()
        (lines @ torch.tensor(np.concatenate(slopes).astype(np.float32) @ matrix) + penalty).backward()
        optimizer.step()
        schedule.step()

    coefficients = (shared_effects + effects).detach().double().numpy() / spreads
    shape = np.pad(rises().detach().double().numpy().cumsum(1), ((0, 0), (1, 0)))
    learned = {}
    for index, kind in enumerate(kinds):
        varies = high[index] > low[index]
        level = np.exp(-(coefficients[index] * centre[index])[varies].sum())
        ranges = zip(names, coefficients[index], low[index], high[index], varies, strict=True)
        learned[kind] = Weight(
            shape=[float(f"{value:.4g}") for value in level * shape[index]],
            traits={name: tuple(np.round(numbers, 3)) for name, *numbers, is_used in ranges if is_used},
        )
    return Weights(kinds=learned)


def _slope(problem: Problem, scores: np.ndarray, settings: Settings) -> np.ndarray:
    """Of the table's loss, by each of its scores."""
    scores = torch.tensor(scores, requires_grad=True)
    stands_for, truth = torch.tensor(problem.stands_for), torch.tensor(problem.truth)
    # On standardised logs, so that making the scores larger or steeper does not make the sigmoid seem sharper.
    logs = (scores + settings.offset).log()
    logs = logs / (settings.softness * logs.std().clamp(min=0.01))
    wrong, counts = logs[truth], stands_for[~truth]
    above = torch.sigmoid(logs[~truth] - wrong[:, None]) @ counts
    if problem.table.measure == "auc":
        loss = 2 * above.mean() / counts.sum()
    else:
        faults = torch.sigmoid(wrong - wrong[:, None]) @ stands_for[truth]
        loss = (above / (above + faults)).mean()
    # Only the failed checks have a scale of their own, and they are too few to hold the rest to it.
    mean = counts @ scores[~truth].log1p() / counts.sum()
    if problem.table.measure != "f1":
        loss = loss + settings.pin * (mean - np.log1p(settings.usual)).square()
    loss.backward()
    return scores.grad.numpy()
