"""Actual against expected, by count and by amount, in each view of the book."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.binning.columns import ACTUAL_TO_EXPECTED, BAND, CLAIM_AMOUNT, dispersion
from analysis.binning.expected import Expected
from analysis.binning.grid import Cuts, cell_of, unit_edges
from analysis.binning.poisson import deviance, interval
from analysis.binning.scope import Scope
from analysis.statistics import divide
from schemas.roles import Count, Estimate, Label, Private, Public, Table

WHOLE, FACTOR, EXPERT, SIZE, BY = "whole", "factor", "expert", "size", "by"
ALL, JUDGED = "all", "judged"
# A cell misses if it is this far from the overall level, and the claims at stake are this share of them all.
MISS, AT_STAKE = 1.1, 0.005
# The chance, in one table, of a miss that is not there.
FALSE_ALARM = 0.002
# An outer band is joined to its neighbour until it expects this many claims.
THIN, MOST_BANDS = 20, 12
USUAL_DURATIONS = (1, 2, 3, 5, 10, 15, 20, 30, 40)
_SUMS = ["claims", "exposure", "expected", "variance", "claim_amount", "expected_amount", "amount_variance"]
MISFIT = {"misfit": Public("Whether it departs from the overall level", of="claims")}
ACTUAL_EXPECTED = Table(
    "Actual against expected in each view. Only the calendar years and the view ‘all’ count periods left out",
    {
        "kind": Public(f"{WHOLE}, {FACTOR}, {EXPERT} (the expert’s bands), {SIZE} or {BY}"),
        "view": Public(f"The factor; or for the whole book, {ALL} or {JUDGED}"),
        "level": Private("The level or band, in words"),
        "label": Label("The level of a ‘by’ factor"),
        **BAND,
        "spells": Count("Policy rows, for a size band or a ‘by’ factor"),
        "exposure": Private("Central exposure, in years"),
        **ACTUAL_TO_EXPECTED,
        **CLAIM_AMOUNT,
        "expected_amount": Private("The amount that the basis expects"),
        "amount_ratio": Estimate("Actual over expected, by amount"),
        "amount_lower": Estimate("Its 95% interval’s start"),
        "amount_upper": Estimate("Its 95% interval’s end"),
        **MISFIT,
    },
    within=("kind", "view"),
    band=("from", "to"),
)


def mark_misfits(table: pd.DataFrame) -> pd.DataFrame:
    """Adds whether each row departs from the level of them all, beyond chance and by enough to matter."""
    claims, expected = table["claims"].to_numpy(float), table["expected"].to_numpy()
    levelled = expected * claims.sum() / max(expected.sum(), 1e-12)
    far = (claims > MISS * levelled) | (MISS * claims < levelled)
    matters = np.abs(claims - levelled) >= max(AT_STAKE * claims.sum(), 3)
    return table.assign(
        misfit=far & matters & (chdtrc(1, surprise(table)) < FALSE_ALARM / max(len(table), 1))
    )


def surprise(table: pd.DataFrame) -> np.ndarray:
    """Each row's deviance from the level of them all."""
    levelled = table["expected"] * table["claims"].sum() / max(table["expected"].sum(), 1e-12)
    return np.asarray(deviance(table["claims"].to_numpy(float), levelled.to_numpy()) / dispersion(table))


def views(scope: Scope, book: Expected, kept: Expected, breaks: Cuts) -> pd.DataFrame:
    """`breaks` are where the ratio is known to turn sharply."""
    everyone = {ALL: book, JUDGED: kept}
    tables = {
        (WHOLE, name): _by_group(each, np.zeros(len(each.spells), int), 1) for name, each in everyone.items()
    }
    for factor in (factor for factor in ("age", "duration") if factor in book.spells.origin):
        tables[FACTOR, factor] = _along(kept, factor, breaks.get(factor, np.empty(0)))
    if (months := scope.month_edges) is not None:
        # These are judged by their drift alone, since one bad year is no fault of shape.
        tables[FACTOR, "calendar"] = _by_calendar_year(book, int(months[0]), int(np.ceil(months[-1])))
    for name, lower in scope.expert_edges.items():
        edges = _allowed(kept, name, lower)
        tables[EXPERT, name] = mark_misfits(_between(kept, name, np.append(edges, np.inf)))
    if kept.amount is not None and kept.amount.any():
        tables[SIZE, SIZE] = mark_misfits(_by_size(kept, kept.amount))
    for name, column in kept.groups.items():
        levels = _by_group(kept, column.cat.codes.to_numpy(), len(column.cat.categories))
        tables[BY, str(name)] = mark_misfits(levels.assign(label=column.cat.categories)[levels["spells"] > 0])
    table = pd.concat(tables, names=["kind", "view"]).reset_index(["kind", "view"]).reset_index(drop=True)
    table = table.reindex(columns=[*dict.fromkeys([*ACTUAL_EXPECTED.columns, *table])])
    table["misfit"] = table["misfit"].eq(True) & (table["view"] != "calendar")
    table["level"] = [_in_words(row) for _, row in table.iterrows()]
    return _with_amount_ratios(ACTUAL_EXPECTED.worked(table))[list(ACTUAL_EXPECTED.columns)]


def _in_words(row: Any) -> str:
    if row["kind"] in (WHOLE, BY):
        return str(row["label"] if row["kind"] == BY else row["view"])
    low, high = (f"{row[end]:,.10g}" if row["kind"] == SIZE else f"{row[end]:g}" for end in BAND)
    return (
        f"{low} and over" if row["to"] == np.inf else f"Under {high}" if low == "-inf" else f"{low} to {high}"
    )


def _with_amount_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """The interval is that of a count of claims of one typical size, weighted toward the large ones.

    That size is the larger of what the basis implies and what was seen: one claim that is far larger than
    expected must widen the interval, and so must large policies that have not claimed.
    """
    implied = divide(table["amount_variance"], table["expected_amount"])
    size = np.fmax(implied, divide(table["claim_squares"], table["claim_amount"]) * dispersion(table))
    lower, upper = interval(table["claim_amount"] / size, table["expected_amount"] / size)
    ratio = divide(table["claim_amount"], table["expected_amount"])
    return table.assign(amount_ratio=ratio, amount_lower=lower, amount_upper=upper)


def _claim_squares(book: Expected) -> np.ndarray:
    return np.asarray(book.by_spell["claim_amount"] ** 2)


def _by_group(book: Expected, group: np.ndarray, size: int) -> pd.DataFrame:
    spells, largest = book.by_spell, np.zeros(size)
    claimed = spells["claims"].to_numpy() > 0
    np.maximum.at(largest, group[claimed], spells["claim_amount"].to_numpy()[claimed])
    # Leaving a period out cuts a row in two.
    first = np.append(True, np.diff(book.source) != 0)
    sums = {name: spells[name] for name in _SUMS} | {"claim_squares": _claim_squares(book), "spells": first}
    table = pd.DataFrame({name: np.bincount(group, values, size) for name, values in sums.items()})
    return table.assign(largest_claim=largest)


def _between(book: Expected, factor: str, edges: np.ndarray) -> pd.DataFrame:
    cuts = {factor: edges[1:-1]}
    table = pd.DataFrame({name: values[0] for name, values in book.tabulate(cuts)._asdict().items()})
    band = cell_of(book.spells.claims.ends([factor]), cuts)
    table["claim_squares"] = np.bincount(band, _claim_squares(book)[book.spells.claim], len(table))
    table["from"], table["to"] = edges[:-1], edges[1:]
    return table[(table["claims"] > 0) | (table["exposure"] > 0)]


def _allowed(book: Expected, factor: str, edges: np.ndarray) -> np.ndarray:
    """An annual q says nothing of part of its year, so edges move to the nearest of the basis's own."""
    if factor != book.year:
        return edges
    own = book.year_edges()
    return np.unique(own[np.abs(own[:, None] - edges).argmin(axis=0)])


def _not_thin(edges: np.ndarray, places: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The edges that have enough expected claims on both sides."""
    below = np.array([expected[places < edge].sum() for edge in edges])
    return np.asarray(edges[(below >= THIN) & (expected.sum() - below >= THIN)])


def _by_calendar_year(book: Expected, first: int, end: int) -> pd.DataFrame:
    width = int(np.ceil((end - first) / MOST_BANDS))
    return _between(book, "calendar", np.append(first, np.arange(end, first, -width)[::-1]).astype(float))


def _along(book: Expected, factor: str, breaks: np.ndarray) -> pd.DataFrame:
    """In a few customary bands. A feature, or a run of single years that misses, gets a band of its own."""
    lower = book.year_edges() if factor == book.year else unit_edges(book.spells, factor)
    years = mark_misfits(_between(book, factor, np.append(lower, lower[-1] + 1)))
    starts, expected = years["from"].to_numpy(), years["expected"].to_numpy()
    edges = _not_thin(starts, starts, expected)
    if len(edges) >= MOST_BANDS:
        width = next((step for step in (2, 5) if np.ptp(edges) <= 7 * step), 10)
        usual = np.array(USUAL_DURATIONS) if factor == "duration" else np.arange(0, edges[-1] + 1, width)
        edges = np.intersect1d(edges, _allowed(book, factor, usual))
    side = np.sign(years["claims"] / years["claims"].sum() - expected / expected.sum()) * years["misfit"]
    breaks = _allowed(book, factor, breaks)
    edges = np.union1d(edges, breaks[(breaks > starts[0]) & (breaks < years["to"].iloc[-1])])
    if len(turns := starts[1:][np.diff(side) != 0]) <= 6:
        edges = np.union1d(edges, turns)
    # An outer edge that few policies reach would be one person's.
    first = starts[0] if starts[0] == 0 or expected[0] >= THIN / 4 else -np.inf
    last = years["to"].iloc[-1] if expected[-1] >= THIN / 4 else np.inf
    return mark_misfits(_between(book, factor, np.array([first, *edges, last], float)))


def _by_size(book: Expected, amount: np.ndarray) -> pd.DataFrame:
    """Bands start at 1, 2 or 5 times a power of ten."""
    ladder, expected = np.outer(10.0 ** np.arange(-2, 13), [1, 2, 5]).ravel(), book.by_spell["expected"]
    by_rung = np.bincount(np.searchsorted(ladder, amount, "right"), expected, len(ladder) + 1)
    below = by_rung.cumsum()[:-1] / by_rung.sum()
    edges = ladder[(below > 0.1) & (below < 0.995) & (by_rung[1:] > 0)]
    edges = _not_thin(edges, np.append(0, ladder), by_rung)[-7:]
    table = _by_group(book, np.searchsorted(edges, amount, "right"), len(edges) + 1)
    return table.assign(**{"from": [0.0, *edges], "to": [*edges, np.inf]})
