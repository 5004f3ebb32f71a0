"""From a file's bytes to its text."""

import gzip
import io
from pathlib import Path
from typing import IO, TextIO

from charset_normalizer import from_bytes

from anollm_pipeline.errors import UserError

_CERTAIN = ["utf_8", "utf_16"]  # other text is next to never valid in these
_RIVAL = "gb18030"  # fits Japanese and Korean bytes too, so it is asked about and never assumed
_GARBLED = 0.7  # the library's measure of chaos, which Western text stays below
_BLOCK = 1 << 18


def open_text(path: Path, encoding: str | None) -> TextIO:
    """The file's text, after any byte-order mark, with every line ending as a newline."""
    encoding = encoding or _encoding_of(_first_line_beyond_ascii(path))
    text = io.TextIOWrapper(_open(path), encoding)
    rewind(text)
    return text


def rewind(text: TextIO) -> None:
    """Go to the start of the text, after any byte-order mark."""
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)


def _encoding_of(line: bytes) -> str:
    likely = [*_CERTAIN, "cp1252", _RIVAL]
    fits = from_bytes(line, cp_isolation=likely, threshold=float("inf"), preemptive_behaviour=False)
    fit = min(fits, key=lambda f: (f.encoding not in _CERTAIN, f.chaos, f.encoding == _RIVAL), default=None)
    if fit is None or fit.encoding == _RIVAL or (fit.encoding == "cp1252" and fit.chaos > _GARBLED):
        raise UserError(
            "it is corrupt, or its bytes do not show their encoding. Save it as UTF-8, or set encoding, "
            'such as to "cp1252", "cp1251", "gb18030" or "utf-16-le".'
        )
    return fit.encoding


def _first_line_beyond_ascii(path: Path) -> bytes:
    """A file's only accent may be on its last line."""
    with _open(path) as file:
        while block := file.read(_BLOCK) + file.readline(_BLOCK * 64):
            if not block.isascii():
                line = next(line for line in block.splitlines() if not line.isascii())
                return line + b" " * (len(line) % 2)  # whole UTF-16 units
    return b""


def _open(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]
