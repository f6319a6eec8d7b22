"""Results as text."""

import json
import re
from typing import Any

import click

_HEADLINES = {"accuracy": "accuracy", "top3": "top-3", "map3": "MAP@3", "calibration_error": "calibration error"}


def echo(text: str, *, err: bool = False) -> None:
    """File and class names are the user's text, and must not act as terminal commands."""
    click.echo(
        re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text), err=err
    )


def echo_json(value: Any) -> None:
    click.echo(json.dumps(value))


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2%}"


def headline(scores: dict[str, Any]) -> str:
    figures = [f"{title} {_percent(scores[name])}" for name, title in _HEADLINES.items() if name in scores]
    return f"{', '.join(figures)} on {scores['count']:,} samples"


def class_table(per_class: dict[str, dict[str, Any]]) -> str:
    columns = [name for name in next(iter(per_class.values())) if name not in ("id", "count")]
    lines = ["".join(f"{name:>11}" for name in ["count", *columns]) + "  class"]
    for label, scores in per_class.items():
        lines.append(
            f"{scores['count']:>11,}" + "".join(f"{_percent(scores[name]):>11}" for name in columns) + f"  {label}"
        )
    return "\n".join(lines)
