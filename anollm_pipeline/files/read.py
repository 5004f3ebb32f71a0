"""Open a file of any format that a table can take."""

import errno
import logging
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, PasswordError

from anollm_pipeline.columns.names import renamed
from anollm_pipeline.errors import UserError
from anollm_pipeline.files.content import Chunk, Content, Reject
from anollm_pipeline.files.delimited import read_delimited
from anollm_pipeline.files.jsonlines import read_json
from anollm_pipeline.files.limits import TOO_DEEP
from anollm_pipeline.files.options import ReadOptions
from anollm_pipeline.files.parquet import read_parquet
from anollm_pipeline.files.workbook import read_workbook, workbook_heads

_BY_CONTENT = {b"PAR1\x15": read_parquet, b"PK\x03\x04": read_workbook, b"\xd0\xcf\x11\xe0": read_workbook}
_BY_SUFFIX = {
    # An .xls that is no workbook is as a rule tab-separated text, which many systems export under that name.
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".xls", ""], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".ods"], read_workbook),
}
_DEFAULTS = ReadOptions()
_REPORTED = 20
_FAULTS = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    NotImplementedError,
    struct.error,
    zlib.error,
    BadZipFile,
)
_CORRUPT = "it is corrupt or incomplete. Export or copy it again."

log = logging.getLogger(__name__)


def read_file(path: str | Path, options: ReadOptions = _DEFAULTS, *, name: str | None = None) -> Content:
    """A file's rows as text, under its own headers. Messages call it `name`, if it is a copy."""
    name = name or Path(path).name
    with _explained(name):
        content = _reader(Path(path))(Path(path), options)
    content.report_sheets(name)

    def chunks() -> Iterator[Chunk]:
        with _explained(name):
            yield from content.chunks

    return replace(content, chunks=chunks())


def read_frame(path: str | Path, options: ReadOptions = _DEFAULTS) -> pd.DataFrame:
    """A whole file in memory, as text and with its aliases. Rejected lines are reported in the log."""
    frame, _, rejects = read_file(path, options).collect()
    report_rejects(Path(path).name, rejects)
    return frame.set_axis(renamed(frame.columns, options.aliases), axis=1)


def sheet_heads(path: Path) -> dict[str, list[str]]:
    """By a sheet's name, the texts in the lines that may be its header. Empty for a file that is no workbook."""
    with _explained(path.name):
        return workbook_heads(path) if _reader(path) is read_workbook else {}


def report_rejects(name: str, rejects: list[Reject]) -> None:
    """Log the first rejects with their reasons, and count the rest."""
    for reject in rejects[:_REPORTED]:
        log.warning("%s: rejected line %d: %s.", name, reject.line, reject.reason)
    if len(rejects) > _REPORTED:
        log.warning("%s: rejected %d more lines.", name, len(rejects) - _REPORTED)


def _reader(path: Path) -> Callable[[Path, ReadOptions], Content]:
    with path.open("rb") as file:
        start = file.read(8)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not start:
        raise UserError("it is empty. Export it again.")
    if suffix not in _BY_SUFFIX:
        raise UserError(
            "its name does not end in .csv, .tsv, .parquet, .jsonl, .xlsx or .xls. Save it as one."
        )
    return next((read for magic, read in _BY_CONTENT.items() if start.startswith(magic)), _BY_SUFFIX[suffix])


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Libraries' own messages may quote cells, so none is passed on."""
    try:
        yield
    except UserError as error:
        cause = str(error)
    except UnicodeError:
        cause = "some of its text is in another encoding than the rest. Save it as UTF-8, or set encoding."
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        cause = f"{error.strerror}. Check its path and permissions."
    except PasswordError:
        cause = "it is protected by a password. Save it without one."
    except RecursionError:
        cause = TOO_DEEP
    except MemoryError:
        cause = "it needs more memory than the machine has. Split the file, or shorten its cells."
    except (*_FAULTS, pa.ArrowException, CalamineError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # a fault of the machine, not of the file
        cause = "a sheet has too many cells. Save it as CSV." if "Cell limit" in str(error) else _CORRUPT
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # how calamine gives up; the class cannot be imported
            raise
        cause = _CORRUPT
    else:
        return
    raise UserError(f"Cannot read {name}: {cause}") from None
