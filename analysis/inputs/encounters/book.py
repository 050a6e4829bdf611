"""Everything that the archetype study reads, validated together."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.errors import Problems, StudyError
from analysis.inputs.encounters.lines import LOOKS_LIKE_LINES, SUMMED_REPEATS
from analysis.inputs.encounters.local import tally_locally
from analysis.inputs.encounters.members import Members, read_members, read_truth
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.spark import open_spark_parts, tally_on_spark
from analysis.inputs.encounters.tally import Placer, Tally
from analysis.inputs.encounters.year import Year
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import READ, UNITS, USED, Ledger
from analysis.inputs.rows import Rows
from schemas.archetypes import ArchetypeSettings
from schemas.member_tables import ENCOUNTERS


@dataclass(frozen=True)
class Book:
    """Members, and their encounters added up."""

    members: Members
    categories: list[str]
    this_year: Year
    next_year: Year
    amount_bands: np.ndarray
    truth: pd.Categorical | None
    ledgers: dict[str, Ledger]
    summed_repeats: float


def read_book(folder: Path, settings: ArchetypeSettings) -> Book:
    problems, ledgers, year = Problems(), {}, Period.of(settings.year)
    members = truth = None
    with problems:
        members = read_members(folder, settings.members, year)
        ledgers["members"] = members.ledger
    with problems:
        on_spark = settings.engine == "spark"
        sources = settings.encounters
        parts = open_spark_parts(folder, sources) if on_spark else open_parts(folder, sources, ENCOUNTERS)
        if members:
            plans = [part.plan for part in parts]
            placer = Placer(members.table["member_id"], year, plans, settings.categories)
            new_tally = partial(Tally, members.cover, year)
            tally = (tally_on_spark if on_spark else tally_locally)(parts, placer, new_tally)
            ledgers["encounters"] = tally.ledger
        elif not on_spark:
            ledgers["encounters"] = Rows(parts, keep=False).ledger
    with problems:
        if settings.truth:
            ids = members.table["member_id"] if members else None
            truth, ledgers["truth"] = read_truth(folder, settings.truth, ids)
    problems.stop(*(message for ledger in ledgers.values() for message in ledger.messages()))
    assert members
    _check_enough_is_left(tally.ledger, year.label)
    slots, (this_year, next_year) = tally.categories(), tally.years()
    bands, repeats = tally.amount_bands[list(slots.values())], tally.ledger.flags[SUMMED_REPEATS] / UNITS
    return Book(members, list(slots), this_year, next_year, bands, truth, ledgers, repeats)


def _check_enough_is_left(ledger: Ledger, year: str) -> None:
    lines = sum(int((rows["reason"] == LOOKS_LIKE_LINES).sum()) for rows in ledger.excluded)
    if lines > max(10, ledger.rows[READ] / 100):
        raise StudyError(
            f"encounters: {lines:,} rows are too many to exclude as duplicates. "
            f"The encounter_id {LOOKS_LIKE_LINES}"
        )
    if not ledger.rows[USED]:
        fates = "; ".join(f"{line.lower()}: {count:,}" for line, count in ledger.rows.items() if count)
        raise StudyError(
            f"encounters: no valid row is dated in {year} ({fates}). Check year and date_format."
        )
    if ledger.quantity[USED] <= 0:
        raise StudyError(
            f"encounters: allowed adds up to zero or less in {year}. Check which column it is mapped to."
        )
