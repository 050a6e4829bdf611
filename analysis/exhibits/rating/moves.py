"""Where each archetype's members were a year later."""

import plotnine as p9

from analysis.archetypes.model import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import grid, grid_columns, stacked_shares
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.style import Figure
from analysis.exhibits.table import Table
from analysis.exhibits.text import Text, listing, percent, when
from analysis.rating.moves import Moves

section = Section("moves")
_KEYS = ("archetype", "next_archetype")


@section.text("moves")
def moves(answer: Moves, view: ForecastView) -> list[Text]:
    rows = answer.transitions.query("archetype == next_archetype").dropna(subset="share")
    rows = rows[rows["archetype"] != SHORT_HISTORY]
    stayed = [f"{percent(row.share)} of {row.archetype}" for row in rows.itertuples()]
    unpaid = when(
        view.results.run_out.incomplete_months,
        "Use is scaled up for run-out, but too few move to a group that turns on one rare service.",
    )
    return [Text(f"A year later, {listing(stayed)} were in the same archetype.", unpaid)] if stayed else []


@section.figure("transitions")
def bars(answer: Moves, view: ForecastView) -> Figure | None:
    (year, following), shares = years(view), grid(answer.transitions, *_KEYS, "share")
    shares = shares[shares.sum(axis=1) > 0]
    if shares.empty:
        return None
    plot = stacked_shares(view, shares, 1.0 + 0.34 * len(shares))
    plot += p9.labs(x=f"In {year}", y=f"Share in each archetype in {following}")
    return Figure(
        plot, f"Stacked bars of the archetype that each group’s members were in during {following}."
    )


@section.table("transitions")
def counts(answer: Moves, view: ForecastView) -> Table:
    (year, following), members = years(view), grid(answer.transitions, *_KEYS)
    note = f"Columns are the archetype in {following}, from the {year} model."
    stayed = [(at, at + 1) for at in range(len(members))]
    return Table("Where members move", grid_columns(f"In {year}", members), note, stayed, withheld=True)
