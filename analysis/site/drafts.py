"""The Markdown and figures that running a document gave. Kept, they spare running it again."""

import ast
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from analysis.report.front import SLOT
from analysis.report.sources import FIGURES
from analysis.store.hashing import hash_folder, read_json_or_nothing, write_json

_DRAFT = "draft.json"
_CELL = re.compile(r"^```\{python\}\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A statement that only opens a report or shows a part, once its text arguments are taken out.
_PLAIN = re.compile(r"import analysis|(\w+ = )?analysis\.\w+\(\)|\w+\.(show|links)\(\)")


@dataclass(frozen=True)
class Draft:
    # Changes with the document, and with anything that its parts are made from.
    key: str
    edition: str
    markdown: str

    def for_edition(self, edition: str, slots: dict[str, str]) -> "Draft":
        text = SLOT.sub(lambda slot: slots[slot[1]], self.markdown.replace(self.edition, edition))
        return Draft(self.key, edition, text)

    def save(self, folder: Path) -> None:
        """Beside its figures."""
        write_json(folder / _DRAFT, {"draft": asdict(self), "figures": hash_folder(folder / FIGURES)})


def load_draft(folder: Path) -> Draft | None:
    kept = read_json_or_nothing(folder / _DRAFT)
    return Draft(**kept["draft"]) if kept.get("figures") == hash_folder(folder / FIGURES) else None


def only_shows_parts(document: str) -> bool:
    """Any other code might print the title, or read a file, so such a document is always run again."""
    if re.search(r"`\{[a-z]|\{\{< *(include|embed)", _CELL.sub("", document)):
        return False
    try:
        code = ast.parse("\n".join(_CELL.findall(document)))
    except SyntaxError:
        return False
    for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
        call.args = [given for given in call.args if not isinstance(given, ast.Constant)]
        call.keywords = [given for given in call.keywords if not isinstance(given.value, ast.Constant)]
    return all(_PLAIN.fullmatch(ast.unparse(statement)) for statement in code.body)
