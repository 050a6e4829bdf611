"""Are the last months' claims all in? If not, they are completed, or else left out."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.forecast.completion import complete, cut, monthly_exposure, scale_up
from analysis.archetypes.forecast.ladder import Development, develop
from analysis.archetypes.forecast.tailing_off import months_tailing_off, over_usual
from analysis.arithmetic import divide
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.tally import BAND_AMOUNTS
from analysis.inputs.encounters.year import Year
from analysis.results import Answer
from schemas.archetypes import ArchetypeSettings
from schemas.roles import BOOK, Estimate, Money, Private, Public, Table

# A month with less than this share of its cost paid is incomplete, if this share of a year's is unpaid.
COMPLETE, MATERIAL = 0.98, 0.005
# Without paid dates, a month needs this many months of payment after it.
USUAL_RUN_OUT = 3
# The ladder needs paid dates on this share of the cost.
DATED = 0.9
# A last month with under this share of the usual encounters is past the end of the data.
THIN = 0.25
_COST = "last_years_cost"
MONTHS = Table(
    "The months whose claims are not all in",
    {"month": Public("Its first day"), "known": Estimate("The share of its cost that is in the data")},
    of=BOOK,
)


@dataclass(frozen=True)
class RunOut(Answer):
    incomplete_months: Annotated[int, Public("Months at the end of the data whose claims are not all in")]
    completed: Annotated[bool, Public("They are completed by chain ladder, and not left out")]
    last_years_cost: Annotated[
        float, Money("The last year's cost, allowing for run-out", largest="last_largest")
    ]
    last_largest: Annotated[float | None, Private("The costliest member's part of it")]
    cost_per_member_month: Annotated[float, Estimate("In the profile year, allowing for run-out", of=_COST)]
    next_cost_per_member_month: Annotated[float, Estimate("In the next year, allowing for run-out", of=_COST)]
    run_out_effect: Annotated[float, Estimate("How much that raises the last year's cost a member month")]
    incomplete: Annotated[pd.DataFrame, MONTHS]


@dataclass(frozen=True)
class Settled:
    run_out: RunOut
    # For measuring cost: incomplete months are completed, or cut from both cost and cover.
    book: Book
    # For profiles, which need whole years: counts and cost are scaled up by what is not yet in.
    scaled_up: Book


def _development(book: Book, exposure: pd.Series) -> Development | None:
    """None unless paid dates say when nearly all the cost was paid."""
    if book.payments is None or book.paid_through is None:
        return None
    dated = book.payments[book.payments["service_month"].isin(exposure.index)].dropna(subset="paid_date")
    # Paid dates that are copies of the service dates say nothing.
    delayed = (dated["paid_date"] >= dated["service_month"] + pd.DateOffset(months=1)).any()
    if not delayed or dated["allowed"].sum() < DATED * (book.this_year.cost + book.next_year.cost).sum():
        return None
    return develop(dated, book.categories, exposure, pd.Timestamp(book.paid_through))


def _prices(book: Book) -> np.ndarray:
    """The mean cost of an encounter for each service, in the profile year."""
    return np.nan_to_num(divide(book.amount_bands @ BAND_AMOUNTS, book.amount_bands.sum(axis=1)))


def _left_out(book: Book, paid_through: date | None, counts: np.ndarray, exposure: pd.Series) -> np.ndarray:
    """Service by month, the share of the usual encounters in each month to leave out. NaN in the others."""
    at = np.flatnonzero(exposure)
    days = (exposure * exposure.index.days_in_month).to_numpy()[at]
    ends, number = exposure.index[at] + pd.DateOffset(months=1), 0
    if pd.Timestamp(book.last_day) < ends[-1] + pd.DateOffset(months=USUAL_RUN_OUT):
        number = months_tailing_off(counts[:, at], _prices(book), days)
    if paid_through:
        unpaid_from = pd.Timestamp(paid_through) + pd.Timedelta(days=1)
        number = max(number, int((ends + pd.DateOffset(months=USUAL_RUN_OUT) > unpaid_from).sum()))
    shares = np.full(counts.shape, np.nan)
    if number := min(number, len(at) - 1):
        shares[:, at[-number:]] = np.nan_to_num(over_usual(counts[:, at], days), nan=1)[:, -number:].clip(
            0, 1
        )
    return shares


def _a_member_month(year: Year) -> float:
    return float(divide(year.cost.sum(), year.months_covered.sum()))


def _months_with_data(book: Book, counts: np.ndarray) -> pd.Series:
    """The exposure in each month of the two years, and none after the data ends."""
    exposure = pd.concat([monthly_exposure(book.this_year), monthly_exposure(book.next_year)])
    use = divide(counts.sum(axis=0), exposure)
    usual = np.nanmedian(np.where(use > 0, use, np.nan)[:12]) if (use[:12] > 0).any() else 0
    return exposure.where(np.arange(len(use)) <= np.flatnonzero(use >= THIN * usual)[-1], 0)


def settle(book: Book, settings: ArchetypeSettings) -> Settled:
    counts, prices = np.hstack([book.this_year.monthly_counts, book.next_year.monthly_counts]), _prices(book)
    exposure = _months_with_data(book, counts)
    spend = np.nan_to_num(divide(prices * counts.sum(axis=1), prices @ counts.sum(axis=1)))
    ladder = _development(book, exposure)
    completed = ladder is not None and (spend @ (1 - ladder.known)).sum() / 12 >= MATERIAL
    if ladder and completed:
        known, incomplete = ladder.known, spend @ ladder.known < COMPLETE
    else:
        # Paid dates that show nothing outstanding overrule `paid_through`, but not a fall in use.
        shares = _left_out(book, None if ladder else settings.paid_through, counts, exposure)
        known, incomplete = np.nan_to_num(shares, nan=1), np.isfinite(shares).any(axis=0)
    completed = completed and incomplete.any()

    measured, scaled = {}, {}
    for name, months in (("this_year", slice(12)), ("next_year", slice(12, 24))):
        year, present = getattr(book, name), exposure.to_numpy()[months]
        kept = (present > 0) | (name == "this_year")
        measured[name] = cut(year, kept if completed else kept & ~incomplete[months])
        scaled[name] = scale_up(year, known[:, months], present, prices) if incomplete.any() else year
        if ladder and completed:
            measured[name] = complete(measured[name], known[:, months], ladder.unpaid[:, months])

    last = "next_year" if measured["next_year"].months_covered.any() else "this_year"
    listed = {"month": exposure.index[incomplete].strftime("%Y-%m-%d"), "known": (spend @ known)[incomplete]}
    run_out = RunOut(
        incomplete_months=int(incomplete.sum()),
        completed=completed,
        last_years_cost=measured[last].cost.sum(),
        last_largest=measured[last].cost.max(),
        cost_per_member_month=_a_member_month(measured["this_year"]),
        next_cost_per_member_month=_a_member_month(measured["next_year"]),
        run_out_effect=float(divide(_a_member_month(measured[last]), _a_member_month(getattr(book, last))))
        - 1,
        incomplete=pd.DataFrame(listed),
    )
    return Settled(run_out, replace(book, **measured), replace(book, **scaled))
