"""The settings for reading a table's files, and which files hold no data at all."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from anollm_pipeline.settings import Settings

_JUNK = re.compile(
    r"""(?ix)
    ^(\.|~\$) | ^(thumbs\.db|desktop\.ini)$ | ~$ | \.(te?mp|part|partial|filepart|crdownload|download|swp|lock)$
    # Hadoop's, Spark's and Athena's: _SUCCESS and _temporary, but not the partition _day=1 or the file _2026.csv
    | ^_[^.=]*$ | \.(crc|metadata)$ | _\$folder\$$ | ^[0-9a-f-]{36}-manifest\.csv$"""
)


class ReadOptions(Settings):
    """Needed only where a file is ambiguous. The last three are for those who type its rows."""

    sheet: str | PositiveInt | None = None  # a workbook's sheet, by name or counted from 1
    header_row: NonNegativeInt | None = None  # the line that holds the names, counted from 1; 0 if none does
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None  # as for strptime, such as "%d/%m/%Y"
    aliases: dict[str, str] = Field(default_factory=dict)  # a file's header -> the table's column

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f'"{encoding}" is not an encoding. Try "utf-8" or "cp1252".') from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator not in (None, "tab", "\\t") and not re.fullmatch(r'[^"\r\n\0]', separator):
            raise ValueError('give one character, such as ";" or "|", or the word "tab".')
        return "\t" if separator in ("tab", "\\t") else separator

    @field_validator("date_format")
    @classmethod
    def _whole_date(cls, date_format: str | None) -> str | None:
        if date_format is None:
            return None
        codes = re.findall("%(.?)", date_format)
        whole = all(set(codes) & set(part) for part in ("dj", "mbBj", "yY"))
        if not whole or not set(codes) <= set("djmbByYHIMSfpzZaA") or len(set(codes)) < len(codes):
            raise ValueError('give the day, month and year as strptime codes, such as "%d/%m/%Y".')
        if date_format.startswith("%Y-%d"):
            raise ValueError("dates such as 2026-01-02 are always read as year, month, day.")
        return date_format


def is_junk(path: str | Path) -> bool:
    """Whether a file or folder is named as hidden, as a program's own, or as a download under way."""
    return bool(_JUNK.search(Path(path).name))
