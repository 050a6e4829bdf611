"""Which documents a study uses: the shipped ones, except where it has its own."""

from pathlib import Path

from analysis.store.hashing import files_in

CONFIG, FIGURES = "_quarto.yml", "figures"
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
    found: dict[str, Path] = {}
    for root in (SHIPPED, folder):
        found |= {CONFIG: root / CONFIG} if (root / CONFIG).is_file() else {}
        found |= {
            f"reports/{name}": path for name, path in files_in(root / "reports").items() if _is_source(name)
        }
    return dict(sorted(found.items()))
