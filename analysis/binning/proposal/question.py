"""What should the basis be, and what difference would that make?"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.arithmetic import divide
from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation
from analysis.binning.grid import unit_edges
from analysis.binning.proposal.bands import scaled
from analysis.binning.proposal.graduated import graduated_table
from analysis.binning.proposal.reshaped import mend_cells, reshape
from analysis.binning.spells import Periods, Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.levels import as_levels
from analysis.inputs.policies.rate_table import RateTable
from analysis.results import Answer
from schemas.binning import FACTORS
from schemas.roles import Amount, Count, Exposure, Label, Money, Private, Public, Role, Table, Worked, ratio

# The page's table has about this many bands along a factor, and keeps any edge where the rate jumps so much.
PAGE_BANDS, JUMP = 10, 1.4
_DRAWN_BANDS, _FIGURES = 120, 6
_COMPARED: dict[str, Role] = {
    "view": Public("The factor"),
    "level": Label("Its level"),
    "from": Public("The band’s lower edge"),
    "to": Public("The band’s upper edge"),
    "claims": Count("Claims"),
    "exposure": Exposure("Initial exposure for q, and central exposure for a rate"),
    "current_expected": Amount("The claims that the current basis expects"),
    "proposed_expected": Amount("The claims that the proposed basis expects"),
    "actual": ratio("The crude rate", "claims", "exposure"),
    "current": ratio("The current basis’s average rate", "current_expected", "exposure"),
    "proposed": ratio("The proposed basis’s average rate", "proposed_expected", "exposure"),
    "change": Worked(
        "The change, as a share", lambda rows: divide(rows["proposed_expected"], rows["current_expected"]) - 1
    ),
}
BANDS = Table("Current against proposed, in broad bands", _COMPARED, within="view", band=("from", "to"))
CURVES = replace(BANDS, meaning="Current against proposed, in the proposed basis’s own bands")
IMPACT = Table(
    "A year’s expected claims on the policies in force, by count and by amount",
    {
        "policies": Count("Policies in force that the basis covers"),
        "current_claims": Amount("Claims expected on the current basis"),
        "proposed_claims": Amount("Claims expected on the proposed basis"),
        "largest": Private("The largest policy’s part of the amount"),
        "current_amount": Money("Their amount on the current basis", largest="largest"),
        "proposed_amount": Money("Their amount on the proposed basis", largest="largest"),
    },
)
_RATES: dict[str, Role] = {
    **{key: Private(f"The band’s lower edge in {key.replace('_', ' ')}") for key in ("issue_age", *FACTORS)},
    "policy_year": Private("The band’s first policy year, counting from 1"),
    "q": Private("The proposed annual probability"),
    "rate": Private("The proposed force, a year"),
    "current": Private("The current basis’s value for the cell"),
}
TABLE = Table(
    "The proposed basis, which `basis` reads back",
    _RATES,
    shown="never",
    others=Private("A level, or a lower edge"),
)


@dataclass(frozen=True)
class Proposal(Answer):
    stored_under = "proposal"
    action: Annotated[str, Public("keep, rescale or reshape; new where there is no basis")]
    measure: Annotated[str, Public("Whether the proposed basis gives q or a rate")]
    keys: Annotated[list[str], Public("What the proposed basis varies by")]
    splits: Annotated[
        dict[str, list[float]], Public("The keys that it gains or splits, with their new edges")
    ]
    proposed_basis: Annotated[pd.DataFrame, TABLE]
    proposed_bands: Annotated[pd.DataFrame, BANDS]
    proposed_curves: Annotated[pd.DataFrame, CURVES]
    proposed_impact: Annotated[pd.DataFrame, IMPACT]


def propose(
    experience: Experience,
    left_out: Periods,
    advice: str | None,
    scale: float | None,
    graduation: Graduation | None,
    missed_in: Collection[str] = (),
) -> Proposal:
    """`graduation` is of actual over expected, or of the rate itself where there is no basis.

    `missed_in` names the views in which the review found that the basis misses.
    """
    spells, source = Spells.from_frame(experience.spells).without(left_out)

    def under(table: RateTable) -> Expected:
        return Expected.of(experience, table).on(spells, source)

    old = experience.basis
    if old and advice == "reshape" and graduation:
        new = _rounded(reshape(experience, under(old), graduation, missed_in))
    elif old:
        new = _rounded(scaled(old, scale)) if advice == "rescale" and scale else old
    elif graduation:
        new = _rounded(mend_cells(under(graduated_table(experience, spells, source, graduation))))
    else:
        raise ValueError("a proposal needs a basis or a graduation")
    books = {"proposed": under(new)} | ({"current": under(old)} if old else {})
    curves, bands = _compare(experience, books)
    return Proposal(
        action=advice or "keep" if old else "new",
        measure=new.measure,
        keys=new.keys,
        splits=_splits(old, new),
        proposed_basis=_as_file(old, new),
        proposed_bands=bands,
        proposed_curves=curves,
        proposed_impact=_impact(experience, {name: book.basis for name, book in books.items()}),
    )


def _rounded(table: RateTable) -> RateTable:
    rates = table.cells[table.measure].map(lambda rate: float(f"{rate:.{_FIGURES}g}"))
    return replace(table, cells=table.cells.assign(**{table.measure: rates}))


def _splits(old: RateTable | None, new: RateTable) -> dict[str, list[float]]:
    """With no basis, the edges that are not whole years."""
    found = {}
    for key in new.keys:
        edges = np.unique(new.cells[key].dropna())[1:] if new.cells[key].dtype.kind == "f" else np.empty(0)
        if old is None:
            edges = edges[edges % 1 > 0] if key in FACTORS else np.empty(0)
        elif key in old.keys and len(edges):
            edges = np.setdiff1d(edges, old.cells[key])
        if len(edges) or (old and key not in old.keys):
            found[key] = edges.tolist()
    return found


def _as_file(old: RateTable | None, new: RateTable) -> pd.DataFrame:
    order = sorted(new.keys, key=lambda key: ("issue_age", *FACTORS).index(key) if key in _RATES else -1)
    cells = new.cells[[*order, new.measure]]
    if old:
        cells = cells.assign(current=old.cells[old.measure].to_numpy()[old.row_of(new.cells)])
    cells = cells.sort_values(order, ignore_index=True)
    # Durations that start at 1 would be queried when read back.
    if "duration" in cells and (new.counts_from_one or cells["duration"].min() == 1):
        cells = cells.assign(duration=(cells["duration"] + 1).round(9)).rename(
            columns={"duration": "policy_year"}
        )
    return cells


def _compare(experience: Experience, books: dict[str, Expected]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Along each factor in the table's own bands; then in broad bands, and by each fixed key."""
    book = books["proposed"]
    table, curves, bands = book.basis, [], []

    def view(name: str, edges: np.ndarray | None = None, group: pd.Categorical | None = None) -> pd.DataFrame:
        cuts, levels = (
            {} if edges is None else {name: edges[1:]},
            () if group is None else (group.codes, len(group.categories)),
        )
        totals = {side: each.tabulate(cuts, *levels) for side, each in books.items()}
        own = totals["proposed"]
        rows = pd.DataFrame({f"{side}_expected": each.expected.ravel() for side, each in totals.items()})
        rows = rows.assign(
            view=name,
            level=None if group is None else group.categories,
            claims=own.claims.ravel().astype(int),
        )
        rows["exposure"] = (own.initial_exposure if table.year else own.exposure).ravel()
        top = np.nan if edges is None else max(np.ceil(book.spells.extent(name)[1] - 1e-6), edges[-1] + 1e-3)
        rows["from"], rows["to"] = (np.nan, np.nan) if edges is None else (edges, np.append(edges[1:], top))
        return BANDS.worked(rows[rows["exposure"] > 0]).filter(list(_COMPARED))

    for factor in (f for f in FACTORS if f in table.keys or (f == "age" and "issue_age" in table.keys)):
        edges = _own_bands(book, factor)
        curves.append(view(factor, edges))
        broad = view(factor, _broad_bands(curves[-1], factor))
        # A wide band's outer edge could be one person's age.
        broad["to"] = broad["to"].mask(broad["to"] > broad["from"].max() + 1, np.inf)
        if factor == "age" and len(broad) > 1:
            broad["from"] = broad["from"].mask(broad["from"] == broad["from"].min(), -np.inf)
        bands.append(broad)
    for key in (key for key in table.keys if key not in (*FACTORS, "issue_age")):
        labels = book.groups.get(key)
        if table.cells[key].dtype.kind == "f" and table.cells[key].nunique() > 1:
            numbers = experience.numbers[key].iloc[book.source]
            labels = as_levels(key, numbers, np.unique(table.cells[key])[1:].tolist())
        bands += [] if labels is None else [view(key, group=labels.array)]
    return pd.concat(curves, ignore_index=True), pd.concat(bands, ignore_index=True)


def _own_bands(book: Expected, factor: str) -> np.ndarray:
    years, own = unit_edges(book.spells, factor), book.basis.cuts.get(factor, np.empty(0))
    low, high = book.spells.extent(factor)
    edges = own[(np.append(own[1:], np.inf)[: len(own)] > low + 1e-6) & (own < high - 1e-6)]
    if factor != book.year and not (own % 1 == 0.5).all():
        edges = np.union1d(edges[edges >= years[0]], years)
    return edges if 0 < len(edges) <= _DRAWN_BANDS else years


def _broad_bands(curve: pd.DataFrame, factor: str) -> np.ndarray:
    edges, rates = curve["from"].to_numpy(), curve["proposed"].to_numpy()
    if len(edges) <= PAGE_BANDS + 2:
        return edges
    step = next(step for step in (2, 5, 10, 20, 50, 1000) if np.ptp(edges) / step < PAGE_BANDS - 3)
    usual = (np.ceil(edges) % step == 0) & (edges % 0.5 == 0) | (edges % 1 == 0) & (edges <= 2) & (
        factor == "duration"
    )
    jumps = np.abs(np.diff(np.log(rates.clip(1e-12)), prepend=np.inf))
    largest = np.argsort(-jumps, kind="stable")[: PAGE_BANDS // 2 + 1]
    return np.union1d(edges[usual], edges[largest[jumps[largest] > np.log(JUMP)]])


def _impact(experience: Experience, tables: dict[str, RateTable]) -> pd.DataFrame:
    """Over the year after each policy was last seen, with no other decrement."""
    rows = np.flatnonzero(experience.spells["in_force"])
    if not len(rows):
        return pd.DataFrame(columns=list(IMPACT.columns))
    now = Spells.from_frame(experience.spells).take(rows)
    next_year, found = replace(now, start=now.stop, stop=now.stop + 1), dict[str, float]()
    for side, table in tables.items():
        book = Expected.of(experience, table).on(next_year, rows)
        expected = book.by_spell["expected"].to_numpy()
        chance = expected.clip(max=1) if table.year else -np.expm1(-expected)
        found |= {"policies": np.count_nonzero(book.by_spell["exposure"]), f"{side}_claims": chance.sum()}
        if book.amount is not None:
            found[f"{side}_amount"] = chance @ book.amount
            found["largest"] = max(found.get("largest", 0), (chance * book.amount).max())
    return pd.DataFrame([found]).filter(list(IMPACT.columns))
