"""The last cell of each line of an exported queue. It outlasts sorting, renaming and saving in another format."""

from typing import NamedTuple, Self

from anollm_pipeline.store.records import digest

MARK = "_export"
FINDINGS, ROWS, FOLDED = "Findings", "Rows", "Folded"
_CHECK = 6  # characters


class ExportMark(NamedTuple):
    table: str
    sheet: str  # whether a verdict on the line is on its finding or on its row
    sequence: int  # of the newest verdict at the time
    content: str = ""  # `binding.CONTENT` of the finding, for a line that is on all of it

    def spelled(self, finding: str) -> str:
        """It holds a check of `_finding`, at the line's other end, which shows a sort that left columns out."""
        return f"{self.table}/{self.sheet}/{self.sequence}/{digest(finding)[:_CHECK]}{self.content}"

    @classmethod
    def parse(cls, cell: str, finding: str) -> Self | None:
        """None unless the cell was written for this finding."""
        match cell.split("/"):
            case [table, sheet, sequence, rest] if sheet in (FINDINGS, ROWS) and sequence.isdecimal():
                mark = cls(table, sheet, int(sequence), rest[_CHECK:])
                return mark if mark.spelled(finding) == cell else None
        return None
