"""What a standing verdict will cover, in words. `FindingViews` applies the same bounds."""

from anollm_pipeline.store.finding_views import FURTHEST


def coverage(
    like: str, party: str | None, parties: int | None, total: float | None, size: float | None
) -> str:
    """`parties` counts those of the verdict's rows, and `party` names the one of a finding that has no other."""
    whose = "" if parties is None else f" of {party}" if party else " of the same parties"
    whose += f" ({parties:,} in all)" if parties and parties > 1 else ""
    bounds = ["of about the same size"] * (size is not None)
    bounds += [] if total is None else [f"up to {FURTHEST * total:,.2f} in one finding"]
    return f"Later {', '.join([like + whose, *bounds])}."
