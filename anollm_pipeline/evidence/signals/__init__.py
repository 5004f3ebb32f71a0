"""Graded evidence against a row, one file for each kind. Each is spread over the row's fields."""
