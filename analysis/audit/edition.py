"""Whether an edition's figures and files are those that its inputs give."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from analysis.audit.verdict import Verdict, is_number
from analysis.exhibits.document import StudyReport
from analysis.exhibits.edition import HEADLINES, VERDICTS, Record, edition_id
from analysis.site.publish import EDITIONS, LATEST
from analysis.site.templates import as_latest
from analysis.store.hashing import altered, files_in, hash_file, hash_value
from analysis.store.refresh import MANIFEST
from analysis.store.stamp import flatten

_QUOTED = 8
# What format 1 counted, as against what it modelled. The models have changed since.
_COUNTED = ("Members", "Total allowed", "Policies", "Claims", "Years of exposure", "Claim rate")
_COUNTING_TABLES = ("reconciliation", "years")


def check_figures(verdict: Verdict, manifest: Record, report: StudyReport, same_release: bool) -> None:
    tables, place = report.tables(), f"{report.name} figure"
    recorded, fresh = manifest["figures"][report.name], report.figures(tables)
    if same_release:
        verdict.compare(place, flatten(recorded), flatten(fresh))
        return
    is_format_1 = manifest["format"] == 1
    # Format 1 knew a table by its title.
    parts = {table.title: name for name, table in tables.items() if is_format_1}
    was, now, figures = {}, {}, 0
    for name, cells in recorded.items():
        # Words in a table may be reworded. A verdict may not.
        compared = {key for key, value in cells.items() if is_number(value) or name == VERDICTS}
        figures += len(compared)
        for key, new in _paired(
            cells, fresh.get(parts.get(name, name), {}), name != VERDICTS and not is_format_1
        ):
            counted = parts.get(name) in _COUNTING_TABLES or (name == HEADLINES and key in _COUNTED)
            if key in compared and (counted or not is_format_1) and (is_number(new) or name == VERDICTS):
                was[f"{name}.{key}"], now[f"{name}.{key}"] = cells[key], new
    verdict.compare(place, was, now)
    if len(was) < figures:
        verdict.note(
            f"{report.name}: {len(was):,} of {figures:,} figures were compared. "
            "This release lacks the others, or works them out differently"
        )
    if not any(key.startswith(HEADLINES) for key in was):
        verdict.differ(f"{report.name}: no headline figure could be compared")


def _paired(was: Record, now: Record, by_place: bool) -> Iterator[tuple[str, Any]]:
    """By the names of row and column. Cells whose names were reworded are paired by their place."""
    yield from ((key, now[key]) for key in was if key in now)
    old, new = [key for key in was if key not in now], [key for key in now if key not in was]
    if by_place and len(old) == len(new):
        yield from ((key, now[other]) for key, other in zip(old, new))


def check_files(verdict: Verdict, manifest: Record, site: Path) -> None:
    """Against the manifest's hashes, and the manifest against its own id."""
    listed, edition = manifest["files"], manifest["edition"]
    if not any((site / name).exists() for name in listed):
        verdict.differ("the edition's pages are missing: none is beside its manifest")
    else:
        verdict.differ(
            *(f"the published file {name} was edited or removed" for name in altered(site, listed))
        )
    stated = manifest | {"release": manifest["versions"]["riskreport"]}
    if edition != (hash_value(listed)[:12] if manifest["format"] == 1 else edition_id(stated)):
        verdict.differ("the manifest was edited: its id does not follow from the rest of it")
    if site.parent.name == EDITIONS:
        if site.name != edition:
            verdict.differ(f"the folder {site.name} holds edition {edition}")
        verdict.differ(
            *(f"the file {name} was added" for name in files_in(site) if name not in {*listed, MANIFEST})
        )


def check_latest(verdict: Verdict, manifest: Record, home: Path) -> None:
    for name in [*manifest["files"], MANIFEST]:
        copy, original = home.parent.with_name(LATEST) / name, home / name
        if original.is_file() and not (
            copy.is_file() and copy.read_bytes() == as_latest(name, original.read_bytes())
        ):
            verdict.differ(f"{LATEST}/{name} was edited or removed")


def check_remade(verdict: Verdict, manifest: Record, site: Path, remade: Path, same_software: bool) -> None:
    """Hashes can be edited along with a page, so the pages are made again and compared."""
    fresh, redrawn = files_in(remade), 0
    for name in sorted(fresh.keys() | manifest["files"].keys()):
        if name not in manifest["files"] or name not in fresh:
            verdict.differ(f"the edition {'lacks' if name in fresh else 'has an extra file,'} {name}")
        elif hash_file(fresh[name]) != manifest["files"][name]:
            was, now = _words(site / name), _words(fresh[name])
            if was != now:
                parting = next(n for n, (old, new) in enumerate(zip_longest(was, now)) if old != new)
                at = max(parting - 2, 0)
                published, expected = (" ".join(words[at : at + _QUOTED]) for words in (was, now))
                verdict.differ(f'{name} says "{published}", where the inputs give "{expected}"')
            elif same_software:
                verdict.differ(f"{name} is not the file that the inputs give")
            else:
                redrawn += 1
    if redrawn:
        verdict.note(
            f"{redrawn} files have the same words but other bytes, as other software makes them, so their "
            "pictures were not checked. To check those too, install the recorded versions"
        )


def _words(path: Path) -> list[str]:
    """What a reader would read. A picture has none."""
    from bs4 import BeautifulSoup
    from pypdf import PdfReader
    from python_calamine import CalamineWorkbook

    try:
        if path.suffix == ".html":
            return BeautifulSoup(path.read_text("utf-8"), "html.parser").get_text(" ").split()
        if path.suffix == ".pdf":
            return " ".join(page.extract_text() for page in PdfReader(path).pages).split()
        if path.suffix == ".xlsx":
            book = CalamineWorkbook.from_path(path, load_merged_cells=False)  # type: ignore[call-arg]
            rows = [row for sheet in book.sheet_names for row in book.get_sheet_by_name(sheet).to_python()]
            return [f"{cell:.7g}" if is_number(cell) else str(cell) for row in rows for cell in row]
    except Exception:
        return ["(nothing that can be read)"]
    return []
