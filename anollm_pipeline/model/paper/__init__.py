"""The `paper` preset: rows as word tokens for any causal language model (Tsai et al., ICLR 2025)."""
