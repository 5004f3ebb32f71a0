"""A summary as Markdown tables, which read well in a terminal and paste into a document."""

from collections.abc import Iterator

import pandas as pd

from anollm_pipeline.bench.summary import ACCURACY, Summary

_OTHERS = {
    "flagged_normal": ("normal flagged", "{:.2%}"),
    "flagged_anomalies": ("anomalies flagged", "{:.1%}"),
    "train_seconds": ("training s", "{:,.1f}"),
    "rows_per_second": ("rows/s", "{:,.0f}"),
    "peak_mb": ("peak MB", "{:,.0f}"),
}


def tables(summary: Summary) -> Iterator[str]:
    metric = summary.metric
    means, errors = summary.grid(metric), summary.grid(f"{metric}_se")
    grid = pd.DataFrame({name: _with_errors(means[name], errors[name]) for name in means})
    grid = grid.T.rename_axis("detector") if len(grid.columns) > max(len(grid), 6) else grid
    yield _markdown(f"{ACCURACY[metric]} ± standard error", grid)
    if len(summary.by_kind):
        yield _markdown("AUC-ROC for each kind of anomaly", summary.by_kind.map("{:.3f}".format))
    if len(overall := summary.overall):
        columns = {"mean rank": overall["mean_rank"].map("{:.2f}".format)}
        columns |= {
            title: _with_errors(overall[name], overall[f"{name}_se"]) for name, title in ACCURACY.items()
        }
        columns |= {title: overall[name].map(form.format) for name, (title, form) in _OTHERS.items()}
        title = f"Over the sets that every detector finished ({len(summary.common_sets)} of {len(means)})"
        yield _markdown(title, pd.DataFrame(columns))


def _with_errors(means: pd.Series, errors: pd.Series) -> pd.Series:
    text = means.map("{:.3f}".format).where(means.notna(), "failed")
    return text + errors.map(" ± {:.3f}".format).where(errors.notna(), "")


def _markdown(title: str, table: pd.DataFrame) -> str:
    table = table.reset_index()
    lines = [[_cell(cell) for cell in line] for line in [table.columns, *table.to_numpy()]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = ("| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines)
    return "\n".join([title, "", *body, ""])


def _cell(value: object) -> str:
    return "".join(char if char.isprintable() else " " for char in str(value)).replace("|", r"\|")
