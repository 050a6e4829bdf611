"""Where the data ends, within the 24 months of the profile year and the next."""

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import Book
from analysis.rating.completion import monthly_exposure
from analysis.statistics import divide

THIS, NEXT = slice(12), slice(12, 24)
# A last month with under this share of the usual encounters is past the end of the data.
THIN = 0.25


def has_months(book: Book) -> bool:
    """Dates that give only the year or the quarter show no monthly pattern."""
    return bool(np.count_nonzero(book.this_year.daily) > 4 or book.this_year.missing_months)


def _stops_midway(book: Book, month_end: pd.Timestamp) -> bool:
    """The extract was cut by date of service, inside its last month."""
    days = np.flatnonzero(pd.concat([book.this_year.daily, book.next_year.daily]))
    silence = (month_end - pd.Timestamp(book.last_day)).days
    unpaid = book.paid_through and (book.paid_through - book.last_day).days < 31
    return bool(not unpaid and silence > 2 + 2 * np.diff(days).max(initial=0))


def months_with_data(book: Book, counts: np.ndarray) -> pd.Series:
    """The exposure in each month of the two years, and none after the data's last whole month."""
    exposure = pd.concat([monthly_exposure(book.this_year), monthly_exposure(book.next_year)])
    use = np.nan_to_num(divide(counts.sum(axis=0), exposure))
    if not has_months(book) or not use[THIS].any():
        return exposure
    last = np.flatnonzero(use >= THIN * np.median(use[THIS][use[THIS] > 0]))[-1]
    if use[:last].any() and _stops_midway(book, exposure.index[last] + pd.DateOffset(months=1)):
        last -= 1
    return exposure.where(np.arange(len(use)) <= last, 0)
