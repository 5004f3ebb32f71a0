"""The default detector: a fine-tuned language model, with the evidence around it."""
