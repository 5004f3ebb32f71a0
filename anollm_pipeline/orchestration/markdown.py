"""The Markdown in the UI: two charts, a table, and text that must stay text."""

import base64
import io
import math
import re

from anollm_pipeline.pipeline.report.run_summary import count
from anollm_pipeline.store.records import Card, Scoring

_BAR_WIDTH = 30


def literal(text: str) -> str:
    """Shows as this text, on one line."""
    return re.sub(r"[\\`*\[\]<>|~&#]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def loss_curve(card: Card) -> str:
    from matplotlib.figure import Figure

    steps, training, held_out = zip(*card.loss_curve, strict=True)
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, training, ".-", label="training rows")
    axes.plot(steps, held_out, ".-", label="held-out rows")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return f"![The loss at each step](data:image/png;base64,{base64.b64encode(image.getvalue()).decode()})"


def flags_by_kind(scoring: Scoring, flagged: int) -> str:
    """Its columns add up to the rows that are `flagged` now, and to those over the chart's threshold."""
    lines = [(kind, rows, over) for kind, (rows, over) in scoring.kinds.items()]
    rest = (
        scoring.flagged - sum(line[1] for line in lines),
        scoring.rows_over - sum(line[2] for line in lines),
    )
    if any(rest):
        lines.append(("other" if lines else "any kind", *rest))
    if flagged != scoring.flagged:
        lines.append(("replaced by later batches", flagged - scoring.flagged, 0))
    rows = (
        f"| {name} | {rows:,} | {over:,} |"
        for name, rows, over in [*lines, ("**all**", flagged, scoring.rows_over)]
    )
    return "\n".join(["| kind of finding | flagged rows | over the threshold |", "|---|--:|--:|", *rows])


def score_distribution(scoring: Scoring) -> str:
    """In text, since one run may draw hundreds. Bars grow with the log of the rows."""
    bars = scoring.histogram
    used = [index for index, (low, rows) in enumerate(bars) if rows or low == scoring.threshold]
    scale = _BAR_WIDTH / math.log1p(max(1, *(rows for _, rows in bars)))
    lines = [f"{'score':>16} {'rows':>10}  (log scale)"]
    for index in range(used[0], used[-1] + 1):
        low, rows = bars[index]
        if low == scoring.threshold:
            rule = f" threshold {low:,.2f}, with {count(scoring.rows_over, 'row')} over it "
            lines.append(f"{rule:-^{_BAR_WIDTH + 29}}")
        label = f"over {low:,.2f}" if index == len(bars) - 1 else f"up to {bars[index + 1][0]:,.2f}"
        lines.append(f"{label:>16} {rows:>10,}  {'█' * math.ceil(scale * math.log1p(rows))}")
    return "```\n" + "\n".join(lines) + "\n```"
