"""What the searches for duplicates, splits and bursts give."""

from typing import NamedTuple

import numpy as np

from anollm_pipeline.findings.schemes.ledger import Ledger

MANY = 3  # cases with the same parties, from which they make one finding


class Scheme(NamedTuple):
    """Payments that belong together, of which at least one is of the batch."""

    payments: np.ndarray
    excess: float  # in nats above the bar
    amount: float
    stake: float  # the money that counts in its priority
    words: str  # what is wrong
    listed: np.ndarray  # the payments that the reason goes on to list. One at least is of the batch
    party: str  # whom the reason is about: actor, partner, pair, or "" for nobody
    cause: str  # with the party, what a standing verdict holds for
    cases: int = 1  # of which the reason gives the worst

    def subject(self, ledger: Ledger) -> int:
        """The payment whose parties the reason names: the last listed one of the batch, since only those have names."""
        return int(self.listed[ledger.is_new[self.listed]][-1])
