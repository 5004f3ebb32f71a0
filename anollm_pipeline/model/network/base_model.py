"""What the `fast` preset takes from a pretrained Llama-type model: its word embeddings and first layers.

The files are read directly, since importing transformers would take longer than scoring a night's rows.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import override

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from anollm_pipeline.errors import UserError
from anollm_pipeline.model.hub import Pretrained, read_tokenizer
from anollm_pipeline.model.network.body import Body, Shape

_INNER_WIDTH = 128  # feed-forward units kept in each layer


class BaseModelFiles:
    def __init__(self, source: Pretrained) -> None:
        self.source = source
        self._folder = source.folder("base_model")
        for needed in ("config.json", "tokenizer.json", "*.safetensors"):
            if not any(self._folder.glob(needed)):
                raise UserError(
                    f'The preset "fast" needs a {needed} file in {self._folder}. Load the model and its tokenizer '
                    "in transformers, write both to a folder with save_pretrained, and set base_model to that."
                )
        self._config = json.loads((self._folder / "config.json").read_bytes())
        if self._config.get("model_type") != "llama":
            raise UserError(
                f'The preset "fast" needs a Llama-type base_model, such as SmolLM, and "{source.name}" is not '
                'one. The preset "paper" takes any causal language model.'
            )

    @override
    def __reduce__(self) -> tuple[type, tuple[Pretrained]]:
        """A pickle names the files, and leaves out what was read from them."""
        return type(self), (self.source,)

    def shape(self, layers: int | None) -> Shape:
        config, available = self._config, self._config["num_hidden_layers"]
        heads = config["num_attention_heads"]
        return Shape(
            layers=min(layers or available, available),
            width=config["hidden_size"],
            heads=heads // (config.get("num_key_value_heads") or heads),
            head_width=config.get("head_dim") or config["hidden_size"] // heads,
            inner_width=min(config["intermediate_size"], _INNER_WIDTH),
        )

    def embed(self, sentences: Sequence[str]) -> Tensor:
        """[sentences, width]: the mean of each sentence's word embeddings."""
        tokens = [text.ids for text in self._tokenizer.encode_batch_fast(sentences, add_special_tokens=False)]
        starts = torch.tensor([0, *map(len, tokens)]).cumsum(0)
        flat = torch.tensor(list(chain.from_iterable(tokens)), dtype=torch.long)
        return functional.embedding_bag(flat, self._embeddings, starts, include_last_offset=True)

    def first_layers(self, count: int | None) -> Body:
        """Pruned to the heads and feed-forward units whose weights are largest.

        A row is a few dozen cells, not an essay. The pruned layers fit it as well, for a sixth of the arithmetic.
        """
        body = Body(self.shape(count))
        for index, layer in enumerate(body):
            names = [f"self_attn.{part}_proj" for part in "qkvo"]
            names += [f"mlp.{part}_proj" for part in ("gate", "up", "down")]
            names += ["input_layernorm", "post_attention_layernorm"]
            query, key, value, out, gate, up, down, first_gain, second_gain = (
                self._weight(f"model.layers.{index}.{name}.weight") for name in names
            )
            # The heads that share one key and value stay or go together.
            groups = len(key) // body.shape.head_width
            attention = [
                part.chunk(groups)
                for part in (query * first_gain, key * first_gain, value * first_gain, out.T)
            ]
            *reads, writes = max(
                zip(*attention, strict=True), key=lambda group: float(group[2].norm() * group[3].norm())
            )
            gate, up = gate * second_gain, up * second_gain
            kept = (gate.norm(dim=1) * up.norm(dim=1) * down.norm(dim=0)).topk(body.shape.inner_width).indices
            weights = {
                "query_key_value.weight": torch.cat(reads),
                "attention_out.weight": writes.T,
                "gate_up.weight": torch.cat([gate[kept], up[kept]]),
                "down.weight": down[:, kept],
            }
            layer.load_state_dict(weights)
        return body

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return read_tokenizer(self._folder)

    @cached_property
    def _embeddings(self) -> Tensor:
        return self._weight("model.embed_tokens.weight")

    def _weight(self, name: str) -> Tensor:
        for path in sorted(self._folder.glob("*.safetensors")):
            with safe_open(path, "pt") as weights:
                if name in weights.keys():  # noqa: SIM118 (it is no mapping)
                    return weights.get_tensor(name).float()
        raise UserError(f'base_model "{self.source.name}" has no weight {name} in a safetensors file.')
