"""Current against proposed: the rates in bands, and a year's claims on the policies in force."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.binning.expected import Expected, Totals
from analysis.binning.grid import unit_edges
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.levels import as_levels
from analysis.statistics import divide
from schemas.binning import FACTORS
from schemas.roles import Amount, Count, Exposure, Label, Money, Private, Public, Role, Table, Worked, ratio

# The page's table has about this many bands along a factor, and keeps any edge where the rate jumps so much.
PAGE_BANDS, JUMP = 10, 1.4
_DRAWN_BANDS = 120
_COMPARED: dict[str, Role] = {
    "view": Public("The factor"),
    "level": Label("Its level"),
    "from": Public("The band’s lower edge"),
    "to": Public("The band’s upper edge"),
    "claims": Count("Claims"),
    "exposure": Exposure("Initial exposure for q, and central exposure for a rate"),
    "current_expected": Amount("The claims that the current basis expects"),
    "proposed_expected": Amount("The claims that the proposed basis expects"),
    "actual": ratio("The crude rate", "claims", "exposure"),
    "current": ratio("The current basis’s average rate", "current_expected", "exposure"),
    "proposed": ratio("The proposed basis’s average rate", "proposed_expected", "exposure"),
    "current_stated": Public("The current basis’s rate, if it has just one here"),
    "change": Worked(
        "The change, as a share", lambda rows: divide(rows["proposed_expected"], rows["current_expected"]) - 1
    ),
}
BANDS = Table("Current against proposed, in broad bands", _COMPARED, within="view", band=("from", "to"))
CURVES = replace(BANDS, meaning="Current against proposed, in the proposed basis’s own bands")
IMPACT = Table(
    "A year’s expected claims on the policies in force, by count and by amount",
    {
        "policies": Count("Policies in force that the basis covers"),
        "current_claims": Amount("Claims expected on the current basis"),
        "proposed_claims": Amount("Claims expected on the proposed basis"),
        "largest": Private("The largest policy’s part of the amount"),
        "current_amount": Money("Their amount on the current basis", largest="largest"),
        "proposed_amount": Money("Their amount on the proposed basis", largest="largest"),
    },
)
# The same experience under the "proposed" basis, and under the "current" one if there is one.
Books = dict[str, Expected]


def compare(experience: Experience, books: Books) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Along each factor in the table's own bands; then in broad bands, and by each fixed key."""
    book = books["proposed"]
    table, curves, bands = book.basis, [], []
    for factor in (f for f in FACTORS if f in table.keys or (f == "age" and "issue_age" in table.keys)):
        curves.append(_along(books, factor, _own_bands(book, factor)))
        # A few stray records must not stretch the table: the outer bands take them in.
        low, high = book.spells.bulk(factor, 0)
        usual = curves[-1][(curves[-1]["to"] > low) & (curves[-1]["from"] < high)]
        broad = _along(books, factor, _broad_bands(usual if len(usual) else curves[-1], factor))
        # A wide band's outer edge could be one person's age.
        broad["to"] = broad["to"].mask(broad["to"] > broad["from"].max() + 1, np.inf)
        if len(broad) > 1 and (factor == "age" or broad["from"].min() > curves[-1]["from"].min()):
            broad["from"] = broad["from"].mask(broad["from"] == broad["from"].min(), -np.inf)
        bands.append(broad)
    for key in (key for key in table.keys if key not in (*FACTORS, "issue_age")):
        labels = book.groups.get(key)
        if table.cells[key].dtype.kind == "f" and table.cells[key].nunique() > 1:
            numbers = experience.numbers[key].iloc[book.source]
            labels = as_levels(key, numbers, np.unique(table.cells[key])[1:].tolist())
        if labels is not None:
            levels = labels.cat.categories
            totals = {
                side: each.tabulate({}, labels.array.codes, len(levels)) for side, each in books.items()
            }
            bands.append(_rows(books, totals, {"view": key, "level": levels, "from": np.nan, "to": np.nan}))
    return pd.concat(curves, ignore_index=True), pd.concat(bands, ignore_index=True)


def _along(books: Books, factor: str, edges: np.ndarray) -> pd.DataFrame:
    book = books["proposed"]
    top = max(np.ceil(book.spells.extent(factor)[1] - 1e-6), edges[-1] + 1e-3)
    totals = {side: each.tabulate({factor: edges[1:]}) for side, each in books.items()}
    return _rows(
        books, totals, {"view": factor, "level": None, "from": edges, "to": np.append(edges[1:], top)}
    )


def _rows(books: Books, totals: dict[str, Totals], labels: dict[str, object]) -> pd.DataFrame:
    own, table = totals["proposed"], books["proposed"].basis
    rows = pd.DataFrame({f"{side}_expected": each.expected.ravel() for side, each in totals.items()})
    rows["claims"] = own.claims.ravel().astype(int)
    rows["exposure"] = (own.initial_exposure if table.year else own.exposure).ravel()
    if current := books.get("current"):
        stated, mean = (
            np.unique(current.basis.cells[table.measure]),
            divide(rows["current_expected"], rows["exposure"]),
        )
        nearest = stated[np.searchsorted(stated, mean * (1 - 1e-9)).clip(max=len(stated) - 1)]
        rows["current_stated"] = np.where(np.isclose(nearest, mean, rtol=1e-9, atol=0), nearest, np.nan)
    return BANDS.worked(rows.assign(**labels)[rows["exposure"] > 0]).filter(list(_COMPARED))


def _own_bands(book: Expected, factor: str) -> np.ndarray:
    years, own = unit_edges(book.spells, factor), book.basis.cuts.get(factor, np.empty(0))
    low, high = book.spells.extent(factor)
    edges = own[(np.append(own[1:], np.inf)[: len(own)] > low + 1e-6) & (own < high - 1e-6)]
    if factor != book.year and not (own % 1 == 0.5).all():
        edges = np.union1d(edges[edges >= years[0]], years)
    return edges if 0 < len(edges) <= _DRAWN_BANDS else years


def _broad_bands(curve: pd.DataFrame, factor: str) -> np.ndarray:
    """Round years, each of the first policy years, and the largest jumps."""
    edges, rates = curve["from"].to_numpy(), curve["proposed"].to_numpy()
    if len(edges) <= PAGE_BANDS + 2:
        return edges
    step = next(step for step in (1, 2, 5, 10, 20, 50, 1000) if np.ptp(edges) / step < PAGE_BANDS - 3)
    # Years of age nearest birthday begin at the half.
    years = edges + 0.5 * (edges[-1] % 1 == 0.5 and factor == "age")
    usual = (years % step == 0) | np.isin(years, [1, 2] if factor == "duration" else [])
    jumps = np.abs(np.diff(np.log(rates.clip(1e-12)), prepend=np.inf))
    largest = np.argsort(-jumps, kind="stable")[: PAGE_BANDS // 2 + 1]
    return np.union1d(edges[usual], edges[largest[jumps[largest] > np.log(JUMP)]])


def impact(experience: Experience, books: Books) -> pd.DataFrame:
    """Over the year after each policy was last seen, with no other decrement."""
    rows = np.flatnonzero(experience.spells["in_force"])
    if not len(rows):
        return pd.DataFrame(columns=list(IMPACT.columns))
    now = Spells.from_frame(experience.spells).take(rows)
    next_year, found = replace(now, start=now.stop, stop=now.stop + 1), dict[str, float]()
    for side, studied in books.items():
        book = Expected.of(experience, studied.basis).on(next_year, rows)
        expected = book.by_spell["expected"].to_numpy()
        chance = expected.clip(max=1) if book.year else -np.expm1(-expected)
        found |= {
            "policies": int(np.count_nonzero(book.by_spell["exposure"])),
            f"{side}_claims": chance.sum(),
        }
        if book.amount is not None:
            found[f"{side}_amount"] = chance @ book.amount
            found["largest"] = max(found.get("largest", 0), (chance * book.amount).max())
    return pd.DataFrame([found]).filter(list(IMPACT.columns))
