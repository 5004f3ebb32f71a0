"""Runs a BERT sentence model with mean pooling, as both default ones are, straight from its files.

Importing sentence-transformers would take several times as long as the rest of a small night.
"""

import json
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from anollm_pipeline.model.device import FrozenLinear
from anollm_pipeline.model.hub import read_tokenizer

_Runs = list[tuple[int, int]]  # a number of texts, and their length


class _Layer(NamedTuple):
    name: str
    query_key_value: FrozenLinear
    attention_out: FrozenLinear
    up: FrozenLinear
    down: FrozenLinear


class Bert:
    def __init__(self, folder: Path, device: torch.device, bf16: bool = False) -> None:
        self._folder, self._device, self._bf16 = folder, device, bf16
        self._config = _json(folder / "config.json")
        self.width: int = self._config["hidden_size"]

    @staticmethod
    def can_run(folder: Path) -> bool:
        config, pooling = _json(folder / "config.json"), _json(folder / "1_Pooling" / "config.json")
        modules = [module["type"].rpartition(".")[2] for module in _json(folder / "modules.json")]
        modes = {key for key, value in pooling.items() if key.startswith("pooling_mode") and value is True}
        return (
            modules in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
            and (modes == {"pooling_mode_mean_tokens"} or pooling.get("pooling_mode") == "mean")
            and config.get("architectures") == ["BertModel"]
            and config.get("hidden_act") == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not _json(folder / "sentence_bert_config.json").get("do_lower_case")
            and all((folder / name).exists() for name in ("tokenizer.json", "model.safetensors"))
        )

    @property
    def vocabulary_size(self) -> int:
        return self._tokenizer.get_vocab_size()

    def tokens(self, texts: list[str], most: int) -> list[list[int]]:
        """Cut here and not by the tokenizer, whose settings all threads share."""
        most = max(min(most, self._most_tokens), 2)
        whole = (text.ids for text in self._tokenizer.encode_batch_fast(texts))
        return [ids if len(ids) <= most else [*ids[: most - 1], ids[-1]] for ids in whole]

    def embed(self, tokens: list[list[int]]) -> Tensor:
        """[texts, width]. The texts lie end to end, and those of one length that adjoin attend in one call."""
        weights = self._weights
        runs = [(len(list(texts)), length) for length, texts in groupby(map(len, tokens))]
        words = torch.tensor(list(chain.from_iterable(tokens)), device=self._device)
        places = torch.cat(
            [torch.arange(length, device=self._device).repeat(texts) for texts, length in runs]
        )
        inputs = (
            weights["embeddings.word_embeddings.weight"][words]
            + weights["embeddings.token_type_embeddings.weight"][0]
            + weights["embeddings.position_embeddings.weight"][places]
        )
        states = self._norm("embeddings", inputs)
        for layer in self._layers:
            states = self._through(layer, states, runs)
        return torch.cat([run.mean(1) for run in _apart(states, runs)])

    def _through(self, layer: _Layer, states: Tensor, runs: _Runs) -> Tensor:  # [tokens, width]
        heads = self._config["num_attention_heads"]
        projected = layer.query_key_value(states).float().unflatten(1, (3, heads, -1))
        by_head = (run.permute(2, 0, 3, 1, 4) for run in _apart(projected, runs))
        # Each run is [3, texts, heads, length, size].
        attended = (functional.scaled_dot_product_attention(*run) for run in by_head)
        mixed = torch.cat([run.transpose(1, 2).reshape(-1, self.width) for run in attended])
        states = self._norm(f"{layer.name}.attention.output", states.add_(layer.attention_out(mixed)))
        return self._norm(f"{layer.name}.output", states.add_(layer.down(layer.up(states, gelu=True))))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        gain, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(states, [self.width], gain, bias, self._config["layer_norm_eps"])

    @cached_property
    def _layers(self) -> list[_Layer]:
        def linear(*names: str) -> FrozenLinear:
            weight, bias = (
                torch.cat([self._weights[f"{n}.{part}"] for n in names]) for part in ("weight", "bias")
            )
            return FrozenLinear(weight, bias, self._bf16)

        return [
            _Layer(
                name,
                linear(*(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))),
                *(linear(f"{name}.{part}.dense") for part in ("attention.output", "intermediate", "output")),
            )
            for name in (f"encoder.layer.{index}" for index in range(self._config["num_hidden_layers"]))
        ]

    @cached_property
    def _weights(self) -> dict[str, Tensor]:
        stored = load_file(self._folder / "model.safetensors")
        return {name: weight.to(self._device, torch.float32) for name, weight in stored.items()}

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return read_tokenizer(self._folder)

    @cached_property
    def _most_tokens(self) -> int:
        limits = [
            _json(self._folder / "sentence_bert_config.json").get("max_seq_length")
            or _json(self._folder / "tokenizer_config.json").get("model_max_length"),
            self._config["max_position_embeddings"],
        ]
        return min(filter(None, limits))


def _apart(states: Tensor, runs: _Runs) -> list[Tensor]:
    """From [tokens, ...] to each run's [texts, length, ...]."""
    parts = states.split([texts * length for texts, length in runs])
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else {}
