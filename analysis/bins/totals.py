"""What is the experience? Its totals, and the same in whole years and in the expert's bands."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.bins.clusters import Bins
from analysis.bins.columns import AMOUNTS, BAND, EDGES, RATE, YEARLY, bounds
from analysis.bins.scope import Scope
from analysis.results import Answer, Excluded, reconciliation_of
from analysis.statistics import divide, poisson_interval
from schemas.roles import BOOK, Amount, Count, Estimate, Label, Private, Public, Table, Uncapped, ratio

OLDEST_PLAUSIBLE = 110
GRID = EDGES | YEARLY
# Thin years are pooled for the page, which then goes by `from` and `to`.
YEARS = {factor: Private(role.meaning) for factor, role in EDGES.items()} | BAND | YEARLY
_LEVEL = {"by": Public("The factor"), "level": Label("Its level")}
_RELATIVITY = {
    "expected": Amount("The claims that the bins expect"),
    "relativity": ratio("Claims over those", "claims", "expected"),
}
LEVELS = Table("Each level’s experience", _LEVEL | YEARLY | _RELATIVITY | bounds("expected"), within="by")
BY_YEARS = Table("Each level’s experience by year", _LEVEL | YEARS, within="by", band=("from", "to"))
STATUSES = {"status": Label("The status"), "rows": Count("Policy rows that have it")}


@dataclass(frozen=True)
class Totals(Answer):
    policies: Annotated[int, Count("Policies in the study")]
    claims: Annotated[int, RATE["claims"]]
    exposure: Annotated[float, RATE["exposure"]]
    rate: Annotated[float, RATE["rate"]]
    variance_ratio: Annotated[float, bounds("exposure")["variance_ratio"]]
    lower: Annotated[float, bounds("exposure")["lower"]]
    upper: Annotated[float, bounds("exposure")["upper"]]
    q: Annotated[float, Estimate("Claims over initial exposure", follows="rate")]
    claim_amount: Annotated[float | None, AMOUNTS["claim_amount"]]
    cap: Annotated[float | None, Public("The most that one life’s amount counts for, here and everywhere")]
    uncapped_amount: Annotated[float | None, Uncapped("The claims’ amounts in full")]
    largest_claim: Annotated[float | None, Private("The largest claim")]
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
    lives_from: Annotated[
        str, Public("How lives were told apart: life_id, matched, or policies if they were not")
    ]
    other_statuses: Annotated[pd.DataFrame, Table("The statuses that are not claims", STATUSES)]
    reconciliation: Annotated[pd.DataFrame, reconciliation_of(Count("Claims"))]
    excluded: Excluded


@dataclass(frozen=True)
class Stationary(Answer):
    by_levels: Annotated[pd.DataFrame, LEVELS]
    by_years: Annotated[pd.DataFrame, BY_YEARS]


def add_up(scope: Scope) -> Totals:
    spells, years = scope.spells, scope.years()
    claims, exposure = len(spells.claims), (spells.stop - spells.start).sum()
    lower, upper = poisson_interval(claims / scope.variance_ratio, exposure / scope.variance_ratio)
    has_amounts = scope.amount is not None
    paid = scope.experience.spells["amount"][spells.claim] if has_amounts else pd.Series(0.0)
    settings, months = scope.settings, scope.month_starts
    return Totals(
        policies=scope.experience.spells["policy"].max() + 1,
        claims=claims,
        exposure=exposure,
        rate=claims / exposure,
        variance_ratio=scope.variance_ratio,
        lower=float(lower),
        upper=float(upper),
        q=claims / years["initial_exposure"].sum(),
        claim_amount=years["claim_amount"].sum() if has_amounts else None,
        cap=scope.cap,
        uncapped_amount=paid.sum() if has_amounts else None,
        largest_claim=paid.max() if has_amounts else None,
        amount_rate=float(divide(*years[["claim_amount", "amount_exposure"]].sum())) if has_amounts else None,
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
        lives_from=experience.lives_from,
        other_statuses=pd.DataFrame(experience.other_statuses.items(), columns=list(STATUSES)),
        reconciliation=ledgers["policies"].reconciliation(1),
        excluded=pd.concat([ledger.excluded_rows() for ledger in ledgers.values()]),
    )


def by_level(scope: Scope, bins: Bins) -> Stationary | None:
    """The crude experience of each level of each `by` factor. Which of them matter is for the review."""
    groups = scope.experience.groups
    if groups.columns.empty:
        return None
    levels, years = {}, {}
    for name, column in groups.items():
        group = column.array
        years[name] = scope.years(group)
        sums = years[name].groupby("level").sum().filter(YEARLY).reindex(group.categories, fill_value=0)
        if "claim_amount" in sums:
            sums["amount_rate"] = divide(sums["claim_amount"], sums["amount_exposure"])
        sums = sums.assign(
            spells=np.bincount(group.codes),
            expected=[
                bins.expected(scope.spells.take(np.flatnonzero(group == level))) for level in sums.index
            ],
            variance_ratio=scope.variance_ratio,
        )
        levels[name] = LEVELS.worked(sums.reset_index(names="level"))
    return Stationary(*(pd.concat(tables, names=["by"]).reset_index("by") for tables in (levels, years)))
