"""The one reader of users' files (CSV, TSV, Parquet, JSON Lines and Excel), and the writer of exports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anollm_pipeline.files.options import ReadOptions, is_junk

if TYPE_CHECKING:
    from anollm_pipeline.files.content import Chunk, Content, Reject
    from anollm_pipeline.files.read import read_file, read_frame
    from anollm_pipeline.files.write import write_file

__all__ = ["Chunk", "Content", "ReadOptions", "Reject", "is_junk", "read_file", "read_frame", "write_file"]


def __getattr__(name: str) -> Any:
    """Imports on first use, since a run with nothing new needs neither pandas nor Arrow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'write' if name == 'write_file' else 'read'}"), name)
