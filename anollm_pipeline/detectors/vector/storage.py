"""A trained estimator as a skops file, which holds arrays and the names of classes, but no code.

Loading builds only the kinds of object that a detector is made of, and refuses a file that names any other.
"""

import copy
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import skops.io

from anollm_pipeline.errors import UserError

_TRAINING_ONLY = ("optimizer", "opt_gen", "opt_disc", "criterion", "best_model_dict", "history_")
# Classes from these packages are trusted if they are estimators or layers.
_PACKAGES = ("pyod.", "sklearn.", "xgboost.", "torch.nn.modules.", f"{__package__}.")
_BASES = {"sklearn.base.BaseEstimator", "torch.nn.modules.module.Module"}
_CONTAINERS = {
    "collections.OrderedDict",
    "sklearn.metrics._dist_metrics.ChebyshevDistance64",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._dist_metrics.MinkowskiDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    f"{__name__}._Weights",
}


class _Weights:
    """Stands in for a tensor, which skops cannot store."""

    def __init__(self, tensor: Any) -> None:
        self.array = tensor.detach().numpy()


def save_estimator(estimator: Any, path: Path) -> None:
    slim = copy.copy(estimator)
    for name in _TRAINING_ONLY:
        vars(slim).pop(name, None)
    if torch := sys.modules.get("torch"):
        # deepcopy takes whatever its memo holds for an object as that object's copy.
        stand_ins = {id(slots[name]): _Weights(slots[name]) for slots, name in _find(slim, torch.Tensor)}
        slim = copy.deepcopy(slim, stand_ins) if stand_ins else slim
    skops.io.dump(slim, path)


def load_estimator(path: Path) -> Any:
    data = path.read_bytes()
    named = skops.io.get_untrusted_types(data=data)
    if refused := [name for name in named if not _is_trusted(name)]:
        raise UserError(
            f"{path} names {', '.join(refused)}, which no detector is made of. It was not loaded, since it "
            "could run code. Train the model again."
        )
    estimator = skops.io.loads(data, trusted=named)
    for slots, name in _find(estimator, _Weights):
        import torch

        slots[name] = torch.nn.Parameter(torch.tensor(slots[name].array), requires_grad=False)
    return estimator


def _is_trusted(name: str) -> bool:
    if name in _CONTAINERS:
        return True
    if not name.startswith(_PACKAGES):
        return False
    try:
        ancestors = [f"{cls.__module__}.{cls.__name__}" for cls in resolve_name(name).__mro__]
    except AttributeError, ImportError, ValueError:
        return False
    return ancestors[0] == name and not _BASES.isdisjoint(ancestors)


def _find(root: Any, wanted: type) -> list[tuple[dict, str]]:
    """Each attribute or dictionary entry under `root` that holds the wanted type."""
    found, seen, waiting = [], set(), [root]
    while waiting:
        holder = waiting.pop()
        slots = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        if not isinstance(slots, dict) or id(slots) in seen:
            continue
        seen.add(id(slots))
        found += [(slots, name) for name, value in slots.items() if isinstance(value, wanted)]
        waiting += [value for value in slots.values() if not isinstance(value, wanted)]
    return found
