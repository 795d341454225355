"""An explanation as one HTML page. Its scripts draw the JSON, and treat its strings as text."""

import encodings.unicode_escape  # noqa: F401  or Jinja imports it where a fork would not wait

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from wavesmith.errors import printable
from wavesmith.sim.timing.profile import CAUSES


def as_html(title: str, document: str) -> str:
    """`document` is JSON."""
    loader = PackageLoader("wavesmith.reports", "page")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    embedded = htmlsafe_json_dumps(document, dumps=str)
    page = pages.get_template("page.html")
    return (
        page.render(title=printable(title), document=embedded, causes=list(CAUSES.items())) + "\n"
    )
