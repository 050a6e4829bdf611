"""Finds a table's header, and matches its names to ours."""

import difflib
import re
import textwrap
from collections.abc import Collection, Sequence

import yaml

from schemas.aliases import ALIASES, HINTS, listed, words
from schemas.fields import fold
from schemas.source import Source

SEARCHED_ROWS = 60
MAX_COLUMNS = 2000


def key(name: str) -> str:
    """`Member ID`, `member_id` and `MemberId` are one name."""
    return re.sub(r"[\W_]+", "", fold(name)).replace("enrollment", "enrolment")


def best_row(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The first row with most of the wanted names (else the widest), and its score."""
    keys = {key(name) for name in wanted}
    matches = [len(keys & set(map(key, row))) for row in rows]
    scores = [(n, 0 if n else sum(bool(cell.strip()) for cell in row)) for n, row in zip(matches, rows)]
    return scores.index(max(scores)), max(scores)


def _likeness(ours: str, theirs: str, source: Source) -> float:
    """1 for the same words, and less for a near spelling or a mere hint."""
    names = [ours, *listed(ALIASES, ours), *source.columns.get(ours, [])]
    if any(words(name) == words(theirs) for name in names):
        return 1
    telling = [hint for hint in listed(HINTS, ours) if hint not in ("id", "date", "type")]
    hints = [0.8 - at / 100 for at, hint in enumerate(telling) if words(hint) <= words(theirs)]
    return max(*hints, 0, *(difflib.SequenceMatcher(None, key(name), key(theirs)).ratio() for name in names))


def suggest_columns(missing: list[str], absent: set[str], header: list[str], source: Source) -> dict:
    """Pairs the closest names first. An optional column needs a sure match."""
    given = {ours: names[0] if len(names) == 1 else names for ours, names in source.columns.items()}
    pairs = {ours: theirs for ours, theirs in given.items() if ours not in missing}
    likeness = sorted(
        (-_likeness(ours, theirs, source), ours, theirs) for ours in absent for theirs in header
    )
    for score, ours, theirs in likeness:
        if -score > (0.75 if ours in missing else 0.95) and theirs not in pairs.values():
            pairs.setdefault(ours, theirs)
    met = {*pairs, "exit_date"} if "exit_duration" in pairs else set(pairs)
    return pairs | {ours: "YOUR_COLUMN" for ours in missing if ours not in met}


def mapping_advice(role: str, source: Source, pairs: dict) -> str:
    """The `columns` setting to paste."""
    if source.frame is not None:
        return f"Say which is which by passing, for example: {{'frame': {role}, 'columns': {pairs}}}"
    setting = {"path": source.path or source.table, "columns": pairs}
    block = yaml.safe_dump(setting, sort_keys=False, allow_unicode=True).rstrip()
    return f"Say which is which under {role} in study.yml, for example:\n{textwrap.indent(block, '    ')}"
