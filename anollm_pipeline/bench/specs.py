"""A detector as the command line names it: `knn`, `small`, or `paper:steps=100:binning=quantile`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from anollm_pipeline.detectors import NAMES, check_table_detector
from anollm_pipeline.detectors.vector.catalogue import CATALOGUE, Group
from anollm_pipeline.errors import UserError, did_you_mean
from anollm_pipeline.settings import PRESETS, ModelSettings

_COMMA = re.compile(r",(?![^\[]*\])")  # one that is not inside a list


@dataclass(frozen=True)
class Spec:
    label: str  # as the user wrote it
    given: dict[str, Any]  # its own settings, and those that all detectors share

    def settings(self, seed: int) -> ModelSettings:
        return ModelSettings.parse({"random_state": seed, **self.given})

    @property
    def group(self) -> Group:
        entry = CATALOGUE.get(self.given.get("detector", ""))
        return entry.group if entry else "normal"


def parse_specs(lists: Sequence[str], shared: Sequence[str] = ()) -> list[Spec]:
    """Each list holds specs between commas. `all` stands for every detector but the language model."""
    labels: list[str] = []
    for label in filter(None, (part.strip() for text in lists for part in _COMMA.split(text))):
        name, colon, rest = label.partition(":")
        labels += [each + colon + rest for each in CATALOGUE] if name == "all" else [label]
    if not labels:
        raise UserError("Name at least one detector, such as --detectors small,knn.")
    return [_parse(label, shared) for label in dict.fromkeys(labels)]


def _parse(label: str, shared: Sequence[str]) -> Spec:
    name, *pairs = label.split(":")
    name = name.lower()
    if name not in (*PRESETS, *NAMES):
        raise UserError(f'There is no detector or preset "{name}".{did_you_mean(name, (*PRESETS, *NAMES))}')
    given: dict[str, Any] = {"preset" if name in PRESETS else "detector": name}
    for pair in (*shared, *pairs):
        key, equals, text = pair.partition("=")
        if not equals:
            raise UserError(f'"{pair}" is not a setting. Write NAME=VALUE, as in small:steps=100.')
        if key.startswith("options."):
            given.setdefault("options", {})[key.removeprefix("options.")] = _value(text)
        else:
            given[key] = _value(text)
    spec = Spec(label, given)
    check_table_detector(spec.settings(0).detector)
    return spec


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text
