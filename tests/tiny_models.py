"""Real language models that are small enough to build in a test."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

END = "<|endoftext|>"
_CORPUS = [
    "amount is 1.3, merchant is Shell, memo is fuel for the van, A is -0.2, B is Unknown, kind is hotel"
]
_SHAPES = {
    "llama": {"intermediate_size": 64, "num_key_value_heads": 2, "initializer_range": 0.2},
    "gpt2": {"initializer_range": 0.2},
    "bloom": {"initializer_range": 0.2},
    # These attend within a window in some layers, and list each layer's kind in their config.
    "gpt_neo": {"attention_types": [[["local", "global"], 1]], "window_size": 12, "initializer_range": 0.2},
}
_SHAPES["qwen2"] = _SHAPES["llama"] | {
    "use_sliding_window": True,
    "sliding_window": 12,
    "max_window_layers": 0,
}
_SHAPES["gemma2"] = _SHAPES["llama"] | {"head_dim": 8, "sliding_window": 12}


def write_tiny_model(folder, kind="llama", start_token=False):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=[END, "<s>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(_CORPUS, trainer)
    if start_token:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    specials = {"eos_token": END, "bos_token": "<s>" if start_token else None}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **specials).save_pretrained(folder)

    size = {
        "hidden_size": 32,
        "num_layers" if kind == "gpt_neo" else "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    config = AutoConfig.for_model(kind, vocab_size=tokenizer.get_vocab_size(), **size, **_SHAPES[kind])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
