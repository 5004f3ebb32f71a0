"""The kinds of evidence against a row. Each is spread over the row's fields, and the score is their sum."""
