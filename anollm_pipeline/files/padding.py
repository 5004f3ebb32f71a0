"""Number formats such as 00000 or 000-00-0000. A cell that has one is a code, and its zeros are part of it."""

import re


def padding_of(number_format: str) -> str | None:
    """The format's zeros and the marks between them, or None if it is of another kind."""
    found = re.fullmatch(r"(00[-0 ]{0,253})(?:;@)?", re.sub(r'[\\"]|&quot;', "", number_format))
    return found[1] if found else None


def padded_code(digits: str, padding: str) -> str:
    rest = padding.count("0") - 1
    digits = digits.zfill(rest + 1)
    return padding.replace("0", "{}").format(digits[:-rest], *digits[-rest:])
