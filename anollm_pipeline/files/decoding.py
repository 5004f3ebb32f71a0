"""From a file's bytes to its text."""

import gzip
import io
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import chardet

from anollm_pipeline.errors import UserError
from anollm_pipeline.files.limits import MAX_GZIP_RATIO, MAX_LINE

# Unicode, and the code pages in which Windows programs save text.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
]
_WESTERN = "cp1252"  # by far the most common code page, so another must fit twice as well


def encoding_of(path: Path) -> str:
    """The library sees only the words beyond ASCII, which digits and English would drown out."""
    text = takewhile(lambda block: len(block) < MAX_LINE or "\n" in block, blocks(path, "latin-1", 1 << 18))
    beyond = "".join(islice((block for block in text if not block.isascii()), 8))
    words = [w.encode("latin-1") for w in dict.fromkeys(re.findall("[@-\xff]+", beyond)) if not w.isascii()]
    # A stray byte among UTF-8 is a fault to report. It must not make the other words pass for a code page.
    whole = [word for word in words if "\ufffd" not in word.decode(errors="replace")]
    sample = b" ".join(word for word in (whole if 2 * len(whole) >= len(words) else words) if len(word) > 1)
    if not sample:  # a lone sign, such as £, is in no language
        return _WESTERN if words else "utf-8"
    fits = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False)
    weighed = max(fits, key=lambda fit: fit["confidence"] * (2 if fit["encoding"] == _WESTERN else 1))
    best = weighed["encoding"] or "utf-8"
    return _WESTERN if sample.decode(best, "replace") == sample.decode(_WESTERN, "replace") else best


def blocks(path: Path, encoding: str, size: int = 1 << 22) -> Iterator[str]:
    """The text after any byte-order mark, in blocks that end with a line unless that is over the limit."""
    opened = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    with io.TextIOWrapper(opened, encoding) as text:
        start = text.read(1).removeprefix("\ufeff")
        while block := start + text.read(size) + text.readline(MAX_LINE):
            if opened.tell() > max(MAX_GZIP_RATIO * path.stat().st_size, 2 * MAX_LINE):
                raise UserError(f"it unpacks to over {MAX_GZIP_RATIO} times its size. Unpack it first.")
            yield block
            start = ""


def lines(block: str) -> list[str]:
    """A block's lines, with their ends."""
    check_last_line(block)
    return io.StringIO(block).readlines()


def check_last_line(block: str) -> None:
    """Only a block's last line can be over the limit."""
    if len(block) - block.rfind("\n", 0, -1) > MAX_LINE:
        raise UserError(f"it has a line of over {MAX_LINE:,} characters, which is the limit. Shorten it.")
