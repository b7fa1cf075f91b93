"""Templates in which every value stays text: markup is escaped, and what cannot be seen is spelled out."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from lastrites.report import wording
from lastrites.text import format_time, pluralise, printable


def _with_code(words: str) -> Markup:
    """Our own sentences mark a name with backticks, for the terminal."""
    parts = enumerate(re.split(r"`([^`]+)`", printable(words)))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)


def template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("lastrites.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters.update(
        moment=format_time, tally=wording.tally, counted=pluralise, with_code=_with_code
    )
    return environment.get_template(name)
