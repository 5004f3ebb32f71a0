"""A calendar month on a table's own clock."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from anollm_pipeline.errors import UserError


@dataclass(frozen=True)
class Month:
    first: date
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> Self:
        if not (found := re.fullmatch(r"([12]\d{3})-(0?[1-9]|1[0-2])", text.strip())):
            raise UserError(f'"{text}" is no month. Write the year and the month, such as 2026-03.')
        return cls(date(int(found[1]), int(found[2]), 1), zone)

    @classmethod
    def around(cls, moment: datetime, zone: ZoneInfo) -> Self:
        return cls(moment.astimezone(zone).date().replace(day=1), zone)

    @property
    def after(self) -> date:
        """The first day of the next one."""
        return (self.first + timedelta(days=31)).replace(day=1)

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=number) for number in range((self.after - self.first).days)]

    @property
    def span(self) -> tuple[datetime, datetime]:
        """Its start and the next one's, in UTC."""
        start, end = (
            datetime.combine(day, time(), self.zone).astimezone(UTC) for day in (self.first, self.after)
        )
        return start, end

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def __contains__(self, moment: datetime) -> bool:
        return self.first <= self.day_of(moment) < self.after
