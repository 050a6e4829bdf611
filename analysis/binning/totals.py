"""What is the experience? Its totals, and the same in whole years and in the expert's bands."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning.columns import EDGES, RATE, YEARLY, bounds
from analysis.binning.poisson import interval
from analysis.binning.scope import Scope
from analysis.results import Answer, Excluded, reconciliation_of
from schemas.roles import Count, Estimate, Public, Table

OLDEST_PLAUSIBLE, MOST_STATUSES = 110, 30
GRID = EDGES | YEARLY


@dataclass(frozen=True)
class Totals(Answer):
    policies: Annotated[int, Count("Policies in the study")]
    claims: Annotated[int, RATE["claims"]]
    exposure: Annotated[float, RATE["exposure"]]
    rate: Annotated[float, RATE["rate"]]
    lower: Annotated[float, bounds("exposure")["lower"]]
    upper: Annotated[float, bounds("exposure")["upper"]]
    q: Annotated[float, Estimate("Claims over initial exposure", follows="rate")]
    amount_rate: Annotated[float | None, Estimate("The rate by amount")]
    rate_year: Annotated[str, Public("The factor over whose years a probability runs")]
    years: Annotated[pd.DataFrame, Table("The experience in each of those years", GRID)]
    unit_bins: Annotated[pd.DataFrame, Table("The experience in whole years of every factor", GRID)]
    expert_bins: Annotated[pd.DataFrame, Table("The experience between the expert’s break points", GRID)]


@dataclass(frozen=True)
class Checks(Answer):
    claims_without_exposure: Annotated[int, Count("Claims on the day of entry")]
    implausible_ages: Annotated[int, Count(f"Rows that start over age {OLDEST_PLAUSIBLE}")]
    other_statuses: Annotated[list[str], Public("The statuses that are not claims")]
    reconciliation: Annotated[pd.DataFrame, reconciliation_of(Count("Claims"))]
    excluded: Excluded


def add_up(scope: Scope) -> Totals:
    spells, years = scope.spells, scope.grid({scope.year: scope.unit_edges[scope.year]})
    claims, exposure = len(spells.claims), (spells.stop - spells.start).sum()
    lower, upper = interval(claims, exposure)
    has_amounts = scope.amount is not None and scope.amount.any()
    return Totals(
        policies=(np.bincount(spells.policy) > 0).sum(),
        claims=claims,
        exposure=exposure,
        rate=claims / exposure,
        lower=float(lower),
        upper=float(upper),
        q=claims / years["initial_exposure"].sum(),
        amount_rate=years["claim_amount"].sum() / years["amount_exposure"].sum() if has_amounts else None,
        rate_year=scope.year,
        years=years,
        unit_bins=scope.grid(scope.unit_edges),
        expert_bins=scope.grid(scope.expert_edges) if scope.expert_edges else pd.DataFrame(columns=[*RATE]),
    )


def check_data(scope: Scope) -> Checks:
    spells, ledgers = scope.spells, scope.experience.ledgers
    ages = spells.origin["age"] + spells.start if "age" in scope.factors else np.empty(0)
    return Checks(
        claims_without_exposure=(spells.claim & (spells.stop == spells.start)).sum(),
        implausible_ages=(ages > OLDEST_PLAUSIBLE).sum(),
        other_statuses=scope.experience.other_statuses[:MOST_STATUSES],
        reconciliation=ledgers["policies"].reconciliation(1),
        excluded=pd.concat([ledger.excluded_rows() for ledger in ledgers.values()]),
    )
