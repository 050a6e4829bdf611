"""Words and columns that the sections on the next year share."""

import pandas as pd

from analysis.report.archetypes.forecast.years import ForecastView
from analysis.report.table import Column


def money(view: ForecastView, amount: float) -> str:
    sign = view.study.currency or ""
    return f"{sign}{' ' * sign[-1:].isalpha()}{amount:,.0f}" if amount >= 100 else f"{sign}{amount:.3g}"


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
    return f"Low and high bound a 95% interval. Capped figures count at most {cap} a member{why}."
