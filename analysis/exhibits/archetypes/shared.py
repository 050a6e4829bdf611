"""What several of the archetype report's sections use."""

from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.section import View
from analysis.exhibits.style import BLUE, GREY, ORANGE, PALETTE, RED, look
from analysis.exhibits.text import when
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


def costliest(view: Shown) -> str:
    """Of the archetypes with enough members to show, if there is one."""
    rows = view.results.clusters.head(view.results.selection.k)
    return str([rows["archetype"].iloc[-1], *rows.dropna(subset="members")["archetype"]][-1])


def times(relativity: float) -> str:
    """As a table prints it."""
    figure = significant(relativity).item()
    return f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}"


def grid(table: pd.DataFrame, rows: str, columns: str, values: str = "members") -> pd.DataFrame:
    """A long table made wide, in its own order. Rows whose labels are withheld are left out."""
    table = table.dropna(subset=[rows, columns])
    wide = table.pivot(index=rows, columns=columns, values=values)
    return wide.reindex(index=table[rows].unique(), columns=table[columns].unique())


def palette(view: Shown) -> dict[str, str]:
    """A colour follows from the name that a profile earned, so it lasts from one edition to the next."""
    rows = view.results.clusters
    chosen = {name: COLOURS[name] for name in rows["profile_name"] if name in COLOURS}
    for name in sorted(set(rows["profile_name"]) - set(chosen)):
        wanted = np.roll(_DISTINCT, crc32(name.encode()) % len(_DISTINCT)).tolist()
        chosen[name] = next(colour for colour in [*wanted, *PALETTE[::-1]] if colour not in chosen.values())
    return {name: chosen[earned] for name, earned in zip(rows["archetype"], rows["profile_name"])}


def by_archetype(view: Shown, height: float, aesthetic: str = "color", **keys: float) -> list[Any]:
    """A plot's colours, its legend, and a look that has room for it. `keys` are the legend's marks."""
    values = palette(view)
    # About 105 characters fit across the page, and a key takes 6.
    across = max(105 // (max(map(len, values)) + 6), 1)
    scale = p9.scale_color_manual if aesthetic == "color" else p9.scale_fill_manual
    legend = p9.guide_legend(ncol=across, byrow=True, override_aes={"alpha": 1} | keys)
    return [
        scale(values=values, name=" ", limits=lambda seen: sorted(seen, key=list(values).index)),
        p9.guides(**{aesthetic: legend}),
        look(height + 0.22 * ((len(values) - 1) // across)),
    ]
