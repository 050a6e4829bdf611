"""The site's own HTML, from the templates beside the theme: its index, and the frame round each page."""

import re
from html import unescape
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from analysis.errors import StudyError
from analysis.exhibits.sources import SHIPPED
from analysis.files import files_in
from analysis.kinds import KINDS

WORKBOOK = "tables.xlsx"
TITLES = {name: kind.title for name, kind in KINDS.items()}
RESTRICTED = "Restricted: exact figures that can identify people. Not for publication."
# Marks the addresses in a page that lead out of its edition.
_OUTWARD = b'data-outside href="'
_TITLE = re.compile(r"<title>(.*?)</title>", re.DOTALL)
# In running text: not within a tag or a link.
_MENTION = re.compile(r"\b([Tt]he)\s+workbook\b(?![^<]*(?:>|</a>))")
_CHART = re.compile(r'<img src="[^"]*figure(?:s|-html)/[^"]+\.svg"[^>]*>')
_ENLARGEABLE = (
    '<span id="at-chart-{number}"></span><span class="site-chart" id="chart-{number}">'
    '<a class="site-zoom" href="#chart-{number}">{image}</a>'
    '<a class="site-close" href="#at-chart-{number}" hidden>Close</a></span>'
)


def download_name(*parts: str) -> str:
    return " - ".join(" ".join(re.sub(r"[^\w.,&()’' -]", " ", part).split())[:80] for part in parts)


def render_template(folder: Path | None, name: str, **values: Any) -> str:
    """A study's own template replaces the shipped one."""
    loader = FileSystemLoader([root / "reports/theme/site" for root in (folder, SHIPPED) if root])
    templates = SandboxedEnvironment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    shared = {"titles": TITLES, "workbook": WORKBOOK, "warning": RESTRICTED, "download_name": download_name}
    try:
        return templates.get_template(name).render(shared | values)
    except TemplateError as error:
        raise StudyError(f"reports/theme/site/{name} is not a valid template: {error}") from None


def page_title(html: str) -> str:
    found = _TITLE.search(html)
    return unescape(found[1]) if found else ""


def add_frames(site: Path, web_pages: list[str], folder: Path, **values: Any) -> None:
    """Adds what every page has, whatever its document and theme: the study's name, links and notices."""
    in_order = sorted(web_pages, key=lambda file: file != "index.html")
    titles = {file: page_title((site / file).read_text("utf-8")) for file in in_order}
    values |= {"pages": titles, "files": list(files_in(site))}
    for file, title in titles.items():
        own = {"file": file, "up": "../" * file.count("/"), "title": title}
        html = _framed((site / file).read_text("utf-8"), folder, values | own)
        (site / file).write_text(html, "utf-8", newline="\n")


def _framed(html: str, folder: Path, values: dict[str, Any]) -> str:
    head, top = (render_template(folder, name, **values) for name in ("head.html", "top.html"))
    if values["exact"]:
        top = render_template(None, "restricted.html") + top
    # The section links come before the title, so that the title stays with the masthead.
    if "quarto-content" not in html and (sections := re.search(r'<nav id="TOC".*?</nav>', html, re.DOTALL)):
        html, top = html.replace(sections[0], ""), f"{top}\n{sections[0]}"
    html = re.sub(r"<!-- riskreport [\w -]*-->", "", _TITLE.sub("", html, count=1))
    html = _MENTION.sub(rf'\1 <a href="{values["up"]}{WORKBOOK}">workbook</a>', html)
    html = html.replace("</head>", f"{head}\n</head>", 1)
    html = re.sub("<body[^>]*>", lambda body: f"{body[0]}\n{top}", html, count=1)
    numbers = count(1)
    return _CHART.sub(lambda image: _ENLARGEABLE.format(image=image[0], number=next(numbers)), html)


def as_latest(file: str, content: bytes) -> bytes:
    """`latest/` is one folder nearer the top of the site than an edition is."""
    return content.replace(_OUTWARD + b"../", _OUTWARD) if file.endswith(".html") else content
