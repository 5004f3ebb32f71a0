"""What the searches for duplicates, splits and bursts give."""

from typing import Any, NamedTuple

import numpy as np

from anollm_pipeline.findings.schemes.ledger import Ledger

MANY = 3  # cases with the same parties, from which they make one finding


class Scheme(NamedTuple):
    """Payments that belong together, of which at least one is of the batch."""

    payments: np.ndarray
    excess: float  # in nats above the bar
    amount: float
    stake: float  # the money that counts in its priority
    figures: dict[str, Any]  # its `way`, and what a sentence tells of that
    listed: np.ndarray  # the payments that the reason goes on to list. One at least is of the batch
    party: str  # whom the reason is about: actor, partner, pair, or "" for nobody
    cause: str  # with the party, what a standing verdict holds for
    cases: int = 1  # of which the reason gives the worst
    case: np.ndarray | None = None  # for each payment, if it is wrong only with the others of its case
    repeats: bool = False  # the first payment of each case is due

    def subject(self, ledger: Ledger) -> int:
        """The payment whose parties the reason names: the last listed one of the batch, since only those have names."""
        return int(self.listed[ledger.is_new[self.listed]][-1])
