"""Compared models as text, for a table's cells and a plot's labels."""

from jinja2.filters import do_filesizeformat

from foveal.evaluation.comparison import MEASURES, Row, measure_of
from foveal.report.page import duration
from foveal.text import percent

COSTS = {"bytes": "size", "latency": "latency", "training_seconds": "training"}


def cells(row: Row) -> dict[str, str]:
    """Each figure under its title."""
    measure, interval = measure_of(row), row["interval"]
    return {
        MEASURES[measure]: percent(row[measure], 2),
        "95% interval": f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}" if interval else "–",
        "size": do_filesizeformat(row["bytes"]),
        **{COSTS[key]: "–" if row[key] is None else duration(row[key]) for key in ("latency", "training_seconds")},
        "scored on": f"{row['count']:,} {row['split']}" if row["count"] else "–",
        "model": str(row["model"] or "–"),
    }


def table(rows: list[Row]) -> str:
    """Names come last, where neither their length nor their letters' widths can upset the columns."""
    body = [cells(row) for row in rows]
    widths = {title: max(len(title), *(len(line[title]) for line in body)) for title in body[0]}
    lines = [({title: title for title in widths}, "run"), *zip(body, (row["run"] for row in rows), strict=True)]
    return "\n".join("  ".join([*(line[title].rjust(n) for title, n in widths.items()), run]) for line, run in lines)
