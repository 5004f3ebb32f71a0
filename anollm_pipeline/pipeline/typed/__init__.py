"""From raw text to rows with the table's types."""
