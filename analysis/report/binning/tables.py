"""The binning report's tables."""

import numpy as np
import pandas as pd

from analysis.report.binning import verdicts
from analysis.report.binning.view import FACTOR_NAMES, ReportView
from analysis.report.disclosure import withhold
from analysis.report.table import Column, Table
from analysis.report.text import opening, when

_COLUMNS = {
    "claims": ("Claims", "whole"),
    "exposure": ("Exposure (years)", "whole"),
    "rate": ("Rate", "rate"),
    "lower": ("Low", "rate"),
    "upper": ("High", "rate"),
    "initial_exposure": ("Initial exposure", "whole"),
    "q": ("Annual probability", "rate"),
    "amount_rate": ("Rate by amount", "rate"),
    "credibility": ("Credibility", "whole percent"),
}
_BOUNDS = "Low and high bound a 95% interval."


def _figures(table: pd.DataFrame, names: list[str], hidden: np.ndarray) -> list[Column]:
    # Late entrants can make claims outnumber initial exposure, and that is no probability.
    table = table.assign(q=table["q"].where(table["q"] <= 1)) if "q" in table else table
    thin = "exposure" in table and table["exposure"].median() < 100
    return [
        Column(
            _COLUMNS[name][0],
            table[name],
            "tenth" if thin and "exposure" in name else _COLUMNS[name][1],
            hidden,
        )
        for name in names
        if name in table
    ]


def _regions(view: ReportView, table: pd.DataFrame) -> list[str]:
    return [
        opening(view.region(row).replace(" to ", "\N{EN DASH}").replace(" and ", ", "))
        for row in table.itertuples()
    ]


def _grid_labels(
    view: ReportView, table: pd.DataFrame, hidden: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Drops the rows that few policies reach, since even their labels would tell of one person."""
    kept = ~view.small(table["spells"]) & (table["spells"] > 0)
    return table[kept], hidden[kept]


def features(view: ReportView) -> Table | None:
    if (table := view.results.features).empty:
        return None
    hidden = view.small(table["claims"])
    columns = [
        Column("Where", _regions(view, table)),
        Column("Kind", table["direction"].map({"high": "Spike", "low": "Dip"})),
        *_figures(table, ["claims", "rate", "lower", "upper"], hidden),
        Column("Around it", table["surrounding_rate"], "rate", hidden),
        Column("Excess claims", table["excess_claims"], "signed", hidden),
        Column("Unit bins show", table["unit_rate"], "rate", view.small(table["unit_claims"])),
    ]
    return Table("Features", columns, f"{_BOUNDS} Around it is the rate that the trend implies there.")


def years(view: ReportView) -> Table:
    factor = view.summary["rate_year"]
    table, hidden = _grid_labels(view, view.results.years, view.hidden_rows(view.results.years))
    figures = _figures(table, ["claims", "exposure", "rate", "initial_exposure", "q", "amount_rate"], hidden)
    note = (
        "Initial exposure runs each claim on to the end of its year."
        + when((table["q"] > 1).any(), " Where claims outnumber it, there is no probability.")
        + when(len(table) < len(view.results.years), " Years that few policies reach are left out.")
    )
    return Table(
        "Experience by year",
        [Column(opening(FACTOR_NAMES[factor]), [f"{y:.0f} to {y + 1:.0f}" for y in table[factor]]), *figures],
        note,
        page_rows=30,
    )


def league(view: ReportView) -> Table:
    table = view.results.evenness.merge(view.results.league, how="outer").set_index("method")
    table = table.loc[[method for method in view.methods if method in table.index]]
    columns = [
        Column("Method", [view.methods[method] for method in table.index]),
        Column("Bins", table["bins"].fillna(1), "whole"),
        Column("Deviance saved", table["deviance_saved"], "whole"),
        Column("Variation in claims", table["claims_variation"], "whole percent"),
        Column("Variation in exposure", table["exposure_variation"], "whole percent"),
        Column("Bins with under 30 claims", table["share_thin"], "whole percent"),
    ]
    note = (
        "Deviance saved is on held-out policies, against one flat rate: more is better, "
        "and below zero is worse than no bins at all. "
        "Variation is the standard deviation between bins over the mean."
    )
    return Table(
        "Methods compared",
        columns,
        note,
        [(list(table.index).index(verdicts.winner(view)), at) for at in range(len(columns))],
    )


def bins(view: ReportView) -> Table:
    table = view.results.bins
    hidden = view.hidden_rows(table)
    several = len(view.active) > 1
    places = Column("Where", _regions(view, table), hidden=hidden & several)
    columns = [
        Column("Bin", table["bin"], "whole"),
        places,
        *_figures(
            table, ["claims", "exposure", "rate", "lower", "upper", "credibility", "amount_rate"], hidden
        ),
    ]
    note = f"{_BOUNDS} Full credibility takes {view.summary['limits']['full_credibility']:,} claims." + when(
        several, " Ranges hold the middle 90% of a bin’s claims."
    )
    place = table["rate"].mask(hidden).rank(method="first")
    extremes = np.minimum(place, place.max() + 1 - place).fillna(np.inf).to_numpy()
    return Table("Bins", columns, note, page_rows=36, priority=("the highest and lowest rates", extremes))


def candidates(view: ReportView) -> Table | None:
    table = view.results.candidates
    if (table := table[table["verdict"] != "Holds"]).empty:
        return None
    columns = [
        Column("Where", _regions(view, table)),
        Column("Looked", table["direction"].str.title()),
        Column("Why it is not listed", table["verdict"]),
    ]
    return Table("Candidates set aside", columns, page_rows=15)


def _actual_to_expected(title: str, places: list[str], table: pd.DataFrame, hidden: np.ndarray) -> Table:
    columns = [
        Column("Where", places),
        Column("Actual", table["claims"], "whole", hidden),
        Column("Expected", table["expected"], "tenth", hidden),
        *(
            Column(label, table[name], "whole percent", hidden)
            for name, label in (("ratio", "Ratio"), ("lower", "Low"), ("upper", "High"))
        ),
        Column("Shape", np.where(table["misfit"], "Misses", "Fits"), hidden=hidden),
    ]
    return Table(
        title,
        columns,
        _BOUNDS,
        [(int(row), at) for row in np.flatnonzero(table["misfit"] & ~hidden) for at in (3, 6)],
        page_rows=26,
        priority=(
            "the misses, then the largest",
            np.lexsort([-table["expected"], ~table["misfit"], hidden]).argsort(),
        ),
    )


def basis_cells(view: ReportView) -> Table | None:
    if not view.summary["basis"]:
        return None
    table, hidden = _grid_labels(view, view.results.basis_cells, view.hidden_rows(view.results.basis_cells))
    return _actual_to_expected(
        "Basis, by its own cells",
        [opening(verdicts.cell(view, row)) for _, row in table.iterrows()],
        table,
        hidden,
    )


def basis_bins(view: ReportView) -> Table | None:
    if not view.summary["basis"]:
        return None
    table = view.results.basis_bins
    hidden = withhold(table["claims"], view.min_cell, view.hidden_rows(view.results.bins))
    places = [
        f"Bin {at}" if h and len(view.active) > 1 else place
        for at, h, place in zip(table["bin"], hidden, _regions(view, view.results.bins))
    ]
    return _actual_to_expected("Basis, by cluster bins", places, table, hidden)


def by_ranking(view: ReportView) -> Table | None:
    if (table := view.results.by_ranking).empty:
        return None
    columns = [
        Column("Factor", table["by"].map(verdicts.label)),
        Column("Levels", table["levels"], "whole"),
        Column("Deviance saved", table["deviance_saved"], "tenth"),
        Column("Matters", np.where(table["matters"], "Yes", "No")),
    ]
    return Table(
        "Other factors, ranked",
        columns,
        "Deviance saved on held-out policies, when the factor is added to the bins.",
    )


def _hidden_levels(view: ReportView, table: pd.DataFrame) -> np.ndarray:
    return np.concatenate([view.hidden_rows(group) for _, group in table.groupby("by", sort=False)])


def by_levels(view: ReportView) -> Table | None:
    if (table := view.results.by_levels).empty:
        return None
    hidden = _hidden_levels(view, table)
    # A level that few policies have could name one of them.
    levels = Column("Level", table["level"], hidden=view.small(table["spells"]))
    relativity = [
        Column(label, table[name], "ratio", hidden)
        for name, label in (("relativity", "Relativity"), ("lower", "Low"), ("upper", "High"))
    ]
    columns = [
        Column("Factor", table["by"].map(verdicts.label)),
        levels,
        *_figures(table, ["claims", "rate", "q", "amount_rate"], hidden),
        *relativity,
    ]
    return Table(
        "Other factors, by level",
        columns,
        f"A relativity is actual claims over those that the bins expect. {_BOUNDS}",
    )


def by_years(view: ReportView) -> Table | None:
    if (table := view.results.by_years).empty:
        return None
    factor, levels, masks = view.summary["rate_year"], view.results.by_levels, []
    hidden_levels = pd.Series(_hidden_levels(view, levels), pd.MultiIndex.from_frame(levels[["by", "level"]]))
    for name, group in table.groupby("by", sort=False):
        claims, spells = (
            view.grid(group, "level", factor, values).fillna(0) for values in ("claims", "spells")
        )
        already = withhold(spells, view.min_cell, hidden_levels[name][claims.index].to_numpy())
        already |= claims.columns.isin(view.results.years[factor][view.hidden_rows(view.results.years)])
        mask = withhold(claims, view.min_cell, already)
        masks.append(
            mask[claims.index.get_indexer(group["level"]), claims.columns.get_indexer(group[factor])]
        )
    table, hidden = _grid_labels(view, table, np.concatenate(masks))
    columns = [
        Column("Factor", table["by"].map(verdicts.label)),
        Column("Level", table["level"]),
        Column(opening(FACTOR_NAMES[factor]), [f"{y:.0f} to {y + 1:.0f}" for y in table[factor]]),
        *_figures(table, ["claims", "exposure", "rate", "initial_exposure", "q"], hidden),
    ]
    return Table("Other factors, by year", columns, page_rows=32)
