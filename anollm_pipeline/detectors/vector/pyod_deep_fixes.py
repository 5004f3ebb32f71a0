"""PyOD's deep detectors that need a change before a table can rely on them."""

from typing import Self

import numpy as np
import torch
from pyod.models import alad, devnet, lunar, vae


class VAE(vae.VAE):
    """Decodes the mean of a row's latent distribution, where PyOD decodes a fresh sample on every call."""

    def evaluating_forward(self, batch_data: torch.Tensor) -> np.ndarray:
        mean, _ = self.model.encode(batch_data)
        return (self.model.decode(mean) - batch_data).norm(dim=1).numpy()


class ALAD(alad.ALAD):
    """Scores with dropout off, which PyOD leaves on, and by the discriminator's features, as its paper."""

    @torch.no_grad()
    def get_outlier_scores(self, X_norm: np.ndarray) -> np.ndarray:
        rows = torch.tensor(X_norm, dtype=torch.float32)
        rebuilt = self.dec.eval()(self.enc.eval()(rows))
        features = self.disc_xx.eval()[:-2]
        difference = features(torch.cat([rows, rows], dim=1)) - features(torch.cat([rows, rebuilt], dim=1))
        return difference.abs().sum(dim=1).numpy()


class DevNet(devnet.DevNet):
    """PyOD's scoring crashes when its last batch has one row."""

    @torch.no_grad()
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.model.eval()(torch.tensor(X, dtype=torch.float32)).numpy()[:, 0]


class LUNAR(lunar.LUNAR):
    """Stays on the CPU like the others, so that a saved model loads anywhere."""

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        self.device = "cpu"
        self.network.cpu()
        return super().fit(X, y)
