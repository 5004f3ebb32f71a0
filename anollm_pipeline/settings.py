"""A model's settings, which both the project file and the Python API fill."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from anollm_pipeline.errors import UserError, did_you_mean

Role = Literal["number", "category", "text", "time", "id", "ignore"]
Preset = Literal["fast", "small", "paper"]
Binning = Literal["standard", "equal_width", "quantile", "language", "none"]
# A setting that names columns is None to have them drafted, and false or empty to do without.
Name = Annotated[str, BeforeValidator(lambda given: "" if given is False else given)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: _several(given))]
Limits = Annotated[tuple[PositiveFloat, ...], BeforeValidator(lambda given: _several(given))]

NEED_NO_TRAINING = ("alert_rate", "limits", "rules")  # settings that a trained model takes up as it is


# What each preset changes from the defaults below, which are those of `fast`.
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "small": {"pretrained": False, "lora": False, "layers": 1},
    "paper": {
        "layers": None,
        "lora": False,
        "lora_alpha": 32,
        "steps": 2000,
        "batch_size": 32,
        "learning_rate": 5e-5,
        "orders": 21,
    },
}


class Settings(BaseModel):
    """A frozen group of settings in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                raise ValueError(f'unknown setting "{key}".{did_you_mean(key, known)}')
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate what a user wrote, and report each mistake on a line of its own."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            lines = [
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
                for fault in error.errors()
            ]
            raise UserError("\n".join(line.removeprefix(": ") for line in lines)) from None


class FindingSettings(Settings):
    """What makes a finding. In a project file these belong to the table, and not to its model."""

    alert_rate: float = Field(default=0.005, gt=0, lt=0.5)
    time: Name | None = None  # when a row happened
    amount: Name | None = None  # the money at stake
    parties: Names | None = None  # who acts, and with whom
    reference: Name | None = None  # the other side's number for the document
    document: Name | None = None  # rows that share it make one finding
    context: bool = True  # false judges each row by the model alone
    limits: Limits | None = None  # approval limits, under which a purchase may be split
    rules: dict[str, str] = {}  # SQL conditions by name. A row that meets one is always a finding


class ModelSettings(FindingSettings):
    """Which detector learns the rows, and how. A single setting overrides its preset's."""

    detector: str = "anollm"
    random_state: int = Field(default=0, ge=0, lt=2**32)
    device: str = "auto"

    # The language model.
    preset: Preset = "fast"
    base_model: str = "HuggingFaceTB/SmolLM-135M"
    pretrained: bool = True
    layers: PositiveInt | None = 2  # None, in `paper`: all of the base model's
    lora: bool = True
    lora_rank: PositiveInt = 16
    lora_alpha: PositiveInt = 16
    steps: PositiveInt | None = None  # None: set by the table's size, and cut short once learning stalls
    batch_size: PositiveInt | None = None  # None: set by the table's width
    learning_rate: PositiveFloat = 8e-3
    orders: PositiveInt = 2
    permute: bool = True
    binning: Binning = "standard"
    checkpoints: str | None = None  # a folder from which a killed `fit` resumes

    # Free text.
    text_model: str = "auto"  # a sentence model's name or folder; "auto" goes by the texts' language
    max_text_tokens: PositiveInt = 128
    text_cache: str | None = None  # a folder that keeps sentence vectors, for models that read the same texts

    # The other detectors.
    vectors: Literal["sentence", "tfidf", "anollm"] = "sentence"
    signed_log: bool = False  # take a signed log of every number before scaling it
    options: dict[str, Any] = {}  # keyword arguments for the detector's class

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {**PRESETS.get(str(given.get("preset")), {}), **given}

    @model_validator(mode="after")
    def _refuse_what_would_do_nothing(self) -> Self:
        if self.preset == "small" and self.pretrained:
            raise ValueError('the preset "small" has no pretrained weights. Use "fast".')
        if self.detector == "anollm" and self.options:
            raise ValueError('options are for the other detectors. "anollm" takes each setting by its name.')
        return self


def _several(given: Any) -> Any:
    if given is False or (isinstance(given, str) and not given):
        return ()
    return [given] if isinstance(given, str | int | float) else given
