"""Finds a pretrained model's files: in a local folder, in the download cache, or on the Hugging Face hub."""

import hashlib
import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from tokenizers import Tokenizer

from anollm_pipeline.errors import UserError

# Weights as safetensors alone, which cannot run code, and none of the exports for other runtimes.
_WANTED = ["*.json", "*.txt", "*.model", "*.safetensors"]
_UNWANTED = ["onnx/*", "openvino/*", "coreml/*"]
_NEEDED = {
    "config.json": ["config.json"],
    "tokenizer": ["tokenizer.json", "vocab.*", "*.model"],
    "weights in safetensors": ["*.safetensors"],
}
_REMEDIES = {
    "base_model": 'Use preset "small", which downloads nothing, or set base_model to a local folder that holds it.',
    "text_model": 'Set text_model to a local folder that holds it, or give the text columns the role "category".',
}

log = logging.getLogger(__name__)


class Pretrained(BaseModel, frozen=True):
    """A model pinned to the revision that training saw. A local folder's revision is a hash of its weights."""

    name: str
    revision: str | None = None  # None for whichever is there

    @classmethod
    def pin(cls, name: str, setting: str) -> Self:
        if Path(name).is_dir():
            return cls(name=str(Path(name).resolve()), revision=_revision(Path(name)))
        return cls(name=name, revision=cls(name=name).folder(setting).name)

    def near(self, saved_model: Path) -> Self:
        """A local folder that has moved together with a saved model is found from where that now lies."""
        path = Path(self.name)
        if not path.is_absolute():
            return self
        ends = (Path(*path.parts[cut:]) for cut in range(1, len(path.parts)))
        places = [path, *(up / end for end in ends for up in saved_model.resolve().parents)]
        found = next((place for place in places if _revision(place) == self.revision), path)
        return self.model_copy(update={"name": str(found)})

    def folder(self, setting: str) -> Path:
        """The cache comes first, so that a trained project never needs the network."""
        if (path := Path(self.name)).is_absolute() and self.revision:
            if not path.is_dir() or self.revision != _revision(path):
                raise UserError(
                    f"{path} no longer holds the {setting} that training saw. Put it back, or retrain."
                )
            return path
        return self._from_hub(setting)

    def _from_hub(self, setting: str) -> Path:
        # Slow to import, and `small` seldom needs it.
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import LocalEntryNotFoundError
        from huggingface_hub.utils import disable_progress_bars
        from huggingface_hub.utils import logging as hub_logging

        snapshot = partial(
            snapshot_download,
            self.name,
            revision=self.revision,
            allow_patterns=_WANTED,
            ignore_patterns=_UNWANTED,
        )
        try:
            with suppress(LocalEntryNotFoundError):
                if not _lacking(cached := Path(snapshot(local_files_only=True))):
                    return cached
            log.info("Downloading %s, once.", self.name)
            hub_logging.set_verbosity_error()
            with disable_progress_bars():
                folder = Path(snapshot())
        except Exception as error:  # the hub's client lets those of several transports through
            raise UserError(
                f'{setting} "{self.name}" is not a folder and could not be downloaded ({type(error).__name__}). '
                f"Check the name, the network and any proxy, and run again. {_REMEDIES[setting]}"
            ) from error
        if lacking := _lacking(folder):
            raise UserError(
                f'The download of {setting} "{self.name}" has no {lacking}. If the hub could not be reached, '
                f"run again once it can. {_REMEDIES[setting]}"
            )
        return folder


def _lacking(folder: Path) -> str | None:
    """Another program may have cached only a part of a model."""
    present = {part: any(any(folder.glob(name)) for name in names) for part, names in _NEEDED.items()}
    return next((part for part in present if not present[part]), None)


def _revision(folder: Path) -> str:
    files = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*.bin"))
    return hashlib.sha256(b"".join(_digest(file, file.stat().st_mtime_ns) for file in files)).hexdigest()


@cache
def _digest(file: Path, _modified: int) -> bytes:
    with file.open("rb") as weights:
        return hashlib.file_digest(weights, "sha256").digest()


def read_tokenizer(folder: Path) -> Tokenizer:
    """One for all the models of a process that read the same file."""
    file = folder / "tokenizer.json"
    return _tokenizer(file, file.stat().st_mtime_ns)


@cache
def _tokenizer(file: Path, _modified: int) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.encode_special_tokens = True  # an end-of-text string in a cell stays text
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def quiet_transformers() -> None:
    """Keep loading reports and bars out of the terminal and of Dagster's logs."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
