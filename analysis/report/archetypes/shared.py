"""What several of the archetype report's sections use."""

from typing import Any

import pandas as pd
import plotnine as p9

from analysis.archetypes.results import ArchetypeResults
from analysis.report.style import GREY, PALETTE, WITHHELD_GREY, look, wrapped
from analysis.report.table import Column
from analysis.report.view import View

Shown = View[ArchetypeResults]


def grid(table: pd.DataFrame, rows: str, columns: str, values: str = "members") -> pd.DataFrame:
    """A long table made wide, in its own order. Rows whose labels are withheld are left out."""
    table = table.dropna(subset=[rows, columns])
    wide = table.pivot(index=rows, columns=columns, values=values)
    return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())


def grid_columns(label: str, wide: pd.DataFrame, form: str | list[str] = "whole") -> list[Column]:
    return [Column(label, wide.index), *(Column(name, wide[name], form) for name in wide)]


def colours(view: View[Any], aesthetic: str = "color", size: float = 0) -> list:
    """An archetype keeps its colour in every picture."""
    names = list(view.results.clusters["archetype"])
    scale = p9.scale_color_manual if aesthetic == "color" else p9.scale_fill_manual
    values = dict(zip(names, PALETTE)) | {"No cover": GREY, "Withheld": WITHHELD_GREY}
    keys = {"alpha": 1} | ({"size": size} if size else {})
    legend = p9.guide_legend(ncol=3 if max(map(len, names)) > 20 else 5, byrow=True, override_aes=keys)
    order = [*names, "No cover", "Withheld"]
    drawn = scale(values=values, name=" ", limits=lambda seen: sorted(seen, key=order.index))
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
        + look(height + 0.16 * (len(view.results.clusters) // 4))
    )
