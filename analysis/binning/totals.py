"""What is the experience? Its totals, and the same in whole years and in the expert's bands."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning.columns import BAND, CLAIM_AMOUNT, EDGES, RATE, YEARLY, bounds
from analysis.binning.poisson import interval
from analysis.binning.scope import Scope
from analysis.results import Answer, Excluded, reconciliation_of
from schemas.roles import BOOK, Count, Estimate, Label, Private, Public, Table

OLDEST_PLAUSIBLE = 110
GRID = EDGES | YEARLY
# Thin years are pooled for the page, which then goes by `from` and `to`.
YEARS = {factor: Private(role.meaning) for factor, role in EDGES.items()} | BAND | YEARLY
STATUSES = {"status": Label("The status"), "rows": Count("Policy rows that have it")}


@dataclass(frozen=True)
class Totals(Answer):
    policies: Annotated[int, Count("Policies in the study")]
    claims: Annotated[int, RATE["claims"]]
    exposure: Annotated[float, RATE["exposure"]]
    rate: Annotated[float, RATE["rate"]]
    lower: Annotated[float, bounds("exposure")["lower"]]
    upper: Annotated[float, bounds("exposure")["upper"]]
    q: Annotated[float, Estimate("Claims over initial exposure", follows="rate")]
    claim_amount: Annotated[float | None, CLAIM_AMOUNT["claim_amount"]]
    largest_claim: Annotated[float | None, CLAIM_AMOUNT["largest_claim"]]
    amount_rate: Annotated[float | None, Estimate("The rate by amount")]
    rate_year: Annotated[str, Public("The factor over whose years a probability runs")]
    first_day: Annotated[str | None, Public("The first day of the study, or of its first month")]
    last_day: Annotated[str | None, Public("The last day of the study, or of its last month")]
    years: Annotated[pd.DataFrame, Table("The experience in each of those years", YEARS, band=("from", "to"))]
    unit_bins: Annotated[pd.DataFrame, Table("The experience in whole years of every factor", GRID)]
    expert_bins: Annotated[pd.DataFrame, Table("The experience between the expert’s break points", GRID)]


@dataclass(frozen=True)
class Checks(Answer):
    claims_without_exposure: Annotated[int, Count("Claims on the day of entry")]
    implausible_ages: Annotated[int, Count(f"Rows that start over age {OLDEST_PLAUSIBLE}")]
    exit_day: Annotated[str, Public("Whether the day of exit is exposed")]
    due_date_share: Annotated[
        float | None, Estimate("The claims on due dates, if they decided that", of=BOOK, step=0.05)
    ]
    whole_ages: Annotated[bool, Public("Whether ages at issue are known only in whole years")]
    vanished: Annotated[int, Count("Policies in force in one snapshot and missing from the next")]
    other_statuses: Annotated[pd.DataFrame, Table("The statuses that are not claims", STATUSES)]
    reconciliation: Annotated[pd.DataFrame, reconciliation_of(Count("Claims"))]
    excluded: Excluded


def add_up(scope: Scope) -> Totals:
    spells, years = scope.spells, scope.years()
    claims, exposure = len(spells.claims), (spells.stop - spells.start).sum()
    lower, upper = interval(claims, exposure)
    has_amounts = scope.amount is not None and scope.amount.any()
    settings, months = scope.settings, scope.month_starts
    return Totals(
        policies=(np.bincount(spells.policy) > 0).sum(),
        claims=claims,
        exposure=exposure,
        rate=claims / exposure,
        lower=float(lower),
        upper=float(upper),
        q=claims / years["initial_exposure"].sum(),
        claim_amount=years["claim_amount"].sum() if has_amounts else None,
        largest_claim=years["largest_claim"].max() if has_amounts else None,
        amount_rate=years["claim_amount"].sum() / years["amount_exposure"].sum() if has_amounts else None,
        rate_year=scope.year,
        first_day=None if months is None else str(settings.start or months[0]),
        last_day=None if months is None else str(settings.end or months[-1] - np.timedelta64(1, "D")),
        years=years,
        unit_bins=scope.grid(scope.unit_edges),
        expert_bins=scope.grid(scope.expert_edges) if scope.expert_edges else pd.DataFrame(columns=[*RATE]),
    )


def check_data(scope: Scope) -> Checks:
    spells, experience, ledgers = scope.spells, scope.experience, scope.experience.ledgers
    ages = spells.origin["age"] + spells.start if "age" in scope.factors else np.empty(0)
    return Checks(
        claims_without_exposure=(spells.claim & (spells.stop == spells.start)).sum(),
        implausible_ages=(ages > OLDEST_PLAUSIBLE).sum(),
        exit_day=experience.exit_day,
        due_date_share=experience.due_date_share,
        whole_ages=experience.whole_ages,
        vanished=experience.vanished,
        other_statuses=pd.DataFrame(experience.other_statuses.items(), columns=list(STATUSES)),
        reconciliation=ledgers["policies"].reconciliation(1),
        excluded=pd.concat([ledger.excluded_rows() for ledger in ledgers.values()]),
    )
