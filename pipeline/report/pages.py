"""Filling the HTML templates beside this file. Every value is escaped, so users' text stays text."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from cassim.pipeline.durations import format_duration
from cassim.pipeline.report.labels import decimal, percent, shorten, user_label, whole
from cassim.pipeline.tables import WEB_LINK

ABOUT = re.compile(r'(?P<start><(?P<tag>\w+) data-about="(?P<ids>[^"]*)")(?P<rest>.*?</(?P=tag)>)', re.DOTALL)


def image_url(svg: str) -> str:
    """As an image, an SVG can neither run a script nor restyle the page."""
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def concerning(users: Iterable[str] = (), messages: Iterable[str] = ()) -> Markup:
    """The attribute of an element that shows these people's ids or texts, by which `without` finds it."""
    return Markup(' data-about="{}"').format(json.dumps([list(users), list(messages)], ensure_ascii=False))


def without(page: str, users: set[str], messages: set[str]) -> str:
    """A page less its elements about them. Users' text is escaped, so none of it can pass for such an element."""

    def kept(element: re.Match[str]) -> str:
        its_users, its_messages = json.loads(html.unescape(element["ids"]))
        if users.intersection(its_users) or messages.intersection(its_messages):
            return ""
        return element["start"] + without(element["rest"], users, messages)

    return ABOUT.sub(kept, page)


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
    environment.globals |= {"concerning": concerning, "user_label": user_label}
    environment.tests["web_link"] = lambda link: bool(link and re.match(WEB_LINK, link))
    return environment


def render(template: str, **values: Any) -> str:
    return templates().get_template(template).render(values)
