"""The language models: their training, and the sentence models that read free text."""
