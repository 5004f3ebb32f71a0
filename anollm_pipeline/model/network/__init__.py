"""The `fast` and `small` presets: one position for each cell, and a head for each field."""
