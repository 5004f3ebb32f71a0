"""The last cell of each line of an exported queue. It outlasts sorting, renaming and saving in another format."""

from typing import NamedTuple, Self

from anollm_pipeline.store.records import digest

MARK = "_export"
FINDINGS, ROWS = "Findings", "Rows"


class ExportMark(NamedTuple):
    table: str
    sheet: str  # whether a verdict on the line is on its finding or on its row
    sequence: int  # of the newest verdict at the time

    def spelled(self, finding: str) -> str:
        """It ends in a check of `_finding`, at the line's other end, which shows a sort that left columns out."""
        return f"{self.table}/{self.sheet}/{self.sequence}/{digest(finding)[:6]}"

    @classmethod
    def parse(cls, cell: str, finding: str) -> Self | None:
        """None unless the cell was written for this finding."""
        match cell.split("/"):
            case [table, sheet, sequence, _] if sheet in (FINDINGS, ROWS) and sequence.isdecimal():
                mark = cls(table, sheet, int(sequence))
                return mark if mark.spelled(finding) == cell else None
        return None
