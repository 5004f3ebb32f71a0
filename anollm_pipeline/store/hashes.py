"""SQL for the hashes that name rows. They are stored, so their formulas can never change."""

from collections.abc import Iterable


def of_texts(texts: Iterable[str]) -> str:
    """16 hexadecimal digits of MD5 over text expressions. DuckDB's own `hash` may change between releases."""
    return f"left(md5(concat({', chr(31), '.join(texts)})), 16)"


def as_number(digits: str) -> str:
    return f"('0x' || {digits})::UBIGINT"
