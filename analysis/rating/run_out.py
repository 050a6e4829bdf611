"""Are the last months' claims all in? If not, they are completed, or else left out."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.tally import BAND_AMOUNTS
from analysis.inputs.encounters.year import Year
from analysis.rating.completion import complete, cut, scale_up
from analysis.rating.data_end import NEXT, THIS, has_months, months_with_data
from analysis.rating.ladder import Development, develop
from analysis.rating.tailing_off import months_tailing_off, over_usual
from analysis.results import Answer
from analysis.statistics import divide
from schemas.archetypes import ArchetypeSettings
from schemas.roles import BOOK, Estimate, Money, Private, Public, Table

# A month with less than this share of its cost paid is incomplete, if this share of a year's is unpaid.
COMPLETE, MATERIAL = 0.98, 0.005
# Without paid dates, a month needs this many months of payment after it.
USUAL_RUN_OUT = 3
# The ladder needs paid dates on this share of the cost.
DATED = 0.9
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


@dataclass(frozen=True)
class _Shortfall:
    """For each month of the two years. The last two are by service as well."""

    incomplete: np.ndarray
    share: np.ndarray
    known: np.ndarray
    # None where months are left out instead.
    unpaid: np.ndarray | None


def _development(book: Book, exposure: pd.Series) -> Development | None:
    """None unless paid dates say when nearly all the cost was paid."""
    if book.payments is None or book.paid_through is None or not has_months(book):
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
    if has_months(book) and (number := min(number, len(at) - 1)):
        shares[:, at[-number:]] = np.nan_to_num(over_usual(counts[:, at], days), nan=1)[:, -number:].clip(
            0, 1
        )
    return shares


def _a_member_month(year: Year) -> float:
    return float(divide(year.cost.sum(), year.months_covered.sum()))


def _assess(book: Book, settings: ArchetypeSettings, counts: np.ndarray, exposure: pd.Series) -> _Shortfall:
    spend = _prices(book) * counts.sum(axis=1)
    mix, ladder = np.nan_to_num(divide(spend, spend.sum())), _development(book, exposure)
    if ladder and (unpaid := mix @ (1 - ladder.known)).sum() / 12 >= MATERIAL and unpaid.max() > 1 - COMPLETE:
        return _Shortfall(unpaid > 1 - COMPLETE, 1 - unpaid, ladder.known, ladder.unpaid)
    # Paid dates that show nothing outstanding overrule `paid_through`, but not a fall in use.
    shares = _left_out(book, None if ladder else settings.paid_through, counts, exposure)
    known = np.nan_to_num(shares, nan=1)
    return _Shortfall(np.isfinite(shares).any(axis=0), mix @ known, known, None)


def settle(book: Book, settings: ArchetypeSettings) -> Settled:
    counts = np.hstack([book.this_year.monthly_counts, book.next_year.monthly_counts])
    exposure = months_with_data(book, counts)
    short, present = _assess(book, settings, counts, exposure), exposure.to_numpy()

    def measured(year: Year, months: slice, kept: np.ndarray) -> Year:
        if short.unpaid is None:
            return cut(year, kept & ~short.incomplete[months])
        return complete(cut(year, kept), short.known[:, months], short.unpaid[:, months])

    def scaled(year: Year, months: slice) -> Year:
        return scale_up(year, short.known[:, months], present[months], _prices(book))

    this = measured(book.this_year, THIS, np.ones(12, bool))
    following = measured(book.next_year, NEXT, present[NEXT] > 0)
    last, as_read = (following, book.next_year) if following.months_covered.any() else (this, book.this_year)
    months = pd.DataFrame({"month": exposure.index.strftime("%Y-%m-%d"), "known": short.share})
    run_out = RunOut(
        incomplete_months=int(short.incomplete.sum()),
        completed=short.unpaid is not None,
        last_years_cost=last.cost.sum(),
        last_largest=last.cost.max(),
        cost_per_member_month=_a_member_month(this),
        next_cost_per_member_month=_a_member_month(following),
        run_out_effect=float(divide(_a_member_month(last), _a_member_month(as_read))) - 1,
        incomplete=months[short.incomplete],
    )
    whole = replace(book, this_year=scaled(book.this_year, THIS), next_year=scaled(book.next_year, NEXT))
    return Settled(run_out, replace(book, this_year=this, next_year=following), whole)
