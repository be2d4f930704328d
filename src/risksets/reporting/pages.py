"""Fills the package's HTML templates. Every value is escaped."""

from jinja2 import Environment, FileSystemLoader

from risksets.paths import TEMPLATES

_TEMPLATES = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True)


def render_template(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
