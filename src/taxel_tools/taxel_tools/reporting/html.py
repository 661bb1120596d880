"""Rendering of self-contained HTML reports."""

import io

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

_SVG_METADATA_KEYS = ("Creator", "Date", "Format", "Type")


def render_template(template_name: str, **context: object) -> str:
    """Render a file of `templates/`. Every string in `context` is HTML-escaped unless it is `Markup`."""
    loader = jinja2.PackageLoader("taxel_tools")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template_name).render(**context)


def render_svg(figure: Figure) -> Markup:
    """Render a figure as an inline <svg> element, without the XML prolog and metadata."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(_SVG_METADATA_KEYS))
    _, opening_tag, remainder = buffer.getvalue().partition("<svg")
    return Markup(opening_tag + remainder)
