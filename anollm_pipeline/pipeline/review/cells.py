"""A stored cell as the review page and the report show it."""

import math
from datetime import datetime
from typing import Any


def spelled(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:,.2f}" if value == round(value, 2) else f"{value:,.15g}"
    return "" if value is None else str(value)
