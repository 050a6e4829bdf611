"""Do other factors matter?"""

import numpy as np
import pandas as pd

from analysis.binning.stationary import Stationary
from analysis.exhibits.binning.words import BOUNDS, BinningView, figures, year_columns
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, sentences, spelled, when

section = Section("stationary")
NAMED = 4


def _label(name: str) -> str:
    return opening(name.replace("_", " "))


def _few(names: pd.Series) -> list[str]:
    return (
        list(names)
        if len(names) <= NAMED + 1
        else [*names[:NAMED], spelled(len(names) - NAMED, "other factor")]
    )


def verdict(found: Stationary, brief: bool = False) -> Text:
    names, matters = found.by_ranking["by"].map(_label), found.by_ranking["matters"]
    useful, idle = _few(names[matters]), _few(names[~matters])
    rest = when(
        idle, f"{listing(idle)} add{when(len(idle) == 1, 's')} nothing to the bins on held-out policies."
    )
    if not useful:
        return Text(rest)
    levels = found.by_levels[found.by_levels["by"].map(_label) == useful[0]].dropna(subset="relativity")
    ends = [f"{row.relativity:.2f} ({row.level})" for row in levels.sort_values("relativity").itertuples()]
    body = sentences(
        len(ends) > 1 and f"Its relativities run from {ends[0]} to {ends[-1]}.",
        len(useful) > 1 and f"{listing(useful[1:])} also help{when(len(useful) == 2, 's')}.",
        not brief and rest,
    )
    return Text(f"{useful[0]} matters{when(len(useful) > 1, ' most')}.", body)


@section.text("stationary")
def finding(found: Stationary, view: BinningView) -> list[Text]:
    return [Text(body="Do other factors matter?", style="section"), verdict(found)]


@section.table("by-ranking")
def by_ranking(found: Stationary, view: BinningView) -> Table:
    table = found.by_ranking
    columns = [
        Column("Factor", table["by"].map(_label)),
        Column("Levels", table["levels"], "whole"),
        Column("Deviance saved", table["deviance_saved"], "tenth"),
        Column("Matters", np.where(table["matters"], "Yes", "No")),
    ]
    note = "Deviance saved on held-out policies, when the factor is added to the bins."
    return Table("Other factors, ranked", columns, note)


@section.table("by-levels")
def by_levels(found: Stationary, view: BinningView) -> Table:
    order = {name: at for at, name in enumerate(found.by_ranking["by"])}
    table = found.by_levels.sort_values("by", key=lambda names: names.map(order), kind="stable")
    columns = [
        Column("Factor", table["by"].map(_label)),
        Column("Level", table["level"]),
        *figures(table, "claims", "rate", "q", "amount_rate"),
        Column("Relativity", table["relativity"], "ratio"),
        Column("Low", table["lower"], "ratio"),
        Column("High", table["upper"], "ratio"),
    ]
    note = f"A relativity is actual claims over those that the bins expect. {BOUNDS}"
    return Table("Other factors, by level", columns, note, page_rows=16, withheld=table["withheld"])


@section.table("by-years")
def by_years(found: Stationary, view: BinningView) -> Table:
    factor = view.results.totals.rate_year
    table = found.by_years
    columns = [
        Column("Factor", table["by"].map(_label)),
        Column("Level", table["level"]),
        *year_columns(table, factor),
        *figures(table, "claims", "exposure", "rate", "initial_exposure", "q"),
    ]
    return Table("Other factors, by year", columns, page_rows=32, withheld=table["withheld"])
