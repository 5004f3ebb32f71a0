"""A number's distribution: a mixture of logistics, discretised on the bins, with missing as an outcome."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from anollm_pipeline.profile.number_bins import BIN_WIDTH

COMPONENTS = 6
PARAMETERS = 3 * COMPONENTS + 1
# In standard deviations. Sharper components fit better, but they rank small slips above real faults.
_LEAST_SCALE = 0.1


@dataclass(frozen=True)
class Mixture:
    """Components lie along the first axis, so that the arithmetic runs over long stretches of memory."""

    log_weights: Tensor  # [components, ...]
    means: Tensor
    scales: Tensor
    missing_logit: Tensor  # [...]

    @classmethod
    def of(cls, parameters: Tensor) -> Self:  # [PARAMETERS, ...]
        logits, means, scales = parameters[:-1].chunk(3)
        return cls(logits.log_softmax(0), means, functional.softplus(scales) + _LEAST_SCALE, parameters[-1])

    def loss(self, bins: Tensor) -> Tensor:
        missing = bins.isnan()
        distance, half = (bins.nan_to_num() - self.means) / self.scales, BIN_WIDTH / 2 / self.scales
        # sigmoid(d + h) - sigmoid(d - h), as a product that stays exact far out in either tail.
        log_mass = (
            functional.logsigmoid(distance + half)
            + functional.logsigmoid(half - distance)
            + (-torch.expm1(-2 * half)).log()
        )
        present = functional.softplus(self.missing_logit) - (self.log_weights + log_mass).logsumexp(0)
        return torch.where(missing, functional.softplus(-self.missing_logit), present)

    def likely_range(self) -> Tensor:
        """[rows, 2]: one field's 10th and 90th percentiles, by bisection. NaN where missing is likelier."""
        levels, weights = torch.tensor([[0.1], [0.9]], device=self.means.device), self.log_weights.exp()
        low, high = (self.means - 3 * self.scales).amin(0), (self.means + 3 * self.scales).amax(0)
        ends, step = ((low + high) / 2).expand(2, -1), (high - low) / 4
        for _ in range(11):
            below = (weights * ((ends - self.means) / self.scales).sigmoid()).sum(0)
            ends, step = ends + step * (levels - below).sign(), step / 2
        return torch.where(self.missing_logit > 0, torch.nan, ends).T


def initial_parameters(bins: Tensor) -> Tensor:
    """[fields, PARAMETERS] that roughly fit each field of `bins` [rows, fields] with no context."""
    # The outer two find a rare mode, such as a fee in 5% of rows.
    levels = torch.linspace(0.02, 0.98, COMPONENTS)
    weights = torch.tensor([0.25, *[1] * (COMPONENTS - 2), 0.25]).log()
    means = bins.nanquantile(levels, dim=0).T.nan_to_num()
    missing = (bins.isnan().sum(0) + 0.5) / (len(bins) + 1)
    scales = torch.full_like(means, -1.5)
    return torch.cat([weights.expand_as(means), means, scales, missing.logit()[:, None]], dim=1)
