"""The current basis times the graduated ratio of actual to expected, leaning on it where data is thin."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation
from analysis.binning.graduation.smooth import Curves
from analysis.binning.grid import unit_edges
from analysis.binning.poisson import deviance
from analysis.binning.proposal.bands import as_labels, credible, fine_edges, scaled
from analysis.binning.proposal.splitting import split_by_ratio, split_by_size
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable
from analysis.statistics import divide

# A factor that the basis lacks is added only if so much shape along it is less likely than this.
NEW_KEY_CHANCE = 0.01
# The ratio is held level over this many expected claims at each end of age, or this share if that is less.
THIN_CLAIMS, THIN_SHARE = 50, 0.05
# Beyond the experience, the change fades to nothing over this many years.
FADE_YEARS = 10
# A cell takes its own crude rate if it still misses by this much, at this chance over all cells.
STILL_MISSES, CELL_CHANCE = 1.15, 0.005
_PIECES = 120_000


def reshape(
    experience: Experience, kept: Expected, relative: Graduation, missed_in: Collection[str]
) -> RateTable:
    def under(table: RateTable) -> Expected:
        return Expected.of(experience, table).on(kept.spells, kept.source)

    shape = relative.shape[relative.shape["part"] != "calendar"]
    called_for = {*missed_in, *shape["part"][shape["chance"] < NEW_KEY_CHANCE], *kept.basis.keys}
    table = _follow_ratio(experience, kept, relative, called_for)
    if kept.amount is not None:
        table = split_by_size(under(table), kept.amount, "size" in missed_in)
    table = mend_cells(under(table), kept.basis.row_of(table.cells))
    return mend_cells(under(table))


def _follow_ratio(
    experience: Experience, kept: Expected, relative: Graduation, called_for: set[str]
) -> RateTable:
    """Each cell's rate is multiplied by the mean of the ratio over its experience, or else at its centre."""
    model, totals = relative.model, kept.tabulate({})
    factors = [name for name, curves in model.functions.items() if isinstance(curves, Curves)]
    factors = [name for name in factors if name != "calendar" or name in called_for] or factors
    allowed = {factor: _allowed_edges(experience, kept, relative, factor) for factor in factors}
    cuts = kept.basis.cuts | {f: np.union1d(allowed[f], kept.basis.cuts.get(f, [])) for f in factors}
    pieces = kept.pieces(cuts, _PIECES)
    pieces = pieces.take(np.flatnonzero((pieces.by_spell["expected"] > 0) & (pieces.row_of_each() >= 0)))
    points = pieces.groups[list(model.by)].assign(**{f: pieces.spells.middles[f] for f in factors})
    expected, level = pieces.by_spell["expected"].to_numpy(), totals.claims.sum() / totals.expected.sum()

    def held(points: pd.DataFrame) -> pd.DataFrame:
        if "age" not in points:
            return points
        thin = min(THIN_CLAIMS / expected.sum(), THIN_SHARE)
        ends = np.quantile(
            pieces.spells.middles["age"], [thin, 1 - thin], weights=expected, method="inverted_cdf"
        )
        return points.assign(age=points["age"].clip(*ends))

    ratio = model.rate(held(points))
    ratio *= level / np.average(ratio, weights=expected)
    table = split_by_ratio(experience, pieces, points.filter(sorted(called_for)), allowed, ratio)
    row, size = (
        Expected.of(experience, table).on(pieces.spells, pieces.source).row_of_each(),
        len(table.cells),
    )

    def mean(values: np.ndarray | pd.Series) -> pd.Series:
        return pd.Series(divide(np.bincount(row, expected * values, size), np.bincount(row, expected, size)))

    centres = _centres(table, kept.spells, {f: np.average(points[f], weights=expected) for f in factors})
    reach = _reach(centres, kept.spells).mask(mean(ratio).notna(), 1.0)
    centres = centres.assign(**{f: mean(points[f]).fillna(centres[f]) for f in factors})
    for name in (name for name in experience.groups if name in table.keys):
        labels = as_labels(experience, name, table.cells[name])
        reach, centres[name] = reach * labels.notna(), labels.fillna(experience.groups[name].iloc[0])
    fitted = model.predict(held(centres))
    change = np.log(mean(ratio).fillna(fitted["graduated"]).to_numpy() / level)
    error = np.log(fitted["graduated_upper"] / fitted["graduated"]).to_numpy() / 1.96
    # The mean over a wide cell is at least as sure as the cell's own claims make it.
    error = np.fmin(error, divide(1, np.bincount(row, expected * ratio, size) ** 0.5))
    return scaled(table, np.exp(reach.to_numpy() * (np.log(level) + credible(change, error))))


def _allowed_edges(experience: Experience, kept: Expected, relative: Graduation, factor: str) -> np.ndarray:
    """An annual q says nothing of the shape within its year, so it is never split there."""
    if factor == kept.year:
        return kept.year_edges()
    years = unit_edges(kept.spells, factor)
    whole = factor == "duration" and (kept.year or experience.due_date_share)
    return years if whole else fine_edges(relative, factor, years)


def _centres(table: RateTable, spells: Spells, typical: dict[str, float]) -> pd.DataFrame:
    """The middle of each cell. A factor that the table lacks takes a value that the book has."""
    cells, middles = table.cells, {}
    for key in (key for key in ("issue_age", *typical) if key in cells):
        edges = np.unique(cells[key].dropna())
        widths = np.append(np.diff(edges), [1, np.nan])
        middles[key] = cells[key] + widths[np.searchsorted(edges, cells[key])] / 2
    points = pd.DataFrame(middles, cells.index).reindex(columns=["issue_age", "age", "duration", "calendar"])
    if "duration" in typical and "age" in typical:
        youngest, oldest = spells.origin["age"].min(), spells.origin["age"].max()
        likely = cells["duration"].max() + 1.5 if table.has_ultimate else typical["duration"]
        duration = (points["age"] - (points["age"] - likely).clip(youngest, oldest)).fillna(likely)
        points["duration"] = points["duration"].fillna(
            duration.clip(lower=likely if table.has_ultimate else 0)
        )
        issue_age = (points["issue_age"] - 0.5).fillna(
            (typical["age"] - points["duration"]).clip(youngest, oldest)
        )
        points["age"] = points["age"].fillna(issue_age + points["duration"])
    return points[list(typical)].fillna(typical)


def _reach(centres: pd.DataFrame, spells: Spells) -> pd.Series:
    """How much of the change each cell takes: all within the experience, and less with each year beyond."""
    places = {factor: (centres[factor], *spells.extent(factor)) for factor in centres if factor != "calendar"}
    if {"age", "duration"} <= set(centres):
        at_issue = spells.origin["age"]
        places["issue_age"] = centres["age"] - centres["duration"], at_issue.min(), at_issue.max()
    beyond = [np.maximum(low - values, values - high) for values, low, high in places.values()]
    return pd.Series(1 - np.max([np.zeros(len(centres)), *beyond], axis=0) / FADE_YEARS).clip(lower=0)


def mend_cells(book: Expected, cell: np.ndarray | None = None) -> RateTable:
    """For what no smooth ratio can follow, such as one mistyped rate. Rows of one `cell` move together."""
    cell = np.arange(len(book.basis.cells)) if cell is None else cell
    table, rows = book.basis, book.by_row().groupby(cell).sum()
    claims, expected = rows["claims"].to_numpy(), rows["expected"].to_numpy()
    tested = np.maximum(claims, expected) >= 5
    apart = (claims > STILL_MISSES * expected) | (STILL_MISSES * claims < expected)
    misses = tested & apart & (deviance(claims, expected) > chdtri(1, CELL_CHANCE / max(tested.sum(), 1)))
    crude = divide(claims, rows["initial_exposure" if table.year else "exposure"])
    rates = table.cells[table.measure]
    mended = np.where(expected[cell] > 0, rates * divide(claims + 0.5, expected)[cell], crude[cell])
    rates = rates.mask(misses[cell] & np.isfinite(mended), mended)
    return scaled(replace(table, cells=table.cells.assign(**{table.measure: rates})), 1.0)
