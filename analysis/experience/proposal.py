"""What should the basis be, and what difference would that make?"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins.scope import Scope
from analysis.errors import StudyError
from analysis.experience.adjustments import (
    EARLIEST_YEAR,
    Block,
    adjusted,
    banded,
    centred,
    factor_of_each,
    is_short,
    make_blocks,
    never_falling,
    scaled,
)
from analysis.experience.averaging import Weighed, driver_of
from analysis.experience.cells import ISSUE_YEAR, Cells
from analysis.experience.graduation.graduate import Graduation
from analysis.experience.model import MOST_TERMS
from analysis.experience.review import KEEP, NEW, RESCALE, RESHAPE, Advice, Review
from analysis.experience.screening import OLD_AGE
from analysis.experience.walk import Walk
from analysis.inputs.policies.rate_table import RateTable, rate_year
from analysis.results import Answer
from analysis.statistics import divide, significant
from schemas.binning import FACTORS
from schemas.roles import BOOK, Amount, Count, Estimate, Money, Public, Role, Table

_EDGES = ("amount", ISSUE_YEAR, "issue_age", *FACTORS)
# No real difference between parts of a book is as large as this.
MOST_FACTOR = 100
_RATES: dict[str, Role] = {
    **{key: Public(f"The band’s lower edge in {key.replace('_', ' ')}") for key in _EDGES},
    "policy_year": Public("The band’s first policy year, counting from 1"),
    "q": Public("The proposed annual probability"),
    "rate": Public("The proposed force, a year"),
    "current_q": Public("The current basis’s q for the cell"),
    "current_rate": Public("The current basis’s force for the cell"),
}
PROPOSED = Table(
    "The proposed basis, which `basis` reads back", _RATES, others=Public("A level, or a lower edge")
)
BASE = Table(
    "Rates from the experience: all of them with no basis, or else those that were 0",
    _RATES,
    others=Public("A level"),
)
ADJUSTMENTS = Table(
    "The factors to adopt. A rate is multiplied by the factor of every row that it falls in",
    {
        "driver": Public("What the row goes by, or ‘all’"),
        "factor": Public("The factor"),
        "credibility": Public("The weight that the experience has in it"),
    },
    others=Public("NAME_level is a level; NAME_from and NAME_to are a band’s edges. Blank is any"),
)
TERMS = Table(
    "The drivers in the model of actual over expected",
    {
        "driver": Public("What it goes by"),
        "kind": Public("The shape of its largest term: trend, level, step, bend, spike or cell"),
        "probability": Estimate("The probability that it matters", step=0.01),
    },
    of=BOOK,
)
IMPACT = Table(
    "A year’s expected claims on the policies in force, by count and by amount",
    {
        "policies": Count("Policies in force that the basis covers"),
        "current_claims": Amount("Claims expected on the current basis"),
        "proposed_claims": Amount("Claims expected on the proposed basis"),
        "current_amount": Money("Their amount on the current basis, with each life’s capped"),
        "proposed_amount": Money("The same on the proposed basis"),
    },
)


@dataclass(frozen=True)
class Proposal(Answer):
    stored_under = "proposal"
    action: Annotated[str, Public("keep, rescale or reshape; new where there is no basis")]
    at_recent_level: Annotated[
        bool, Public("The rate drifted, and the whole table is at the last year’s level")
    ]
    drivers: Annotated[list[str], Public("What the factors go by, the clearest first")]
    lowest_factor: Annotated[
        float, Public("The least that the factors together multiply a rate by, from now on")
    ]
    highest_factor: Annotated[float, Public("The most")]
    measure: Annotated[str, Public("Whether the proposed basis gives q or a rate")]
    keys: Annotated[list[str], Public("What the proposed basis varies by")]
    splits: Annotated[
        dict[str, list[float]], Public("The keys that it gains or splits, with their new edges")
    ]
    terms: Annotated[pd.DataFrame, TERMS]
    adjustments: Annotated[pd.DataFrame, ADJUSTMENTS]
    base_rates: Annotated[pd.DataFrame, BASE]
    proposed_basis: Annotated[pd.DataFrame, PROPOSED]
    proposed_impact: Annotated[pd.DataFrame, IMPACT]


@dataclass(frozen=True)
class Adopted:
    """What the review comes to. With no basis, `folded` are the blocks that went into the base table."""

    terms: list[Weighed]
    blocks: list[Block]
    folded: list[Block]
    base: RateTable
    advice: Advice | None
    at_recent_level: bool

    @property
    def drivers(self) -> list[str]:
        used = {name for block in self.blocks if block.rows for name in block.names}
        return list(dict.fromkeys(name for each in self.terms for name in each.term.parts if name in used))


def adopt(review: Review, has_false_zeros: bool) -> Adopted:
    basis, is_new, terms = review.basis, review.scope.experience.basis is None, review.weighed(MOST_TERMS)
    held = _held_dates(review, terms)
    # A select table cannot also go by date, and a new table has no need of the past.
    is_undated = "calendar" not in basis.keys and (is_new or basis.has_ultimate)
    has_drifted = "calendar" not in held and any("calendar" in each.term.parts for each in terms)
    at_latest = is_undated and has_drifted
    if at_latest:
        held["calendar"] = np.arange(len(review.shapes["calendar"].weight)) == review.latest("calendar")
    while True:
        blocks = make_blocks(review, terms, held)
        blocks = centred(blocks) if is_new else blocks
        folded = [block for block in blocks if is_new and set(block.names) <= set(basis.keys)]
        blocks = [block for block in blocks if block not in folded]
        if is_short(blocks, basis):
            break
        terms = review.weighed(len({driver_of(each.term) for each in terms[1:]}) - 1)
    # In the base table they need no broad bands.
    folded = [replace(block, starts=tuple(map(np.arange, block.effect.shape))) for block in folded]
    base = _with_folded(review, folded) if is_new else basis
    if review.screening.is_mortality:
        blocks = never_falling(blocks, base)
    blocks = banded(blocks, base, review.scope.settings.materiality)
    if is_new:
        return Adopted(terms[1:], blocks, folded, base, None, at_latest)

    advice, is_shaped = review.level(), any(block.rows for block in blocks[1:])
    if not is_shaped and not at_latest:
        terms = []
        blocks = [replace(blocks[0], effect=np.log(advice.scale), credibility=advice.credibility)]
    elif not is_shaped and round(abs(blocks[0].factors - 1), 2) <= review.scope.settings.materiality:
        blocks = [replace(blocks[0], effect=np.zeros(()))]
    scale = float(blocks[0].factors)
    action = RESHAPE if is_shaped or has_false_zeros else KEEP if scale == 1 else RESCALE
    return Adopted(terms[1:], blocks, folded, base, replace(advice, advice=action, scale=scale), at_latest)


def _held_dates(review: Review, terms: list[Weighed]) -> dict[str, np.ndarray]:
    """While a fall may be only a delay, so may any decline toward the latest dates or the newest policies.

    Such a direction is held at its mean, by these weights.
    """
    if not review.screening.doubts_a_fall:
        return {}
    held = {}
    for name in ("calendar", ISSUE_YEAR):
        if name not in review.shapes:
            continue
        weight = review.shapes[name].weight
        effect = np.zeros(len(weight))
        for term, size, *_ in terms:
            if list(term.parts) == [name]:
                effect += size * term.parts[name]
        if effect[review.latest(name)] <= np.average(effect, weights=weight):
            held[name] = weight
    return held


def _with_folded(review: Review, folded: list[Block]) -> RateTable:
    """Each row of the base table takes the mean factor of its experience, or else its neighbour's."""
    basis, cells, (key,) = review.basis, review.cells, review.basis.keys
    edges, expected = basis.cells[key].to_numpy(), cells.sums["expected"].to_numpy()
    row = np.searchsorted(edges[1:], cells.lower_edges(key) + 1e-6)
    proposed = np.bincount(row, expected * factor_of_each(cells, folded), len(edges))
    times = pd.Series(divide(proposed, np.bincount(row, expected, len(edges)))).ffill().bfill()
    rates = scaled(basis, times.to_numpy()).cells[basis.measure]
    if key == "age" and review.screening.is_mortality:
        rates = rates.mask(edges >= OLD_AGE, rates[edges >= OLD_AGE].cummax())
    return replace(basis, cells=basis.cells.assign(**{basis.measure: significant(rates, 3)}))


def feature_edges(graduation: Graduation, factor: str) -> np.ndarray:
    """Each feature's two ends, and each step. One that is nearly a whole year, or another's end, is that."""
    found, steps, edges = graduation.features, graduation.steps, list[float]()
    found = found[(found["factor"] == factor) & ~found["recurs"]]
    stretches = sorted(zip(found[f"{factor}_from"], found[f"{factor}_to"]))
    stretches += [(at, at) for at in steps["at"][steps["factor"] == factor]]
    for low, high in stretches if factor != "calendar" else []:
        length = high - low or 1
        for end in (low, high):
            near = [edge for edge in (round(end), *edges) if abs(edge - end) < length / 8]
            edges.append(near[0] if near else round(end, 0 if length > 2 else 3 if length < 0.03 else 2))
    return np.unique(np.array(edges, float))


def _mean_force(
    scope: Scope, graduation: Graduation, factor: str, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Of the graduated rate between some edges. Beyond the data it stays at its last value."""
    curve = graduation.curves[graduation.curves["factor"] == factor]
    rate = curve["graduated"].ffill().bfill().fillna(curve["net"]).to_numpy()
    edges = np.append(curve["from"], curve["to"].iloc[-1])
    risk = rate * np.diff(edges)
    if factor == "duration" and scope.is_heaped:
        # Those who lapse on a due date were exposed until then, so this was a chance, and not a force.
        risk = -np.log1p(-risk.clip(max=0.999))
    edges, risk = np.r_[edges[0] - 1e3, edges, edges[-1] + 1e3], np.r_[1e3 * rate[0], risk, 1e3 * rate[-1]]
    first, last = (np.interp(at, edges, np.append(0, risk.cumsum())) for at in (low, high))
    return np.asarray((last - first) / (high - low))


def base_table(scope: Scope, graduation: Graduation) -> RateTable:
    """With no basis: the graduated rate along the factor that moves it most, in whole years and features."""
    book, factors = graduation.book, [name for name in scope.factors if name != "calendar"] or ["calendar"]

    def spread(name: str) -> float:
        rate = np.log(graduation.curves["graduated"][graduation.curves["factor"] == name].to_numpy() + 1e-12)
        seen = np.isfinite(rate)
        variance = np.cov(rate[seen], aweights=book.claims[name][seen] + 1e-9, ddof=0)
        return float(np.sqrt(variance)) + scope.settings.materiality * (name == rate_year(factors))

    factor = max(factors, key=spread)
    low, high = book.axes[factor].edges[[0, -1]]
    edges = np.arange(np.floor(low), max(np.ceil(high - 1e-6), np.floor(low) + 1))
    top, heaped = edges[-1] + 1, scope.is_heaped
    # Lapses on due dates make any part of a year a matter of which dates it holds.
    sharp = {name: np.empty(0) if heaped else feature_edges(graduation, name) for name in factors}
    features = sharp[factor]
    edges = np.union1d(edges, features[(features > edges[0]) & (features < top)])
    tops = np.append(edges[1:], top)
    force = _mean_force(scope, graduation, factor, edges, tops)
    # An annual q cannot be multiplied up for part of a year, so a table with such a feature gives forces.
    measure = "rate" if any((ends % 1).any() for ends in sharp.values()) else "q"
    # The first band takes in the few policies below it, without telling how far down they go.
    if scope.spells.extents[factor][0] < edges[0] - 1e-6:
        edges[0] = EARLIEST_YEAR if factor == "calendar" else 0
    return RateTable(
        pd.DataFrame({factor: edges, measure: force if measure == "rate" else -np.expm1(-force)}), measure
    )


def without_false_zeros(walk: Walk, basis: RateTable) -> tuple[RateTable, pd.DataFrame]:
    """If claims fall where the basis has 0, those rates cannot be true, and are set aside as no rate at all.

    The frame has their rows, with the experience in each.
    """
    zero = basis.cells[basis.measure] == 0
    rows = walk.by_row(basis)[zero].query("spells > 0") if zero.any() else pd.DataFrame({"claims": []})
    if not rows["claims"].any():
        return basis, rows[:0]
    rates = basis.cells[basis.measure].mask(basis.cells.index.isin(rows.index))
    return replace(basis, cells=basis.cells.assign(**{basis.measure: rates})), rows


def _in_place_of_zeros(
    scope: Scope, graduation: Graduation, basis: RateTable, zeros: pd.DataFrame
) -> pd.Series:
    """The graduated rate, scaled to the claims in those rows."""
    force, cells = pd.Series(1.0, zeros.index), basis.cells.loc[zeros.index]
    along = [name for name in graduation.book.axes if name in cells and cells[name].notna().all()]
    if along:
        factor = "age" if "age" in along else along[0]
        edges = np.unique(basis.cells[factor].dropna())
        low = cells[factor].to_numpy()
        high = np.append(edges[1:], edges[-1] + 1)[np.searchsorted(edges, low)]
        force *= _mean_force(scope, graduation, factor, low, high)
    force *= zeros["claims"].sum() / max(force @ zeros["exposure"], 1e-9)
    return pd.Series(significant(force if basis.measure == "rate" else -np.expm1(-force), 3), zeros.index)


def propose(
    walk: Walk, cells: Cells, adopted: Adopted, graduation: Graduation, zeros: pd.DataFrame
) -> Proposal:
    scope, old, base = walk.scope, walk.scope.experience.basis, adopted.base
    new, own_rates = adjusted(base, adopted.blocks, scope.experience), base.cells[: 0 if old else None]
    if len(zeros):
        filled = _in_place_of_zeros(scope, graduation, base, zeros)
        own_rates = base.cells.loc[zeros.index].assign(**{base.measure: filled})
        rates = new.cells[new.measure].fillna(pd.Series(filled.reindex(base.row_of(new.cells)).to_numpy()))
        new = replace(new, cells=new.cells.assign(**{new.measure: rates}))
    new = replace(new, cells=new.cells.assign(**{new.measure: significant(new.cells[new.measure], 12)}))
    rows = pd.DataFrame([row for block in adopted.blocks for row in block.table()])
    latest = {
        name: np.full_like(band, band.max()) for name, band in cells.bands.items() if name == "calendar"
    }
    # The table has every combination of factors, seen or not. A single mistyped rate may need any factor.
    if np.prod([block.factors.max() for block in adopted.blocks if block.is_smooth]) > MOST_FACTOR:
        raise StudyError(
            f"The claims call for a factor of over {MOST_FACTOR} on some rates, which cannot be right. That "
            "happens when they fall on a few dates, such as anniversaries, or are missing for some years. "
            "Set exit_day: not-exposed, or start and end to the years in which claims were recorded. "
            "Failing that, check that the basis is a table for this book."
        )
    factors = factor_of_each(replace(cells, bands=cells.bands | latest), adopted.blocks).round(2)
    first, *last = ADJUSTMENTS.columns
    return Proposal(
        action=adopted.advice.advice if adopted.advice else NEW,
        at_recent_level=adopted.at_recent_level,
        drivers=adopted.drivers,
        lowest_factor=factors.min(),
        highest_factor=factors.max(),
        measure=new.measure,
        keys=new.keys,
        splits=_splits(old or base, new),
        terms=_by_driver(adopted.terms),
        adjustments=rows.reindex(
            columns=[first, *(name for name in rows if name not in (first, *last)), *last]
        ),
        base_rates=own_rates,
        proposed_basis=_as_file(old, new),
        proposed_impact=_impact(
            walk, old, new, unchanged=bool(adopted.advice and adopted.advice.advice == KEEP)
        ),
    )


def _by_driver(terms: list[Weighed]) -> pd.DataFrame:
    """A row a driver, for its largest term."""
    largest = sorted(terms, key=lambda each: -abs(each.effect))
    rows = [(" and ".join(sorted(each.term.parts)), each.term.kind, each.probability) for each in largest]
    return pd.DataFrame(rows, columns=list(TERMS.columns)).drop_duplicates("driver")


def _splits(old: RateTable, new: RateTable) -> dict[str, list[float]]:
    found = {}
    for key in new.keys:
        edges = np.unique(new.cells[key].dropna())[1:] if new.cells[key].dtype.kind == "f" else np.empty(0)
        if key not in old.keys or (len(edges) and len(edges := np.setdiff1d(edges, old.cells[key]))):
            found[key] = edges.tolist()
    return found


def _as_file(old: RateTable | None, new: RateTable) -> pd.DataFrame:
    order = sorted(new.keys, key=lambda key: _EDGES.index(key) if key in _EDGES else -1)
    cells = new.cells[[*order, new.measure]]
    if old:
        cells[f"current_{old.measure}"] = old.cells[old.measure].to_numpy()[old.row_of(new.cells)]
    cells = cells.sort_values(order, ignore_index=True)
    # Durations that start at 1 would be queried when read back.
    if "duration" in cells and (new.counts_from_one or cells["duration"].min() == 1):
        cells = cells.assign(duration=(cells["duration"] + 1).round(9)).rename(
            columns={"duration": "policy_year"}
        )
    return cells


def _impact(walk: Walk, old: RateTable | None, new: RateTable, unchanged: bool) -> pd.DataFrame:
    """Over the year after each policy was last seen, with no other decrement."""
    chances = {"proposed": walk.year_ahead(new)}
    if old:
        chances["current"] = chances["proposed"] if unchanged else walk.year_ahead(old)
    found: dict[str, float] = {"policies": int(np.isfinite(chances["proposed"]).sum())}
    for side, chance in chances.items():
        found[f"{side}_claims"] = np.nansum(chance)
        if walk.scope.amount is not None:
            found[f"{side}_amount"] = np.nansum(chance * walk.scope.amount)
    return pd.DataFrame([found]).filter(list(IMPACT.columns))[: 1 if found["policies"] else 0]
