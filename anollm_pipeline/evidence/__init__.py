"""What counts against a row: signals, which `combiner` weighs into a score, and `checks`, which pass or fail."""
