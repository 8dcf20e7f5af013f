"""Renders the templates. Every value is escaped, and characters that would reorder or hide text are spelled out."""

import os
import re
from urllib.parse import quote, urlencode

import jinja2

from outrider.core import states, summaries, wording
from outrider.core.capabilities import RUNTIMES, capabilities_of
from outrider.frontends.cli.output import inert
from outrider.frontends.console import markdown_to_html, next_steps

_PIPELINE_CLONE = re.compile(r"/pipeline/[0-9a-f]{12}/clones/")


def _printable(value: object) -> object:
    if value is None:
        return ""
    # Markup is a subclass of str, and has been made safe already.
    return inert(value) if type(value) is str else value


def _compact(number: float | None) -> str:
    """Write a number with three digits, such as `12.3k`."""
    if number is None:
        return "\N{EN DASH}"
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:  # From there, it would round to 1000 of the smaller unit.
            return f"{number / size:.3g}{unit}"
    return f"{number:g}"


def _from_home(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/") + "/"
    return "~/" + path.removeprefix(home) if path.startswith(home) else path


def shown_repo(repo: str) -> str:
    """Name a repository. A pipeline's stage works in a clone of its own, whose path says nothing."""
    return "pipeline" if _PIPELINE_CLONE.search(repo) else repo


def _query(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value}, errors="replace")


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(states=states, runtimes=RUNTIMES, capabilities_of=capabilities_of, query=_query)
_templates.filters.update(
    check_remarks=summaries.check_remarks,
    compact=_compact,
    count=wording.count,
    duration=wording.duration,
    for_console=next_steps.for_console,
    one_line=wording.one_line,
    shown_repo=shown_repo,
    from_home=_from_home,
    last_name=lambda path: path.rstrip("/").rpartition("/")[2],
    url_segment=lambda text: quote(text, safe="", errors="replace"),
    markdown=markdown_to_html.markdown,
    code=markdown_to_html.code,
    ticked=markdown_to_html.ticked,
    clipped=markdown_to_html.clipped,
)
_templates.tests.update(web=markdown_to_html.is_web)


def render(template: str, /, **values: object) -> str:
    return _templates.get_template(template).render(values)


def warm_up() -> None:
    """Compile now what the first page would wait for."""
    for name in _templates.list_templates():
        _templates.get_template(name)
    markdown_to_html.markdown("```python\npass\n```")
    markdown_to_html.lexer_for("a.sh")
