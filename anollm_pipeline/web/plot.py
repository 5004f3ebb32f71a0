"""Where the points and the ticks of a party's plot lie. A template turns them into SVG."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

_LOG_BEYOND = 30  # times the median size, at which the largest would press the others flat
_MOST_TICKS = 6
_EPOCH = datetime(1970, 1, 1)


class Box(NamedTuple):
    width: int = 600
    height: int = 170
    # The area that the points lie in.
    left: int = 58
    right: int = 594
    top: int = 10
    bottom: int = 142


class Point(NamedTuple):
    x: float  # seconds since 1970, or any number in the order of arrival
    y: float
    role: int  # 0 for another row, 1 for one of the finding, and 2 for the one that is shown


class Plot(NamedTuple):
    subject: tuple[str, Any] | None  # a party's column and its value
    measure: str | None  # None counts the rows of each day
    is_log: bool
    others: int
    usual: list[float] | None  # the other rows' 10th, 50th and 90th percentiles
    band: tuple[float, float] | None  # where the first and the last of those lie
    dots: list[tuple[float, float, int, str]]  # x, y, role and a label
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    box: Box = Box()


def draw(
    points: list[Point],
    subject: tuple[str, Any] | None,
    measure: str | None,
    is_timed: bool,
    others: int,
    usual: list[float] | None,
) -> Plot:
    box = Box()
    if not is_timed:
        points = [point._replace(x=place) for place, point in enumerate(sorted(points))]
    sizes = sorted(abs(point.y) for point in points if point.y) or [1.0]
    median, unit = sizes[len(sizes) // 2], sizes[len(sizes) // 10]
    is_log = sizes[-1] > _LOG_BEYOND * median
    low, high = min(point.y for point in points), max(point.y for point in points)
    if 0 < low < high / 2 and not is_log:
        low = 0
    # asinh is a log that passes through zero, as refunds need.
    to_y = _scale(low, high, box.bottom, box.top, (lambda y: math.asinh(y / unit)) if is_log else float)
    first, last = min(point.x for point in points), max(point.x for point in points)
    to_x = _scale(first, last, box.left + 10, box.right - 6, float)
    dots = [
        (to_x(x), to_y(y), role, f"{y:,.2f} on {_day(x)}" if is_timed else f"{y:,.2f}")
        for x, y, role in sorted(points, key=lambda point: (point.role, point.x))
    ]
    days = {_day(x): to_x(x) for x in (first + (last - first) * step / 3 for step in range(4))}
    y_ticks = _spaced(
        [(to_y(y), _short(y)) for y in (_powers(low, high, unit) if is_log else _steps(low, high))]
    )
    band = (to_y(usual[2]), to_y(usual[0])) if usual and others >= 10 else None
    x_ticks = [(x, day) for day, x in days.items()] if is_timed else []
    return Plot(subject, measure, is_log, others, usual, band, dots, x_ticks, y_ticks)


def _scale(
    low: float, high: float, start: float, end: float, bend: Callable[[float], float]
) -> Callable[[float], float]:
    span = bend(high) - bend(low)
    return lambda value: round(start + (end - start) * ((bend(value) - bend(low)) / span if span else 0.5), 1)


def _steps(low: float, high: float) -> list[float]:
    if low == high:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(size * power for size in (1, 2, 5, 10, 20) if (high - low) / (size * power) < _MOST_TICKS)
    return [step * times for times in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _powers(low: float, high: float, unit: float) -> list[float]:
    powers = range(math.floor(math.log10(unit)), math.floor(math.log10(max(-low, high))) + 1)
    ticks = [0, *(sign * 10.0**power for power in reversed(powers) for sign in (1, -1))]
    return [tick for tick in ticks if low <= tick <= high]


def _spaced(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """Without those whose labels would touch an earlier one."""
    kept: list[tuple[float, str]] = []
    for y, label in ticks:
        if all(abs(y - other) >= 15 for other, _ in kept):
            kept.append((y, label))
    return kept


def _short(number: float) -> str:
    return f"{number / 1e6:,.4g}M" if 1e6 <= abs(number) < 1e10 else f"{number:,.6g}"


def _day(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).date().isoformat()
