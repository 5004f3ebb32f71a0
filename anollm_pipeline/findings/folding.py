"""Folds a finding into those that have its rows and say more, so that a reviewer meets each row once.

A folded finding is kept. It comes out when a verdict parts it from the findings that show it.
"""

from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from anollm_pipeline.findings.finding import Finding, scaled
from anollm_pipeline.findings.kinds import KINDS

_NONE = -1


def folded(found: list[Finding], size: int) -> list[Finding]:
    """`found` is worst first, and `size` the batch's rows. They keep their places, which `hosts` point to."""
    found, ranks = list(found), np.array([*(finding.priority for finding in found), -np.inf])
    hosts_first = TopologicalSorter({name: set(kind.folds_into) - {name} for name, kind in KINDS.items()})
    for name in hosts_first.static_order():
        kind = KINDS[name]
        if not (
            guests := [place for place, each in enumerate(found) if each.kind == name and kind.folds_into]
        ):
            continue
        schemes, rules = np.full(size, _NONE), np.full(size, _NONE)
        for place, host in reversed(list(enumerate(found))):
            if host.kind in kind.folds_into and host.kind != name and _can_host(host, name):
                (rules if host.kind == "rule" else schemes)[host.rows] = place
        for place in guests:
            guest = found[place]
            hosts = schemes[guest.rows]
            if kind.is_per_row:  # a row that is worse than the scheme around it stands apart
                hosts = np.where(ranks[hosts] >= guest.priority, hosts, _NONE)
            if not guest.beyond_rules:
                hosts = np.where(rules[guest.rows] == _NONE, hosts, rules[guest.rows])
            if len(hosts) and (is_shown := hosts != _NONE).mean() >= kind.folds_at:
                found[place] = _within(guest, hosts, is_shown)
            elif name in kind.folds_into:
                schemes[guest.rows] = place
    return found


def _can_host(finding: Finding, kind: str) -> bool:
    return finding.hosts is None and (finding.explains is None or kind in finding.explains)


def _within(guest: Finding, hosts: np.ndarray, is_shown: np.ndarray) -> Finding:
    """Those of its rows that are shown stand for all, since a flagged row must be in some finding that is."""
    members = guest.members
    if not is_shown.all():
        members = members.take(is_shown)
        members = members._replace(amounts=scaled(members.amounts, guest.amount))
    return replace(guest, members=members, hosts=hosts[is_shown])
