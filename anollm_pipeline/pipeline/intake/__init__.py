"""From a source to stored batches of raw rows."""
