"""What should the basis be, and what difference would that make?"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning.expected import Expected
from analysis.binning.graduation import Graduation
from analysis.binning.proposal.bands import scaled
from analysis.binning.proposal.comparison import BANDS, CURVES, IMPACT, compare, impact
from analysis.binning.proposal.graduated import at_recent_level, new_basis
from analysis.binning.proposal.reshaped import reshape
from analysis.binning.spells import Periods, Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import RateTable
from analysis.results import Answer
from schemas.binning import FACTORS
from schemas.roles import Private, Public, Role, Table

_FIGURES = 6
_RATES: dict[str, Role] = {
    **{key: Private(f"The band’s lower edge in {key.replace('_', ' ')}") for key in ("issue_age", *FACTORS)},
    "policy_year": Private("The band’s first policy year, counting from 1"),
    "q": Private("The proposed annual probability"),
    "rate": Private("The proposed force, a year"),
    "current_q": Private("The current basis’s q for the cell"),
    "current_rate": Private("The current basis’s force for the cell"),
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
    at_recent_level: Annotated[
        bool, Public("With no basis: the rate drifted, so it is at the last year’s level")
    ]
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

    `missed_in` names the views in which the review found that the basis misses. It has "calendar" if
    the level has drifted, with or without a basis.
    """
    spells, source = Spells.from_frame(experience.spells).without(left_out)

    def under(table: RateTable) -> Expected:
        return Expected.of(experience, table).on(spells, source)

    old, recent = experience.basis, False
    if old and advice == "reshape" and graduation:
        new = _rounded(reshape(experience, under(old), graduation, missed_in))
    elif old:
        new = _rounded(scaled(old, scale)) if advice == "rescale" and scale else old
    elif graduation:
        new = new_basis(experience, spells, source, graduation)
        recent = "calendar" in missed_in and "calendar" not in new.keys
        new = _rounded(at_recent_level(new, spells, graduation) if recent else new)
    else:
        raise ValueError("a proposal needs a basis or a graduation")
    books = {"proposed": under(new)} | ({"current": under(old)} if old else {})
    curves, bands = compare(experience, books)
    return Proposal(
        action=(advice or "keep") if old else "new",
        at_recent_level=recent,
        measure=new.measure,
        keys=new.keys,
        splits=_splits(old, new),
        proposed_basis=_as_file(old, new),
        proposed_bands=bands,
        proposed_curves=curves,
        proposed_impact=impact(experience, books),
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
        cells[f"current_{old.measure}"] = old.cells[old.measure].to_numpy()[old.row_of(new.cells)]
    cells = cells.sort_values(order, ignore_index=True)
    # Durations that start at 1 would be queried when read back.
    if "duration" in cells and (new.counts_from_one or cells["duration"].min() == 1):
        cells = cells.assign(duration=(cells["duration"] + 1).round(9)).rename(
            columns={"duration": "policy_year"}
        )
    return cells
