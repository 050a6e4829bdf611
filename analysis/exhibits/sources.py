"""The files that a study adds to its pages: its own documents, its logo and the actuary's commentary."""

import os
import re
import shutil
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from analysis.errors import Problems, StudyError
from analysis.exhibits.text import Text, day_in_words, escape
from analysis.files import files_in, hash_file, hash_source
from analysis.inputs.study import read_text
from analysis.store.workspace import PRIVATE, RESULTS, SITE
from schemas.settings import Study

CONFIG, FIGURES = "_quarto.yml", "figures"
PICTURE_TYPES = (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp")
# A path to a picture, as Markdown, HTML, CSS, YAML or Typst would write it.
_PICTURE = re.compile(
    rf"""(?:(?<=[("'<])|(?<=: ))[^"'<>\[\]:\n]{{1,300}}?(?:{"|".join(map(re.escape, PICTURE_TYPES))})\b""",
    re.IGNORECASE,
)
_TEXT_TYPES = (".qmd", ".md", ".yml", ".css", ".typ", ".html")
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the documents inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
# The first and last day of the data, where it has dates.
Period = tuple[str | None, str | None]
# Tells a build that the document has shown the commentary.
COMMENTARY_MARK = "<!-- riskreport commentary -->"
MAX_COMMENTARY_BYTES = 100_000
_PICTURES = f"reports/{FIGURES}/own"
_LOGO = (
    '```{{=html}}\n<img class="report-logo" src="{address}" alt="Logo">\n```\n\n'
    "```{{=typst}}\n#place(top + right, dy: -0.35cm, box(width: 4.5cm, height: 1.1cm, align(right, "
    'image("{address}", height: 100%, fit: "contain", alt: "Logo"))))\n```\n\n'
)
_FORMS = {"paragraph": "{}\n\n", "heading": "**{}**\n\n", "strong": "**{}**", "em": "*{}*"}
_FORMS |= {"softbreak": " ", "hardbreak": "\\\n", "th": "{}|", "td": "{}|", "tr": "|{}\n", "table": "{}\n"}


def _is_source(name: str) -> bool:
    """False for what Quarto or a notebook leaves behind."""
    parts = name.split("/")
    left_over = len(parts) == 1 and name.endswith((".html", ".pdf", ".typ")) or ".quarto_ipynb" in name
    return not (
        left_over
        or parts[0] == FIGURES
        or any(p.startswith(".") or p.endswith(("_files", "__pycache__")) for p in parts)
    )


def document_files(folder: Path) -> dict[str, Path]:
    """By their names in the study. The pictures that its own documents show count too, wherever they are."""
    found: dict[str, Path] = {}
    for root in (SHIPPED, folder):
        found |= {CONFIG: root / CONFIG} if (root / CONFIG).is_file() else {}
        found |= {
            f"reports/{name}": path for name, path in files_in(root / "reports").items() if _is_source(name)
        }
    for name, path in list(found.items()):
        if path == folder / name and path.suffix in _TEXT_TYPES:
            found |= {picture: folder / picture for picture in pictures_in(folder, name).values()}
    return dict(sorted(found.items()))


def pictures_in(folder: Path, document: str) -> dict[str, str]:
    """Each path to a picture as the document writes it, and that picture's name in the study."""
    found = {}
    for written in _PICTURE.findall((folder / document).read_text("utf-8-sig", "replace")):
        start = Path() if written.startswith("/") else Path(document).parent
        name = Path(os.path.normpath(start / unquote(written).lstrip("/")))
        # The pictures under _results show single people.
        if name.parts[0] not in ("..", RESULTS, SITE, PRIVATE) and os.path.isfile(folder / name):  # noqa: PTH113
            found[written] = name.as_posix()
    return found


def own_documents(folder: Path) -> dict[str, Path]:
    """Those that this release does not ship as they are."""
    return {
        name: path
        for name, path in document_files(folder).items()
        if not (name.startswith(("reports/", CONFIG)) and (SHIPPED / name).is_file())
        or hash_source([path]) != hash_source([SHIPPED / name])
    }


def as_plain_markdown(text: str, place_picture: Callable[[str], str]) -> str:
    """Written out again, or Quarto would take `$5 to $8` for mathematics, and `@name` for a citation.

    `place_picture` gives the address on the site of a picture that the text shows.
    """
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    def write(node: SyntaxTreeNode) -> str:
        if node.type in ("text", "code_inline"):
            return re.sub(r"\S+", lambda word: escape(word[0]), node.content)
        if node.type in ("fence", "code_block"):
            return "\\\n".join(filter(None, map(escape, node.content.splitlines()))) + "\n\n"
        parts = list(map(write, node.children))
        inner = "".join(parts)
        if node.type == "image":
            return f"![{inner}]({place_picture(unquote(str(node.attrs['src'])))})"
        if node.type == "link" and re.match(r"https?:|mailto:|#", address := str(node.attrs["href"])):
            return f"[{inner}]({quote(address, safe='%:/?#=&@+')})"
        if node.type in ("bullet_list", "ordered_list"):
            mark = "-   " if node.type == "bullet_list" else "1.  "
            return "".join(mark + textwrap.indent(part, "    ").lstrip() for part in parts)
        if node.type == "blockquote":
            return textwrap.indent(inner.strip(), "> ", lambda line: True) + "\n\n"
        if node.type == "thead":
            return f"{inner}|{'---|' * len(node.children[0].children)}\n"
        return _FORMS.get(node.type, "{}").format(inner)

    return write(SyntaxTreeNode(MarkdownIt("commonmark", {"html": False}).enable("table").parse(text)))


class Front:
    def __init__(self, folder: Path, study: Study) -> None:
        self.study, self._logo = study, ""
        # Every file that it reads; those of them that are pictures, by address; each report's commentary.
        self.files: dict[str, Path] = {}
        self._pictures: dict[str, Path] = {}
        self.commentary: dict[str, str] = {}
        problems = Problems()
        with problems:
            if study.logo:
                self._logo = self._picture("logo", folder, study.logo)
        for report in study.reports:
            with problems:
                if written := getattr(study, report).commentary:
                    self.commentary[report] = self._commentary(f"{report}.commentary", folder, written)
        problems.stop()

    def _file(self, setting: str, folder: Path, written: str) -> Path:
        if not (path := folder / written.replace("\\", "/")).is_file():
            raise StudyError(f"study.yml, {setting}: there is no file {written!r} in {folder}.")
        # The published manifest has these names, so they hold no path.
        self.files[f"{setting} picture {len(self.files)}" if setting in self.files else setting] = path
        return path

    def _picture(self, setting: str, folder: Path, written: str) -> str:
        path = self._file(setting, folder, written)
        if path.suffix.lower() not in PICTURE_TYPES:
            raise StudyError(f"study.yml, {setting}: {written} must be one of {', '.join(PICTURE_TYPES)}.")
        name = f"{_PICTURES}/{hash_file(path)[:12]}{path.suffix.lower()}"
        self._pictures[name] = path
        return f"/{name}"

    def _commentary(self, setting: str, folder: Path, written: str) -> str:
        path = self._file(setting, folder, written)
        if path.suffix.lower() not in (".md", ".markdown", ".qmd", ".txt"):
            raise StudyError(f"study.yml, {setting}: {written} must be a Markdown file, such as notes.md.")
        if path.stat().st_size > MAX_COMMENTARY_BYTES:
            raise StudyError(f"{written} is larger than {MAX_COMMENTARY_BYTES:,} bytes, which is the limit.")
        text = as_plain_markdown(read_text(path), partial(self._picture, setting, path.parent))
        return text and f"{COMMENTARY_MARK}\n\n### The actuary’s commentary\n\n{text}"

    def copy_pictures(self, project: Path) -> None:
        for name, path in self._pictures.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, project / name)

    def masthead(self, period: Period, edition: str) -> str:
        study, (first, last) = self.study, period
        line = [
            (dated := study.date or last) and day_in_words(dated),
            study.audience and f"For {study.audience}",
            first and last and f"Data from {day_in_words(first)} to {day_in_words(last)}",
            f"Edition {edition}",
        ]
        facts = {
            "Purpose": study.purpose,
            "Prepared by": study.preparer,
            "Reviewed by": study.reviewer,
            "Data reliance": study.data_reliance,
        }
        stated = [f"{label}: {value.rstrip('.')}." for label, value in facts.items() if value]
        if study.min_cell > 1:
            stated.append("Counts are rounded to 5, and money and exposure to three significant figures.")
        notes = [
            Text(body=note, style="note")
            for note in (" · ".join(filter(None, line)), " ".join(stated))
            if note
        ]
        logo = self._logo and _LOGO.format(address=self._logo)
        return logo + "".join(text.markdown() for text in [Text(body=study.title, style="title"), *notes])
