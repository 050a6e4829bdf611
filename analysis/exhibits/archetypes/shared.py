"""What several of the archetype report's sections use."""

from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.section import View
from analysis.exhibits.style import BLUE, GREY, INK, ORANGE, PALETTE, RED, WITHHELD_GREY, look, wrapped
from analysis.exhibits.table import Column
from analysis.exhibits.text import opening, rate, spelled, when
from analysis.inputs.encounters.period import Period
from analysis.rating.study import ArchetypeResults
from analysis.statistics import significant

Shown = View[ArchetypeResults]
COLOURS = {
    "Healthy": BLUE,
    "Chronic-Maintenance": ORANGE,
    "Heavy-Use": RED,
    "Light Use": "#56b4e9",
    "Moderate Use": "#009e73",
    SHORT_HISTORY: GREY,
}
# The rest of the palette's colours that cannot be mistaken for those.
_DISTINCT = ["#cc79a7", "#332288", "#999933", "#882255", "#117733", "#ddcc77", "#661100"]


def years(view: Shown) -> list[str]:
    """The profile year, the next, and the one that is priced, as 2024 or 2023/24."""
    period = Period.of(view.settings.year)
    first, straddles = period.start.year, period.last_day.year > period.start.year
    return [f"{year}{when(straddles, f'/{(year + 1) % 100:02}')}" for year in range(first, first + 3)]


def spending(view: Shown) -> pd.DataFrame:
    """Each class's members and mean capped cost, and its shares of the book."""
    rows, members = view.results.clusters.set_index("archetype"), view.results.membership.members
    shares = {
        "member_share": rows["members"] / members,
        "cost_share": rows["capped_allowed"] / view.results.groups.capped_total,
    }
    return rows[["members"]].assign(mean_cost=rows["capped_mean"], **shares)


def costliest(view: Shown) -> str:
    """Of the archetypes with enough members to show, if there is one."""
    rows = view.results.clusters.head(view.results.selection.k)
    return str([rows["archetype"].iloc[-1], *rows.dropna(subset="members")["archetype"]][-1])


def money(view: Shown, amount: float) -> str:
    """To three figures, so that the exact copy adopts what the published one does."""
    sign, amount = view.study.currency or "", significant(amount).item()
    figure = f"{amount / 1e6:,.10g} million" if amount >= 1e6 else rate(amount)
    return f"{sign}{' ' * sign[-1:].isalpha()}{figure}"


def figures(label: str, values: Any) -> Column:
    """Three figures, and at most two decimals. Both copies of a report then adopt the same."""
    values = significant(values)
    sizes = [abs(values) >= 100, abs(values) >= 10]
    return Column(label, values, np.select(sizes, ["whole", "tenth"], "ratio").tolist())


def times(relativity: float) -> str:
    return figures("", [relativity]).shown()[0]


def amounts(view: Shown, label: str, values: Any) -> Column:
    return figures(in_money(view, label), values)


def interval_columns(rows: pd.DataFrame, label: str, name: str, prefix: str = "") -> list[Column]:
    labels = {name: label, f"{prefix}lower": "Low", f"{prefix}upper": "High"}
    return [figures(heading, rows[column]) for column, heading in labels.items()]


def in_money(view: View[Any], label: str) -> str:
    return f"{label} ({view.study.currency})" if view.study.currency else label


def rare_services(view: Shown) -> str:
    if not (number := view.results.features["feature"].isna().sum()):
        return ""
    verb = "is" if number == 1 else "are"
    return f"{opening(spelled(number, 'service'))} with under {view.min_cell} users {verb} not shown."


def grid(table: pd.DataFrame, rows: str, columns: str, values: str = "members") -> pd.DataFrame:
    """A long table made wide, in its own order. Rows whose labels are withheld are left out."""
    table = table.dropna(subset=[rows, columns])
    wide = table.pivot(index=rows, columns=columns, values=values)
    return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())


def grid_columns(label: str, wide: pd.DataFrame, form: str | list[str] = "whole") -> list[Column]:
    return [Column(label, wide.index), *(Column(name, wide[name], form) for name in wide)]


def palette(view: View[Any]) -> dict[str, str]:
    """A colour follows from the name that a profile earned, so it lasts from one edition to the next."""
    rows = view.results.clusters
    chosen = {name: COLOURS[name] for name in rows["profile_name"] if name in COLOURS}
    for name in sorted(set(rows["profile_name"]) - set(chosen)):
        wanted = np.roll(_DISTINCT, crc32(name.encode()) % len(_DISTINCT)).tolist()
        chosen[name] = next(colour for colour in [*wanted, *PALETTE[::-1]] if colour not in chosen.values())
    return {name: chosen[earned] for name, earned in zip(rows["archetype"], rows["profile_name"])}


def _legend_columns(view: View[Any]) -> int:
    """As many as fit across the page, with room for each one's key."""
    widths = [len(name) + 6 for name in [*view.results.clusters["archetype"], "No cover", "Withheld"]]
    fitting = [n for n in range(2, 8) if all(sum(widths[at : at + n]) <= 105 for at in range(len(widths)))]
    return max(fitting, default=1)


def legend_height(view: View[Any]) -> float:
    """The inches that a legend needs beyond its first row."""
    return 0.22 * (len(view.results.clusters) // _legend_columns(view))


def colours(view: View[Any], aesthetic: str = "color", size: float = 0) -> list:
    values = palette(view) | {SHORT_HISTORY: GREY, "No cover": INK, "Withheld": WITHHELD_GREY}
    scale = p9.scale_color_manual if aesthetic == "color" else p9.scale_fill_manual
    keys = {"alpha": 1} | ({"size": size} if size else {})
    legend = p9.guide_legend(ncol=_legend_columns(view), byrow=True, override_aes=keys)
    drawn = scale(values=values, name=" ", limits=lambda seen: sorted(seen, key=list(values).index))
    return [drawn, p9.guides(**{aesthetic: legend})]


def stacked_shares(view: View[Any], shares: pd.DataFrame, height: float) -> p9.ggplot:
    """A bar for each row of `shares`, split by its columns. A blank share is a withheld one."""
    rest = (1 - shares.sum(axis=1)).where(shares.isna().any(axis=1))
    shares = shares.assign(Withheld=rest).rename_axis(index="bar", columns=None)
    table = shares.melt(var_name="part", ignore_index=False).reset_index().query("value > 0")
    table["part"] = pd.Categorical(table["part"], shares.columns).remove_unused_categories()
    return (
        p9.ggplot(table, p9.aes("bar", "value", fill="part"))
        + p9.geom_col(position=p9.position_fill(reverse=True), width=0.75, color="white", size=0.3)
        + p9.scale_x_discrete(limits=list(shares.index)[::-1], labels=lambda names: wrapped(names, 28))
        + p9.scale_y_continuous(labels=lambda values: [f"{share:.0%}" for share in values], expand=(0.02, 0))
        + colours(view, "fill")
        + p9.coord_flip()
        + look(height + legend_height(view))
    )
