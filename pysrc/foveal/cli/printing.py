"""Results as text."""

import json
import re
from typing import Any

import click

from foveal.text import percent

_HEADLINES = {"accuracy": "accuracy", "top3": "top-3", "map3": "MAP@3", "calibration_error": "calibration error"}
_MESH_HEADLINES = {
    "mean_iou": "mean IoU",
    "accuracy": "accuracy",
    "found": "objects found",
    "false_finds": "false finds",
}


def echo(text: str, *, err: bool = False) -> None:
    """File and class names are the user's text, and must not act as terminal commands."""
    click.echo(
        re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text), err=err
    )


def echo_json(value: Any) -> None:
    click.echo(json.dumps(value))


def headline(scores: dict[str, Any]) -> str:
    is_mesh = "frames" in scores
    titles = _MESH_HEADLINES if is_mesh else _HEADLINES
    figures = [f"{title} {percent(scores[name], 2)}" for name, title in titles.items() if name in scores]
    if scores.get("median_error") is not None:
        figures.append(f"median error {scores['median_error']:.3f} widths")
    samples = f"nodes in {scores['frames']:,} frames" if is_mesh else "samples"
    return f"{', '.join(figures)} on {scores['count']:,} {samples}"


def survey_text(summary: dict[str, Any]) -> str:
    """The classes' counts, and under them what was found."""
    from foveal.data.dataset import describe_sizes  # which the other commands need not wait for

    splits, most = summary["splits"], 10
    rows = [
        (["samples"] if [*splits] == ["train"] else splits.keys(), "class"),
        *((map("{:,}".format, n.values()), label) for label, n in summary["classes"].items()),
    ]
    lines = ["".join(f"{cell:>13}" for cell in cells) + f"  {label}" for cells, label in rows]
    lines = [*lines, ""] if summary["classes"] else []
    lines.append(f"{summary['format']} ({summary['kind']}): {describe_sizes(splits)}")
    for name, size in summary["sizes"].items():
        spread = f" to {size['most']:,}, median {size['median']:,}" * (size["most"] > size["least"])
        lines.append(f"{name}: {size['least']:,}{spread}")
    for key in ("unreadable", "duplicates_across_splits", "duplicates_across_classes", "duplicates_within_classes"):
        lines.append(f"{key.replace('_', ' ')}: {len(summary[key]):,}")
        for item in summary[key][:most]:
            lines.append("  " + (item if isinstance(item, str) else " = ".join(copy["name"] for copy in item[:3])))
        lines += ["  and more, which --json lists"] * (len(summary[key]) > most)
    return "\n".join(lines)


def offset_table(offsets: dict[str, dict[str, Any]]) -> str:
    """A seeker's scores for each limit of what counts as near."""
    lines = ["".join(f"{name:>11}" for name in ("near", "precision", "recall", "stddev"))]
    for limit, scores in offsets.items():
        spread = "–" if scores["stddev"] is None else f"{scores['stddev']:.4f}"
        cells = limit, percent(scores["precision"], 2), percent(scores["recall"], 2), spread
        lines.append("".join(f"{cell:>11}" for cell in cells))
    return "\n".join(lines)


def class_table(per_class: dict[str, dict[str, Any]]) -> str:
    columns = [name for name in next(iter(per_class.values())) if name not in ("id", "count")]
    lines = ["".join(f"{name:>11}" for name in ["count", *columns]) + "  class"]
    for label, scores in per_class.items():
        lines.append(
            f"{scores['count']:>11,}" + "".join(f"{percent(scores[name], 2):>11}" for name in columns) + f"  {label}"
        )
    return "\n".join(lines)


def int8_table(comparison: Any) -> str:
    lines = [f"{'':5}{'size':>11}{'latency':>12}{'accuracy':>10} on {comparison.count:,} validation samples"]
    for name, (size, seconds, accuracy) in {"float": comparison.original, "int8": comparison.int8}.items():
        lines.append(f"{name:5}{size / 1000:>8,.0f} KB{seconds * 1e6:>9,.0f} µs{accuracy:>10.2%}")
    return "\n".join(lines)


def model_table(models: list[dict[str, Any]]) -> str:
    lines = [f"{'name':<20}{'input':<16}{'parameters':>11}  what it is"]
    for model in models:
        input = model["input"] + (f" {model['side']}×{model['side']}" if model["side"] else "")
        parameters = "by the data" if model["parameters"] is None else f"{model['parameters']:,}"
        lines.append(f"{model['name']:<20}{input:<16}{parameters:>11}  {model['summary']}")
    return "\n".join(lines)
