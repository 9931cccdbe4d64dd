"""Filling the HTML templates beside this file. Every value is escaped, so users' text stays text."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cassim.pipeline.durations import format_duration
from cassim.pipeline.report.labels import decimal, percent, shorten, whole


def image_url(svg: str) -> str:
    """As an image, an SVG can neither run a script nor restyle the page."""
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (decimal, format_duration, image_url, percent, shorten, whole)
    environment.filters |= {each.__name__: each for each in filters}
    return environment


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(values)
