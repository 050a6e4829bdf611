"""The Markdown and figures that running a document gave. Kept, they spare running it again."""

from dataclasses import asdict, dataclass
from pathlib import Path

from analysis.exhibits.front import SLOT
from analysis.exhibits.sources import FIGURES
from analysis.store.hashing import hash_folder, read_json_or_nothing, write_json

_DRAFT = "draft.json"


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
