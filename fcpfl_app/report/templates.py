"""The environment of every page. It escapes all text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fcpfl_app.report.formats import listed, percent

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(listed=listed, percent=percent)
