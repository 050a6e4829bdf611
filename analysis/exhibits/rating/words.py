"""Words and columns that the sections on the next year share."""

import pandas as pd

from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.table import Column
from analysis.rating.trial import COMBINED, OWN_SCORE, REGRESSION

# Disclosure leaves two decimals of a relativity to rows of about this many members.
_FINE = 500
_SCORES = {
    REGRESSION: "a regression’s score",
    OWN_SCORE: "the risk score in use",
    COMBINED: "a blend of the profile and the risk score in use",
}


def score_name(scored_by: str | None) -> str:
    return _SCORES.get(str(scored_by), str(scored_by).lower())


def why_untested(view: ForecastView) -> str:
    horizon, following = view.results.horizon, years(view)[1]
    if horizon.has_next_year:
        return f"too few members have both a profile and cover in {following}"
    return f"there is {'too little' if horizon.next_year_begun else 'no'} {following} data"


def money(view: ForecastView, amount: float) -> str:
    sign, form = view.study.currency or "", ",.0f" if amount >= 100 else ".2f" if amount >= 1 else ".3g"
    return f"{sign}{' ' * sign[-1:].isalpha()}{amount:{form}}"


def money_format(amounts: pd.Series) -> str:
    return "whole" if amounts.max() >= 1000 else "money"


def shown_prefix(rows: pd.DataFrame) -> str:
    """Where one claimant dominates a row, only the capped relativities are disclosed."""
    return "" if rows["relativity"].notna().any() else "capped_"


def relativity_columns(rows: pd.DataFrame, label: str = "Relativity") -> list[Column]:
    """The relativity with its interval, and the capped one beside them or in their place."""
    prefix = shown_prefix(rows)
    columns = [
        Column(f"{label}, capped" if prefix else label, rows[f"{prefix}relativity"], "ratio"),
        Column("Low", rows[f"{prefix}lower"], "ratio"),
        Column("High", rows[f"{prefix}upper"], "ratio"),
    ]
    return columns if prefix else [*columns, Column("Capped", rows["capped_relativity"], "ratio")]


def interval_note(view: ForecastView, rows: pd.DataFrame) -> str:
    cap = money(view, view.results.next_year.cap) if view.results.next_year else ""
    why = ", as one claimant would dominate a row otherwise" if shown_prefix(rows) else ""
    is_coarse = view.min_cell > 1 and rows["exposed"].min() < _FINE
    coarse = " Figures for few members are rounded coarsely." if is_coarse else ""
    return f"Low and high bound a 95% interval. Capped figures count at most {cap} a member{why}.{coarse}"
