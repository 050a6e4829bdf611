"""Is each archetype real, against simulated books with no groups, and is it stable?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.spatial.distance import cdist
from scipy.special import bdtr, ndtr
from sklearn.metrics import euclidean_distances

from analysis.archetypes.clustering import crosstab, polish, search
from analysis.archetypes.grouping import Grouping, by_archetype, log_standardised, profiles
from analysis.parallel import fit_each
from analysis.results import Answer
from analysis.statistics import divide, stream
from schemas.roles import BOOK, Estimate, Public, Table

# Each kind of book is simulated until it has this many members in all, or this many books.
SIMULATED, MOST_BOOKS = 40_000, 20
_RATE_STEPS, _TASTE_STEPS = 70, 12
# How much more than the book's the services of one range of risk may move together.
_LEEWAY = 1.1
# Draws the counts of so many members.
Sampler = Callable[[int, np.random.Generator], np.ndarray]
# A member is borderline within this share of the way from a boundary back to their own centre.
BORDER = 0.3
# A real archetype has at most this share of the borderline members, or of the scatter, that it has in
# books with no groups, and luck would do that less often than this.
DISTINCT, P_VALUE = 0.7, 0.005
# Any book has a tight knot of fewer members than this, so such a one must have sharper borders too.
FEWEST_TIGHT = 30
# An archetype matters if it has this share of the cost.
MATERIAL = 0.02
RESAMPLES, RESAMPLED, STABLE = 40, 8000, 0.75


def _correlation(counts: np.ndarray) -> np.ndarray:
    scaled = log_standardised(counts)
    return np.asarray(scaled.T @ scaled / len(scaled))


def _togetherness(correlation: np.ndarray) -> float:
    """The variance along the first principal component."""
    return float(np.linalg.eigvalsh(correlation)[-1])


def _one_humped_rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest spread of Poisson rates that has a single hump: log rates, and the share below each.

    A concave log density takes in the gamma, the lognormal and the uniform, and rules out two groups.
    """
    values, members = np.unique(counts, return_counts=True)
    mean = max(counts.mean(), 1e-6)
    grid = np.linspace(np.log(min(mean, 1)) - 5, np.log(values[-1] + 1), _RATE_STEPS)
    grid -= grid[np.abs(grid - np.log(mean)).argmin()] - np.log(mean)
    chance = np.exp(values[:, None] * grid - np.exp(grid) - special.gammaln(values + 1)[:, None]) + 1e-300
    # A slope, then a downward bend at every step, turned away from the mean to keep the fit well scaled.
    away = np.where(grid < np.log(mean), -1, 1)
    shape = np.column_stack([grid, -np.maximum((grid[:, None] - grid) * away, 0)])

    def loss(bends: np.ndarray) -> tuple[float, np.ndarray]:
        share = special.softmax(shape @ bends)
        likelihood = chance @ share
        slope = share * ((members / likelihood) @ chance / len(counts) - 1)
        return -members @ np.log(likelihood) / len(counts), -slope @ shape

    bounds = [(None, None)] + [(0, 200)] * len(grid)
    found = optimize.minimize(
        loss, np.full(len(bounds), 0.05), jac=True, bounds=bounds, options={"ftol": 1e-8}
    )
    return grid, special.softmax(shape @ found.x).cumsum()


def one_range_of_risk(counts: np.ndarray, seed: int) -> Sampler:
    """Members differ in one level of risk, and otherwise only by chance and by a taste for each service.

    The total count shows the edges of the range, which no single service does.
    """
    total = counts.sum(axis=1)
    (grid, below), shares = _one_humped_rates(total), counts.sum(axis=0) / total.sum()
    # With no tastes, two of a member's encounters are both of one service with its share squared.
    alike = (counts * (counts - 1)).sum(axis=0) / np.maximum((total @ (total - 1)) * shares**2, 1e-9)
    taste = np.maximum(alike - 1, 1e-4)

    def draw(taste: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        risk = np.exp(grid[np.searchsorted(below[:-1], random.random((size, 1)))])
        return random.poisson(risk * shares * random.gamma(1 / taste, taste, (size, len(shares))))

    # Services that moved together far more than the book's do would hide real groups, so tastes grow to suit.
    wanted = _LEEWAY * _togetherness(_correlation(counts))
    for _ in range(_TASTE_STEPS):
        if _togetherness(_correlation(draw(taste, 10_000, stream(seed, "calibration")))) <= wanted:
            break
        taste = 1.25 * taste
    return lambda size, random: draw(taste, size, random)


def correlated_services(counts: np.ndarray, seed: int) -> Sampler:
    """Each service has the book's own spread, and the services have its correlations."""
    margins = [_one_humped_rates(column) for column in counts.T]

    def draw(latent: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        values, vectors = np.linalg.eigh(latent)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        ranks = special.ndtr(random.standard_normal((size, len(latent))) @ root)
        rates = [grid[np.searchsorted(below[:-1], rank)] for (grid, below), rank in zip(margins, ranks.T)]
        return random.poisson(np.exp(np.column_stack(rates)))

    def simulated(latent: np.ndarray) -> np.ndarray:
        return _correlation(draw(latent, 20_000, stream(seed, "calibration")))

    # Chance weakens a correlation, so that of the rates is set to give the counts theirs.
    target, latent = _correlation(counts), np.eye(counts.shape[1])
    strongest, reached = simulated(np.ones_like(latent)), 0 * latent
    for _ in range(2):
        latent = _valid_correlation(latent + (target - reached) / np.maximum(strongest, 0.05))
        reached = simulated(latent)
    # Making the matrix valid loosens it, and a loose comparison would pass for groups.
    wanted, got, most = map(_togetherness, (target, reached, strongest))
    latent += (1 - latent) * np.clip((wanted - got) / max(most - got, 1e-9), 0, 1)
    return lambda size, random: draw(latent, size, random)


def _valid_correlation(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, np.clip(matrix, -1, 1)))
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)


def _cost_of(
    drawn: np.ndarray, counts: np.ndarray, cost: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """One service. Each simulated user pays the unit cost of a real one with about as many encounters."""
    users = np.flatnonzero(counts)
    if not len(users):
        return np.zeros(len(drawn))
    users = users[np.argsort(counts[users], kind="stable")]
    ranked = counts[users]
    alike = ranked[np.searchsorted(ranked, drawn).clip(max=len(users) - 1)]
    picked = users[random.integers(np.searchsorted(ranked, alike), np.searchsorted(ranked, alike, "right"))]
    return np.asarray(drawn * cost[picked] / counts[picked])


def smooth_books(
    counts: np.ndarray, cost: np.ndarray, by_month: np.ndarray, seed: int
) -> list[list[np.ndarray]]:
    """The profiles of some books of each kind, as large as the real one.

    `counts` and `cost` are member by service. Cost and active months follow from the counts.
    """

    def book(draw: Sampler, run: int) -> np.ndarray:
        random = stream(seed, "no groups", run)
        drawn = draw(len(counts), random)
        costs = [_cost_of(*service, random) for service in zip(drawn.T, counts.T, cost.T)]
        months = (random.multinomial(drawn.sum(axis=1), by_month / by_month.sum()) > 0).sum(axis=1)
        return profiles(drawn.T, np.sum(costs, axis=0), months)

    runs = range(min(-(-SIMULATED // len(counts)), MOST_BOOKS))
    kinds = correlated_services(counts, seed), one_range_of_risk(counts, seed)
    return [[book(draw, run) for run in runs] for draw in kinds]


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
    structure_found: Annotated[bool, Public("Some archetype that matters is a real group")]
    stable: Annotated[bool, Public("Every archetype is stable")]
    sound_archetypes: Annotated[list[str], Public("Those that are both real and stable")]
    inertia_ratio: Annotated[float, Estimate("The book's inertia over that of books with no groups")]
    overlaps: Annotated[pd.DataFrame, VERDICTS]
    contrast: Annotated[pd.DataFrame, CONTRAST]


def place_members(points: np.ndarray, centres: np.ndarray) -> pd.DataFrame:
    """Each member's archetype, their squared distance from its centre, and whether they are borderline."""
    distances, rows = euclidean_distances(points, centres, squared=True), np.arange(len(points))
    labels = distances.argmin(axis=1)
    own = distances[rows, labels]
    # Along the line to each other centre: 1 at the member's own, and 0 at the boundary.
    margins = divide(distances - own[:, None], euclidean_distances(centres, squared=True)[labels])
    return pd.DataFrame({"label": labels, "scatter": own, "borderline": (margins < BORDER).any(axis=1)})


def judge_groups(points: np.ndarray, centres: np.ndarray, smooth: list[list[np.ndarray]]) -> pd.DataFrame:
    """A row an archetype. `smooth` has some books of each kind with no groups, and the harder kind counts.

    k-means slices any book, so the same centres are settled on each of those, and the slices compared.
    """
    places = range(len(centres))
    own = place_members(points, centres).groupby("label")
    size, mean = own.size().reindex(places, fill_value=0).to_numpy(), own.mean().reindex(places)
    slices, inertias = [], []
    for books in smooth:
        placed = pd.concat(place_members(book, polish(book, centres, 3).centres) for book in books)
        shares = placed["label"].value_counts(normalize=True)
        # A kind that puts under half as many members in a place does not explain the archetype there.
        rivals = shares.index[shares > size[shares.index] / size.sum() / 2]
        slices.append(placed.groupby("label").mean().loc[rivals])
        inertias.append(placed["scatter"].mean())
    harder = pd.concat(slices).groupby(level=0).min().reindex(places)
    by_luck = bdtr(np.rint(mean["borderline"].fillna(0) * size), size, harder["borderline"])
    sharper = mean["borderline"] <= DISTINCT * harder["borderline"]
    ratio = divide(mean["scatter"], harder["scatter"])
    error = own["scatter"].sem().reindex(places)
    tight = (ratio <= DISTINCT) & (ndtr(divide(mean["scatter"] - harder["scatter"], error)) < P_VALUE)
    tight &= sharper | (size >= FEWEST_TIGHT)
    return pd.DataFrame(
        {
            "borderline": mean["borderline"],
            "smooth_borderline": harder["borderline"],
            "scatter_ratio": ratio,
            "is_real": (sharper & (by_luck < P_VALUE)) | tight | (harder["scatter"].isna() & (size > 0)),
            "inertia_share": divide(mean["scatter"] * size / size.sum(), min(inertias)),
        }
    )


def overlaps(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Each group's Jaccard overlap with its best match among the other groups."""
    both = crosstab(labels, others, (k, int(others.max()) + 1))
    either = both.sum(axis=1)[:, None] + both.sum(axis=0) - both
    return np.asarray((both / np.maximum(either, 1)).max(axis=1))


def stability(grouping: Grouping) -> np.ndarray:
    """How well each archetype is found again in bootstrap resamples of the members."""
    (table, labels), k = grouping.sample(), grouping.k

    def overlap(run: int) -> np.ndarray:
        drawn = stream(grouping.seed, "resample", run).integers(0, len(table), min(len(table), RESAMPLED))
        again = search(grouping.model.scale(table[drawn]), k, run, starts=10 if len(drawn) < 2000 else 3)
        distinct, first = np.unique(drawn, return_index=True)
        return overlaps(labels[distinct], again.labels[first], k)

    return np.asarray(np.mean(fit_each(overlap, range(RESAMPLES)), axis=0))


def check_structure(grouping: Grouping, judged: pd.DataFrame) -> Structure:
    """`judged` is from `judge_groups`. Members with no use at all may only be missing from the data."""
    cost, scores = grouping.total(grouping.book.this_year.cost)[: grouping.k], stability(grouping)
    table = grouping.archetype_table(**judged.drop(columns="inertia_share"), stability=scores)
    # Judged as printed, so that no page calls 0.75 below 0.75.
    table["is_stable"] = scores.round(2) >= STABLE
    table["is_real"] &= table["members"] >= grouping.min_cell
    found = (table["is_real"] & (cost >= MATERIAL * cost.sum())).any()
    table["is_real"] &= found
    sound = table["archetype"][table["is_real"] & table["is_stable"]].tolist()
    ratio = judged["inertia_share"].sum()
    return Structure(found, table["is_stable"].all(), sound, ratio, table, _distance_contrast(grouping))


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
