"""Is each archetype real, against simulated books with no groups, and is it stable?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from analysis.archetypes.grouping import COST, Grouping, by_archetype, crosstab, nearest, search
from analysis.archetypes.preparation import profiles
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.statistics import divide, stream
from schemas.roles import BOOK, Estimate, Public, Table

# Each kind of book is simulated until it has this many members in all, or this many books.
SIMULATED, MOST_BOOKS = 40_000, 20
# How much more than the book's the services of one range of risk may move together.
LEEWAY = 1.1
# A member is borderline within this share of the way from a boundary back to their own centre.
BORDER = 0.3
# A real archetype has at most this share of the borderline members, or of the scatter, that it has in
# books with no groups, and luck would do that less often than this.
DISTINCT, P_VALUE = 0.7, 0.005
# k-means seeks tight knots, and any book has some with fewer members than this. So tightness makes such a
# one real only if it also has sharper borders, and a service of its own.
FEWEST_TIGHT = 50
# A service is an archetype's own if its centre is this many standard deviations above the mean on it.
HALLMARK = 4
# An archetype matters if it has this share of the cost.
MATERIAL = 0.02
RESAMPLES, RESAMPLED, STABLE = 40, 8000, 0.75
# Draws the counts of so many members.
Sampler = Callable[[int, np.random.Generator], np.ndarray]
# For each kind of book with no groups, the profiles of some books.
Books = list[list[np.ndarray]]


def _correlation(counts: np.ndarray) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(np.log1p(counts).T))
    return divide(covariance, np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())), 0)


def _togetherness(correlation: np.ndarray) -> float:
    """The variance along the first principal component."""
    return float(np.linalg.eigvalsh(correlation)[-1])


def _likeliest_shares(shape: np.ndarray, chance: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The shares of the rates under which what is `seen` is likeliest. Their logs are a sum of the shapes.

    By damped Newton steps. scipy's minimisers end where the processor's rounding leads them, so an auditor's
    machine would simulate other books.
    """
    sizes, damping, weight = np.full(shape.shape[1], 0.05), 0.1, np.sqrt(seen)
    share = special.softmax(shape @ sizes)
    for _ in range(200):
        scores = weight[:, None] * (chance * share / (chance @ share)[:, None] - share) @ shape
        design = np.vstack([scores, damping * np.eye(len(sizes))])
        tried = optimize.nnls(design, design @ sizes + np.append(weight, 0 * sizes))[0]
        moved = special.softmax(shape @ tried)
        gain = seen @ np.log((chance @ moved) / (chance @ share))
        if abs(gain) < 1e-7:
            break
        if gain > 0:
            sizes, share = tried, moved
        damping = max(damping / 2, 1e-3) if gain > 0 else 4 * damping
    return np.asarray(share)


def _one_humped_rates(counts: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The quantiles of the likeliest spread of Poisson rates that has a single hump.

    A concave log density takes in the gamma, the lognormal and the uniform, and rules out two groups.
    """
    values, members = np.unique(counts, return_counts=True)
    mean = max(counts.mean(), 1e-6)
    grid = np.linspace(np.log(min(mean, 1)) - 5, np.log(values[-1] + 1), 70)
    grid -= grid[np.abs(grid - np.log(mean)).argmin()] - np.log(mean)
    chance = np.exp(values[:, None] * grid - np.exp(grid) - special.gammaln(values + 1)[:, None]) + 1e-300
    # A slope either way, then a downward bend at every step, turned from the mean to keep it well scaled.
    away = np.where(grid < np.log(mean), -1, 1)
    shape = np.column_stack([grid, -grid, -np.maximum((grid[:, None] - grid) * away, 0)])
    below = _likeliest_shares(shape, chance, members / len(counts)).cumsum()
    return lambda ranks: np.exp(grid[np.searchsorted(below[:-1], ranks)])


def one_range_of_risk(counts: np.ndarray, seed: int) -> Sampler:
    """Members differ in one level of risk, and otherwise only by chance and by a taste for each service.

    The total count shows the edges of the range, which no single service does.
    """
    total = counts.sum(axis=1)
    risk, shares = _one_humped_rates(total), counts.sum(axis=0) / total.sum()
    # With no tastes, two of a member's encounters are both of one service with its share squared.
    alike = divide((counts * (counts - 1)).sum(axis=0), (total @ (total - 1)) * shares**2, 0)
    taste = np.maximum(alike - 1, 1e-4)

    def draw(taste: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        rates = risk(random.random((size, 1))) * shares
        return random.poisson(rates * random.gamma(1 / taste, taste, rates.shape))

    # Services that moved together far more than the book's do would hide real groups, so tastes grow to suit.
    wanted = LEEWAY * _togetherness(_correlation(counts))
    for _ in range(12):
        if _togetherness(_correlation(draw(taste, 10_000, stream(seed, "calibration")))) <= wanted:
            break
        taste = 1.25 * taste
    return partial(draw, taste)


def correlated_services(counts: np.ndarray, seed: int) -> Sampler:
    """Each service has the book's own spread, and the services have its correlations."""
    margins = [_one_humped_rates(column) for column in counts.T]

    def draw(latent: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        ranks = special.ndtr(random.standard_normal((size, len(latent))) @ _root(latent))
        return random.poisson(np.column_stack([rates(rank) for rates, rank in zip(margins, ranks.T)]))

    def simulated(latent: np.ndarray) -> np.ndarray:
        return _correlation(draw(latent, 20_000, stream(seed, "calibration")))

    # Chance weakens a correlation, so that of the rates is set to give the counts theirs.
    target, latent = _correlation(counts), np.eye(counts.shape[1])
    strongest, reached = simulated(np.ones_like(latent)), 0 * latent
    for _ in range(2):
        wished = np.clip(latent + (target - reached) / np.maximum(strongest, 0.05), -1, 1)
        root = _root(np.where(np.eye(len(latent)), 1, wished))
        latent = root.T @ root
        reached = simulated(latent)
    # Making the matrix valid loosens it, and a loose comparison would pass for groups.
    wanted, got, most = map(_togetherness, (target, reached, strongest))
    return partial(draw, latent + (1 - latent) * np.clip((wanted - got) / max(most - got, 1e-9), 0, 1))


def _root(correlation: np.ndarray) -> np.ndarray:
    """The square root of a valid correlation matrix that is near to this one."""
    values, vectors = np.linalg.eigh(correlation)
    # A square root would magnify the rounding in a value that should be 0.
    root = (vectors * np.sqrt(np.where(values > 1e-9, values, 0))) @ vectors.T
    return np.asarray(root / np.linalg.norm(root, axis=0))


def smooth_books(counts: np.ndarray, cost: np.ndarray, by_month: np.ndarray, seed: int) -> Books:
    """Each is as large as the real one. `counts` and `cost` are member by service."""

    def book(draw: Sampler, run: int) -> np.ndarray:
        random = stream(seed, "no groups", run)
        drawn, total = draw(len(counts), random), np.zeros(len(counts))
        # Cost follows from the counts: a user pays the unit cost of a real one with about as many encounters.
        for at in np.flatnonzero(counts.any(axis=0)):
            users = np.argsort(counts[:, at], kind="stable")[-np.count_nonzero(counts[:, at]) :]
            ranked = counts[users, at]
            alike = ranked[np.searchsorted(ranked[:-1], drawn[:, at])]
            picked = random.integers(np.searchsorted(ranked, alike), np.searchsorted(ranked, alike, "right"))
            total += drawn[:, at] * cost[users[picked], at] / ranked[picked]
        months = (random.multinomial(drawn.sum(axis=1), by_month / by_month.sum()) > 0).sum(axis=1)
        return profiles(drawn.T, total, months)

    runs = range(min(-(-SIMULATED // len(counts)), MOST_BOOKS))
    kinds = correlated_services(counts, seed), one_range_of_risk(counts, seed)
    return [[book(draw, run) for run in runs] for draw in kinds]


def place_members(points: np.ndarray, centres: np.ndarray) -> pd.DataFrame:
    """Each member's archetype, their squared distance from its centre, and whether they are borderline."""
    distances = cdist(points, centres, "sqeuclidean")
    labels, own = distances.argmin(axis=1), distances.min(axis=1)
    # Along the line to each other centre: 1 at the member's own, and 0 at the boundary.
    margins = divide(distances - own[:, None], cdist(centres, centres, "sqeuclidean")[labels])
    return pd.DataFrame({"label": labels, "scatter": own, "borderline": (margins < BORDER).any(axis=1)})


@dataclass(frozen=True)
class Evidence:
    """The members on whom groups are judged, and some books of each kind with no groups."""

    points: np.ndarray
    cost: np.ndarray
    smooth: Books
    min_cell: int

    def judge(self, centres: np.ndarray) -> pd.DataFrame:
        """A row an archetype. k-means slices any book, so the same centres are settled on each of those
        with no groups, and the slices compared. The harder kind counts.
        """
        places = range(len(centres))
        own = place_members(self.points, centres).groupby("label")
        size, mean = own.size().reindex(places, fill_value=0), own.mean().reindex(places)
        slices = []
        for books in self.smooth:
            placed = pd.concat(place_members(each, kmeans2(each, centres, 3)[0]) for each in books)
            shares = placed["label"].value_counts(normalize=True).reindex(places)
            # A kind that puts under half as many members in a place does not explain the archetype there.
            slices.append(placed.groupby("label").mean().reindex(places)[shares > size / size.sum() / 2])
        harder = pd.concat(slices).groupby(level=0).min().reindex(places)
        by_luck = special.bdtr(own["borderline"].sum().reindex(places), size, harder["borderline"])
        sharper = mean["borderline"] <= DISTINCT * harder["borderline"]
        ratio = divide(mean["scatter"], harder["scatter"])
        errors = divide(mean["scatter"] - harder["scatter"], own["scatter"].sem().reindex(places))
        no_knot = (size >= FEWEST_TIGHT) | (sharper & (centres[:, :COST].max(axis=1) >= HALLMARK))
        tight = (ratio <= DISTINCT) & (special.ndtr(errors) < P_VALUE) & no_knot
        return mean[["borderline"]].assign(
            smooth_borderline=harder["borderline"],
            scatter_ratio=ratio,
            is_real=(sharper & (by_luck < P_VALUE)) | tight | (harder["scatter"].isna() & (size > 0)),
        )


OVERLAP = Estimate("The mean Jaccard overlap with its best match in a resample", of="members", step=0.01)
VERDICTS = by_archetype(
    "The tests of each archetype",
    borderline=Estimate("The share of its members who lie near another archetype", step=0.01),
    smooth_borderline=Estimate("The same in books with no groups", step=0.01),
    scatter_ratio=Estimate("Its mean squared distance from its centre, over theirs", step=0.01),
    is_real=Public("It is clearly better parted, or tighter, than in those books", of="members"),
    stability=OVERLAP,
    is_stable=Public("It is found again in resamples", of="members"),
)
CONTRAST = {
    "points": Public("book, or random"),
    "features": Public("The number of features"),
    "contrast": Estimate("The farthest point's distance over the nearest's, less one", of=BOOK),
}


@dataclass(frozen=True)
class Structure(Answer):
    structure_found: Annotated[bool, Public("Some archetype that matters is a real group")]
    stable: Annotated[bool, Public("Every archetype is stable")]
    sound_archetypes: Annotated[list[str], Public("Those that are both real and stable")]
    overlaps: Annotated[pd.DataFrame, VERDICTS]
    contrast: Annotated[pd.DataFrame, Table("How well distances tell points apart", CONTRAST)]


def stability(grouping: Grouping) -> np.ndarray:
    """Each archetype's Jaccard overlap with its best match, on average over bootstrap resamples."""
    (table, labels), k, seed = grouping.sample(), grouping.k, grouping.settings.seed

    def overlap(run: int) -> np.ndarray:
        drawn = stream(seed, "resample", run).integers(0, len(table), min(len(table), RESAMPLED))
        points, (distinct, first) = grouping.model.scale(table[drawn]), np.unique(drawn, return_index=True)
        centres = search(points, k, run, starts=10 if len(drawn) < 2000 else 3)
        both = crosstab(labels[distinct], nearest(points[first], centres), k, k)
        return np.asarray(divide(both, both.sum(axis=1)[:, None] + both.sum(axis=0) - both, 0).max(axis=1))

    return np.asarray(np.mean(fit_each(overlap, range(RESAMPLES)), axis=0))


def check_structure(grouping: Grouping, judged: pd.DataFrame) -> Structure:
    """Some real archetype must have cost, since members with no use may only be missing from the data."""
    cost, scores = grouping.total(grouping.book.this_year.cost)[: grouping.k], stability(grouping)
    table = grouping.archetype_table(**judged, stability=scores)
    # Judged as printed, so that no page calls 0.75 below 0.75.
    table["is_stable"] = scores.round(2) >= STABLE
    table["is_real"] &= table["members"] >= grouping.min_cell
    found = (table["is_real"] & (cost >= MATERIAL * cost.sum())).any()
    table["is_real"] &= found
    sound = table["archetype"][table["is_real"] & table["is_stable"]].tolist()
    return Structure(found, table["is_stable"].all(), sound, table, _distance_contrast(grouping))


def _distance_contrast(grouping: Grouping) -> pd.DataFrame:
    """How much farther the farthest of 500 points is than the nearest: here, and for random points."""
    random, width = stream(grouping.settings.seed, "contrast"), len(grouping.features)
    distinct = np.unique(grouping.model.scale(grouping.sample(2000)[0]), axis=0)
    clouds = {("book", width): random.permutation(distinct)[:500]}
    clouds |= {("random", n): random.random((500, n)) for n in sorted({2, width, 100})}
    rows = []
    for (kind, features), cloud in clouds.items():
        distances = np.sort(cdist(cloud[:100], cloud), axis=1)
        rows.append((kind, features, float(np.median(distances[:, -1] / distances[:, 1] - 1))))
    return pd.DataFrame(rows, columns=list(CONTRAST))
