"""Are the groups real? They must be tighter than those of books with no groups, or have gaps between."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import pdtr

from analysis.archetypes.clustering import search
from analysis.archetypes.grouping import Grouping
from analysis.archetypes.model import COST, logged, standardise
from analysis.archetypes.no_groups import (
    Sampler,
    correlated_services,
    one_range_of_risk,
    priced_profiles,
    share_up_to,
)
from analysis.inputs.encounters.tally import BAND_AMOUNTS
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.seeds import stream
from schemas.roles import BOOK, Estimate, Public, Table

SAMPLE = 8000
# Of each kind. A small book gets three times as many.
NULL_BOOKS = 8
# Real groups must be this much tighter than none. On a large book any gap at all is significant.
TIGHT_ENOUGH = 0.95
# And the gap must be this many standard deviations of the simulated books.
BEYOND_CHANCE = 2.5
# A gap is a range of total use that should hold this share of the members,
GAP_WIDTH = 0.04
# and holds at most this share of those, with under this chance of doing so by luck.
GAP_FILL, GAP_CHANCE = 0.6, 1e-4
CONTRAST = Table(
    "How well distances tell points apart",
    {
        "points": Public("book, or random"),
        "features": Public("The number of features"),
        "contrast": Estimate("The farthest point's distance over the nearest's, less one", of=BOOK),
    },
)


@dataclass(frozen=True)
class Structure(Answer):
    structure_found: Annotated[bool, Public("The groups are real")]
    inertia_ratio: Annotated[float, Estimate("The book's inertia over that of books with no groups")]
    ratio_needed: Annotated[float, Estimate("The ratio at or below which groups are real")]
    has_gaps: Annotated[bool, Public("A gap in total use parts each group from the next")]
    contrast: Annotated[pd.DataFrame, CONTRAST]


def check_structure(grouping: Grouping) -> Structure:
    """Groups must be tighter than both kinds of book with none, so the harder comparison is reported."""
    (table, labels), seed, model, book = grouping.sample(SAMPLE), grouping.seed, grouping.model, grouping.book
    bands = [book.amount_bands[book.categories.index(name)] for name in model.categories]
    quantiles = (np.arange(2000) + 0.5) / 2000
    prices = [BAND_AMOUNTS[np.searchsorted(each.cumsum() / each.sum(), quantiles)] for each in bands]
    daily = book.this_year.daily
    month_shares = daily.groupby(daily.index.month).sum().to_numpy() / daily.sum()

    def unexplained(profiles: np.ndarray) -> float:
        points = standardise(logged(profiles, model.cost_unit))[0]
        return search(points, grouping.k, seed, starts=4).inertia / max(float((points**2).sum()), 1e-9)

    def compare(draw: Sampler) -> tuple[float, float]:
        def null_book(run: int) -> float:
            random = stream(seed, "no groups", run)
            return unexplained(priced_profiles(draw(len(table), random), prices, month_shares, random))

        nulls = np.maximum(fit_each(null_book, range(NULL_BOOKS * (1 if len(table) > 2000 else 3))), 1e-9)
        needed = min(TIGHT_ENOUGH, 1 - BEYOND_CHANCE * nulls.std(ddof=1) / nulls.mean())
        # Judged as printed.
        return round(own / nulls.mean(), 3), round(needed, 3)

    own, counts = unexplained(table), table[:, :COST]
    comparisons = map(compare, [correlated_services(counts, seed), one_range_of_risk(counts, seed)])
    ratio, needed = max(comparisons, key=lambda pair: pair[0] - pair[1])
    gaps = has_gaps(counts.sum(axis=1), labels)
    return Structure(ratio <= needed or gaps, ratio, needed, gaps, _distance_contrast(grouping))


def has_gaps(totals: np.ndarray, labels: np.ndarray) -> bool:
    """Groups that differ only in how much they use are barely tighter than slices, but few lie between."""
    medians = np.sort(pd.Series(totals).groupby(labels).median())
    # Members with no use at all may only be missing from the data.
    if len(medians) < 2 or medians[0] == 0:
        return False
    limits = np.unique(np.geomspace(medians[0], medians[-1], 100).astype(int))
    expected, actual = (
        len(totals) * share_up_to(totals, limits),
        np.searchsorted(np.sort(totals), limits, "right"),
    )
    due, found = expected - expected[:, None], actual - actual[:, None]
    is_gap = (due >= GAP_WIDTH * len(totals)) & (found <= GAP_FILL * due) & (pdtr(found, due) < GAP_CHANCE)
    low, high = (limits[ends] for ends in np.nonzero(is_gap))
    return all(((low >= first) & (high < second)).any() for first, second in pairwise(medians))


def _distance_contrast(grouping: Grouping) -> pd.DataFrame:
    """How much farther the farthest of 500 points is than the nearest: here, and for random points."""
    random, width = stream(grouping.seed, "contrast"), len(grouping.features)
    distinct = np.unique(grouping.model.scale(grouping.sample(2000)[0]), axis=0)
    clouds = {("book", width): random.permutation(distinct)[:500]}
    clouds |= {("random", n): random.random((500, n)) for n in sorted({2, width, 100})}
    rows = []
    for (kind, features), cloud in clouds.items():
        distances = np.sort(cdist(cloud[:100], cloud), axis=1)
        rows.append((kind, features, float(np.median(distances[:, -1] / distances[:, 1] - 1))))
    return pd.DataFrame(rows, columns=list(CONTRAST.columns))
