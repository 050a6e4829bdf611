"""Who may be clustered. It loads no statistical library, since `check` asks too."""

import numpy as np
import pandas as pd

from analysis.archetypes.capping import cap_year
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.statistics import stream
from schemas.archetypes import ArchetypeSettings

# The members on whom k-means tries its starts.
SAMPLE = 20_000


def sample_rows(size: int, limit: int, seed: int) -> np.ndarray:
    if size <= limit:
        return np.arange(size)
    return np.sort(stream(seed, "sample").choice(size, limit, replace=False))


def months_needed(book: Book, settings: ArchetypeSettings) -> float:
    """`min_months`, in proportion if the year itself lacks some."""
    return settings.min_months * book.this_year.months_of_data / 12


def refuse_too_few(book: Book, settings: ArchetypeSettings) -> None:
    year, needed = book.this_year, months_needed(book, settings)
    # The cap can make a few profiles alike.
    year = cap_year(year)[0] if len(year.cost) < SAMPLE else year
    rows = np.flatnonzero(year.months_covered >= needed)
    everyone, rows = len(rows) == len(year.cost), rows[sample_rows(len(rows), SAMPLE, settings.seed)]
    cost = np.maximum(year.cost[rows], 0)
    table = np.column_stack([*year.counts[:, rows], cost, year.active_months[rows]])
    distinct = len(pd.DataFrame(table).drop_duplicates()) if cost.any() else min(len(rows), 1)
    if distinct < max(settings.k or 0, 3):
        who = "The members" if everyone else f"The members with at least {needed:g} months of cover"
        raise StudyError(
            f"{who} have only {distinct} distinct profiles in {year.period.label}, too few for "
            f"{settings.k or 'any'} archetypes.{'' if everyone else ' Check year, or lower min_months.'}"
        )
