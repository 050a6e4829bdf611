"""What stands out? The features, steps and trends of the graduated rate."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins.columns import RANGES, RATE, bounds
from analysis.bins.scope import Scope
from analysis.experience.graduation.graduate import Graduation
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Public, Table

_FACTOR = Public("The factor along which it runs")
_SEGMENT = Public(
    "The levels of the `by` factors that it is confined to; blank for the whole book", of="claims"
)
_CHANCE = Estimate("The chance of such a difference on the lives that did not find it", of=BOOK)
FEATURES = {
    "direction": Public("High or low"),
    "factor": _FACTOR,
    **RANGES,
    "segment": _SEGMENT,
    "in_segment": Public("Whether it is confined to a segment"),
    "recurs": Public("Whether it comes round every year"),
    "recurs_from": Public("If so, the fraction of the year at which it starts"),
    "recurs_to": Public("And at which it ends"),
    **RATE,
    **bounds("exposure"),
    "surrounding_rate": Estimate("The graduated rate there without it", of="claims"),
    "excess_claims": Estimate("Claims beyond those of that rate", step=5, of="claims"),
    "unit_claims": Count("Claims in the whole years round it"),
    "unit_rate": Estimate("Their rate", of="unit_claims"),
    "chance": _CHANCE,
    "in_basis": Public("Whether the basis already allows for it"),
    "verdict": Public("Whether it holds, or why not"),
}
STEPS = {
    "factor": _FACTOR,
    "at": Public("Where the rate jumps"),
    "ratio": Estimate("The rate just after, over the rate just before"),
    "segment": _SEGMENT,
    **RANGES,
    "claims": Count("Claims on both sides of it"),
    "chance": _CHANCE,
}
_ENDS = {"from": "at the start", "to": "at the end", "lowest": "at its lowest", "highest": "at its highest"}
TRENDS = {
    "factor": _FACTOR,
    "shape": Public("Level, rises, falls or varies, net of the other factors"),
    "smooth": Public("Whether it has no step"),
    "from": Estimate("Where the middle 96% of the claims start", step=0.1),
    "to": Estimate("Where they end", step=0.1),
    **{f"rate_{end}": Estimate(f"The net rate {_ENDS[end]}") for end in ("from", "to")},
    **{end: Estimate(f"The net rate {_ENDS[end]}") for end in ("lowest", "highest")},
}
CURVES = {
    "factor": _FACTOR,
    "at": Public("The middle of a narrow cell"),
    "support": Count("Policy rows with experience here; inside a spike, its claims"),
    "graduated": Estimate("The graduated rate of the policies that are here", of=BOOK, follows="support"),
    "lower": Estimate("Its 95% interval’s start", of=BOOK, follows="graduated"),
    "upper": Estimate("Its 95% interval’s end", of=BOOK, follows="graduated"),
    "net": Estimate("The trend alone, net of the other factors", of=BOOK, follows="graduated"),
}


@dataclass(frozen=True)
class Standouts(Answer):
    heaped: Annotated[list[str], Public("The factors in which claims heap, as they do on due dates")]
    graduated_ranges: Annotated[dict[str, list[float]], Public("The graduated stretch of each factor")]
    features: Annotated[pd.DataFrame, Table("The spikes, dips and patterns that hold up", FEATURES)]
    candidates: Annotated[pd.DataFrame, Table("Every one that the model has", FEATURES)]
    steps: Annotated[pd.DataFrame, Table("The jumps in the rate that hold up", STEPS)]
    trends: Annotated[pd.DataFrame, Table("The trend along each factor, features aside", TRENDS, of=BOOK)]
    curves: Annotated[pd.DataFrame, Table("The graduated rate along each factor", CURVES)]


def find_standouts(scope: Scope, graduation: Graduation, in_basis: np.ndarray) -> Standouts:
    axes = graduation.book.axes

    def rated(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.astype({"claims": int, "exposure": float}).assign(variance_ratio=scope.variance_ratio)
        return Table("", FEATURES).worked(rows).filter(FEATURES)

    return Standouts(
        heaped=[factor for factor in axes if factor in scope.heaps.grains],
        graduated_ranges={factor: axis.edges[[0, -1]].tolist() for factor, axis in axes.items()},
        features=rated(graduation.features).assign(in_basis=in_basis),
        candidates=rated(graduation.candidates),
        steps=graduation.steps,
        trends=graduation.trends,
        curves=_curves(graduation),
    )


def _curves(graduation: Graduation) -> pd.DataFrame:
    """With the number of people that each point rests on, so that a thin stretch is not drawn."""
    curves, found = graduation.curves, graduation.candidates
    support = np.concatenate(list(graduation.book.present.values()))
    for spike in found[(found["direction"] == "high") & ~found["recurs"]].to_dict("records"):
        low, high = spike[f"{spike['factor']}_from"], spike[f"{spike['factor']}_to"]
        inside = (curves["factor"] == spike["factor"]) & curves["at"].between(low, high)
        support = np.where(inside, np.minimum(support, spike["claims"]), support)
    return curves.assign(support=support.astype(int)).dropna(subset="graduated")[list(CURVES)]
