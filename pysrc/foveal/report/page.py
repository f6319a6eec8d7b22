"""Turning a template into one self-contained page. Autoescaping keeps class and file names as text."""

import shlex
from pathlib import Path
from typing import Any

import jinja2

from foveal import __version__
from foveal.saving import write_atomically
from foveal.text import percent

TEMPLATES = Path(__file__).with_name("templates")


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.1f} min"
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.{int(seconds * scale < 10)}f} {unit}"


def render(template: Path, **context: Any) -> bytes:
    """A template may extend and include those in TEMPLATES."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, duration=duration, count="{:,}".format, shell=shlex.quote, python=repr)
    page = environment.get_template(template.name).render(version=__version__, **context)
    return page.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def write_page(template: str, path: Path, **context: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, render(TEMPLATES / template, **context))
