"""Which documents a study uses: the shipped ones, except where it has its own."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from analysis.files import files_in, hash_source
from analysis.store.workspace import PRIVATE, RESULTS, SITE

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
