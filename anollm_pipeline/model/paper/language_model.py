"""A causal language model that gives the loss of every token of many sentences."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub.errors import StrictDataclassError
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from anollm_pipeline.errors import UserError
from anollm_pipeline.model.device import mixed_precision, pick_device
from anollm_pipeline.model.hub import quiet_transformers
from anollm_pipeline.model.paper.packing import Pack, packs
from anollm_pipeline.settings import ModelSettings

# Attention within a pack is quadratic, so a pack is only as large as keeps the device busy.
_PACK_NODES = {"cpu": 384, "cuda": 4096}
_WINDOWS = ("sliding_window", "window_size", "attention_window_size", "attention_chunk_size")  # in a config


class LanguageModel:
    def __init__(self, network: Any, tokenizer: Any, device: torch.device) -> None:
        self.network = network.to(device).eval()
        self.tokenizer = tokenizer
        self.device = device

    @classmethod
    def open(cls, folder: Path, settings: ModelSettings, trained: bool) -> Self:
        quiet_transformers()
        try:
            config = AutoConfig.from_pretrained(folder)
            tokenizer = AutoTokenizer.from_pretrained(folder)
            if settings.layers:
                config = _first_layers(config, settings.layers)
            # Weights stay in fp32: in bf16, most updates of 5e-5 would round to nothing.
            if trained or settings.pretrained:
                # Left to itself, transformers would download code for a GPU's kernels, and run it.
                network = AutoModelForCausalLM.from_pretrained(
                    folder, config=config, dtype=torch.float32, use_kernels=False
                )
            else:
                network = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise UserError(f"{folder} does not hold a causal language model: {error}") from error
        return cls(network, tokenizer, pick_device(settings.device))

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def losses(self, sentences: Sequence[list[int]]) -> Iterator[dict[int, Tensor]]:
        """For one pack at a time: a sentence's number -> the loss of each token after its first."""
        for pack in self._packs(sentences):
            logits = self._run(self.network, pack).logits[0].float()
            nodes = self._tensor([node for path in pack.paths.values() for node in path])
            targets = self._tensor([token for number in pack.paths for token in sentences[number][1:]])
            losses = -logits.log_softmax(-1)[nodes, targets]
            yield dict(
                zip(pack.paths, losses.split([len(path) for path in pack.paths.values()]), strict=True)
            )

    def vectors(self, sentences: Sequence[list[int]]) -> Tensor:
        """[sentences, width]: the mean of each sentence's last hidden states."""
        found: dict[int, Tensor] = {}
        for pack in self._packs([[*tokens, 0] for tokens in sentences]):  # so that the last token is read too
            hidden = self._run(self.network.base_model, pack).last_hidden_state[0].float()
            found |= {number: hidden[path].mean(0) for number, path in pack.paths.items()}
        return torch.stack([found[number] for number in range(len(sentences))])

    def _packs(self, sentences: Sequence[list[int]]) -> Iterator[Pack]:
        limit = getattr(self.network.config, "max_position_embeddings", None)
        if limit and (longest := max(map(len, sentences), default=0) - 1) > limit:
            raise UserError(
                f"A row takes {longest:,} tokens, and the base model reads at most {limit:,}. "
                'Lower max_text_tokens, ignore some columns, or use the preset "fast".'
            )
        # A tree's mask knows no attention window, so a tree must fit inside one.
        config = self.network.config.get_text_config()
        windows = [
            size for name in _WINDOWS if isinstance(size := getattr(config, name, None), int) and size > 0
        ]
        return packs(
            sentences, min([_PACK_NODES.get(self.device.type, 1024), *windows]) if self._reads_trees else 0
        )

    def _run(self, network: Any, pack: Pack) -> Any:
        inputs = {"input_ids": self._tensor([pack.tokens]), "use_cache": False}
        if len(pack.paths) > 1:
            hidden = torch.from_numpy(~pack.visible()).to(self.device)
            inputs["attention_mask"] = torch.where(hidden, -1e30, 0.0)[None, None]
            inputs["position_ids"] = self._tensor([pack.depths])
        with mixed_precision(self.device, enabled=torch.is_grad_enabled() or self.device.type == "cuda"):
            return network(**inputs)

    @cached_property
    def _reads_trees(self) -> bool:
        """Whether the model heeds a tree's mask and positions. Recurrent and ALiBi models do not."""
        sentences = [[1, 2, 3, 4, 0], [1, 5, 6, 0]]
        was_training = self.network.training
        self.network.eval()
        try:
            with torch.no_grad():
                tree, alone = (
                    self._run(self.network, list(packs(sentences, nodes))[-1]).logits[0, -1].float()
                    for nodes in (10, 0)
                )
        except RuntimeError, TypeError, ValueError:
            return False
        finally:
            self.network.train(was_training)
        tolerance = 3e-2 if self.device.type == "cuda" else 1e-4  # bf16 against fp32
        return bool((tree - alone).norm() <= tolerance * alone.norm())

    def _tensor(self, values: list[Any]) -> Tensor:
        return torch.tensor(values, device=self.device)


def _first_layers(config: Any, count: int) -> Any:
    """The config of a model's first layers, checked now as it will be when the trained model is saved."""
    text = config.get_text_config()
    if count >= (total := text.num_hidden_layers):
        return config
    try:
        for name, value in list(vars(text).items()):
            if isinstance(value, list) and len(value) == total and not name.endswith("token_id"):
                setattr(text, name, value[:count])
        if hasattr(text, "attention_types"):  # GPT-Neo's pattern, from which it makes its list
            text.attention_types = [[text.attention_layers, 1]]
        text.num_hidden_layers = count
        return type(config).from_dict(config.to_dict())
    except (StrictDataclassError, ValueError, NotImplementedError) as error:
        raise UserError(f"This base model cannot be cut to {count} layers. Leave layers unset.") from error
