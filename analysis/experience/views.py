"""Actual against expected, by count and by amount, in each view of the book. The views decide nothing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.bins.clusters import ClaimClusterer
from analysis.bins.columns import ACTUAL_TO_EXPECTED, AMOUNTS, BAND, CLAIMS, YEARLY, deviance, dispersion
from analysis.experience.adjustments import factor_of_each
from analysis.experience.cells import OUTER_CLAIMS, SIZE, Cells, Direction
from analysis.experience.proposal import Adopted
from analysis.experience.review import Review
from analysis.experience.shapes import Shapes
from analysis.experience.walk import Walk
from analysis.results import Answer
from analysis.statistics import divide, poisson_interval
from schemas.roles import BOOK, Amount, Count, Estimate, Exposure, Label, Private, Public, Table, ratio

WHOLE, FACTOR, EXPERT, BY = "whole", "factor", "expert", "by"
ALL, JUDGED = "all", "judged"
# With fewer claims than this, the level is known no better than to 15%.
VAGUE_CLAIMS = 170
_MOST_BANDS, _USUAL_DURATIONS = 12, (1, 2, 3, 5, 10, 15, 20, 30, 40)
# A picture's cluster bins have about this many claims each, within these numbers of bins.
_CLAIMS_A_BIN, _DRAWN_BINS = 80, (4, 30)

_PROPOSED = {
    "proposed_expected": Amount("The claims that the proposed basis expects"),
    "proposed_ratio": ratio(
        "Those over the claims that the current basis expects", "proposed_expected", "expected"
    ),
}
ACTUAL_EXPECTED = Table(
    "Actual against expected in each view. Only calendar years and the view ‘all’ count what is set aside",
    {
        "kind": Public(f"{WHOLE}, {FACTOR}, {EXPERT} (the expert’s bands), {SIZE} or {BY}"),
        "view": Public(f"The direction; or for the whole book, {ALL} or {JUDGED}"),
        "level": Private("The level or band, in words"),
        "label": Label("The level of a ‘by’ factor"),
        **BAND,
        "spells": Count("Policy rows, for a ‘by’ factor"),
        "exposure": Private("Central exposure, in years"),
        **ACTUAL_TO_EXPECTED,
        "misfit": Public("Whether it departs from the overall level", of="claims"),
        **_PROPOSED,
        "claim_amount": AMOUNTS["claim_amount"],
        "expected_amount": Private("The amount that the basis expects"),
        "amount_ratio": Estimate("Actual over expected, by amount"),
        "amount_lower": Estimate("Its 95% interval’s start"),
        "amount_upper": Estimate("Its 95% interval’s end"),
    },
    within=("kind", "view"),
    band=("from", "to"),
)
RATIO_BINS = Table(
    "Cluster bins along each direction. With no basis, the claims expected are those of the graduated rate",
    {
        "view": Public("The direction"),
        **BAND,
        **ACTUAL_TO_EXPECTED,
        **_PROPOSED,
        "exposure": Exposure("Initial exposure for q, and central exposure for a rate"),
        "actual": ratio("The crude rate", "claims", "exposure"),
        "current": ratio("The average rate that is expected", "expected", "exposure"),
        "proposed": ratio("The proposed basis’s average rate", "proposed_expected", "exposure"),
    },
    within="view",
    band=("from", "to"),
)
CELLS = Table(
    "The table of cells, stored as Parquet: lower edges and levels, then the sums in each",
    {
        "covered": Private("Whether the basis has a rate for it"),
        "judged": Private("Whether it is covered, and not set aside"),
        **{name: Private(YEARLY[name].meaning) for name in ("exposure", "initial_exposure", *CLAIMS)},
        "expected": Private("The claims that the basis expects; with no basis, the graduated base table"),
        "variance": Private("Their variance, if each policy claimed by itself"),
        "lives": Private("The claims as the model counts them, which is by lives"),
        "expected_lives": Private("The same for those expected, allowing for any season or swing"),
        "claim_amount": Private(AMOUNTS["claim_amount"].meaning),
        "expected_amount": Private("The amount that is expected"),
        "amount_variance": Private("Its variance, if each policy claimed by itself"),
    },
    shown="never",
    others=Private("A band’s lower edge, or a level"),
)


@dataclass(frozen=True)
class BasisFit(Answer):
    """The page takes its figures from the rows of `actual_expected` for the whole book."""

    stored_under = "basis"
    measure: Annotated[str, Public("Whether the basis gives q or a rate")]
    claims: Annotated[float, Private("The claims that the basis covers, with nothing set aside")]
    expected: Annotated[float, Private("Those that it expects")]
    ratio: Annotated[float, Private("Actual over expected, with nothing set aside")]
    lower: Annotated[float, Private("Its 95% interval’s start")]
    upper: Annotated[float, Private("Its 95% interval’s end")]
    amount_ratio: Annotated[float | None, Private("The same by amount")]
    judged_ratio: Annotated[float, Private("Actual over expected, without what is set aside")]
    judged_amount_ratio: Annotated[float | None, Private("The same by amount")]
    shape_fits: Annotated[bool, Public("Whether one level serves the whole book")]
    driven_by: Annotated[list[str], Public("What the proposed factors go by, the clearest first")]
    missed_in: Annotated[list[str], Public("Those, then the views that echo them")]
    is_vague: Annotated[bool, Public("Whether the claims are too few to confirm a basis")]
    has_gaps: Annotated[bool, Public("Whether any experience has no rate in the basis")]
    claims_outside: Annotated[int, Count("Claims that the basis does not cover")]
    share_outside: Annotated[float, Estimate("The share of exposure not covered", of=BOOK, step=0.001)]
    actual_expected: Annotated[pd.DataFrame, ACTUAL_EXPECTED]

    def whole(self, view: str) -> pd.Series:
        """The row for the whole book: ALL of its experience, or what is JUDGED."""
        rows = self.actual_expected
        return rows[(rows["kind"] == WHOLE) & (rows["view"] == view)].iloc[0]


@dataclass(frozen=True)
class Compared(Answer):
    ratio_bins: Annotated[pd.DataFrame, RATIO_BINS]
    cells: Annotated[pd.DataFrame, CELLS]


@dataclass(frozen=True)
class Views:
    """`every` has all the cells, and `judged` marks those of the review."""

    walk: Walk
    every: Cells
    judged: np.ndarray
    review: Review
    adopted: Adopted

    @cached_property
    def _covered(self) -> Cells:
        """The cells that the basis covers, with the claims that the proposal expects."""
        cells = self.every.where(self.every.covered)
        factors = factor_of_each(cells, self.adopted.blocks + self.adopted.folded)
        return replace(cells, sums=cells.sums.assign(proposed_expected=cells.sums["expected"] * factors))

    @cached_property
    def _sums(self) -> dict[str, pd.DataFrame]:
        """Along each direction, in the cells that are judged."""
        cells = self._covered.where(self.judged[self.every.covered])
        return {name: cells.along(name) for name in cells.directions}

    def _rows(
        self, name: str, starts: np.ndarray | None = None, sums: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """A row for each level; or for each run of bands, given the first band of each but the first."""
        each, sums = self.every.directions[name], self._sums[name] if sums is None else sums
        if each.labels:
            rows = sums.assign(
                label=each.labels, spells=np.bincount(self.walk.scope.experience.groups[name].cat.codes)
            )
        else:
            starts = np.arange(len(each)) if starts is None else np.union1d([0], starts).astype(int)
            rows = sums.drop(columns="spells").groupby(np.searchsorted(starts, sums.index, "right") - 1).sum()
            low, high = self._ends(each, sums["expected"].to_numpy())
            edges = [low, *each.edges[starts[1:]], high]
            rows["from"], rows["to"] = edges[:-1], edges[1:]
        rows = rows.assign(view=name, variance_ratio=self.walk.scope.variance_ratio)
        return rows[(rows["claims"] > 0) | (rows["exposure"] > 0)]

    def _ends(self, direction: Direction, expected: np.ndarray) -> tuple[float, float]:
        """An outer edge that few policies reach would be one person's, so it is left open."""
        edges, reached = direction.edges, expected >= OUTER_CLAIMS / 4
        top = np.floor(edges[-1]) + 1 if direction.key != "amount" else np.inf
        return edges[0] if reached[0] or edges[0] == 0 else -np.inf, top if reached[-1] else np.inf

    def _broad(self, name: str) -> np.ndarray | None:
        """A few customary bands, and those of the factors where they are few."""
        each = self.every.directions[name]
        if each.labels:
            return None
        usual = Shapes.of(self._covered if name == "calendar" else self.review.cells, name).edges
        if name == "calendar":
            years = np.append(0, usual[each.edges[usual] % 1 == 0])[::-1]
            each_band = 1 + (len(years) - 1) // _MOST_BANDS
            return years[each_band - 1 :: each_band]
        # Years of age nearest birthday begin at the half.
        edges = each.edges[usual] + 0.5 * (name == "age" and each.edges[-1] % 1 == 0.5)
        if each.key == "amount" and len(usual) > 6:
            usual = usual[np.isin((edges / 10 ** np.floor(np.log10(edges))).round(1), (1, 2, 5))][-7:]
        elif len(usual) >= _MOST_BANDS:
            width = next((step for step in (0.5, 1, 2, 5) if np.ptp(edges) <= 7 * step), 10)
            usual = usual[
                np.isin(edges, _USUAL_DURATIONS) if name == "duration" and width > 1 else edges % width == 0
            ]
        own = [b.starts[b.names.index(name)] for b in self.adopted.blocks if name in b.names]
        own = [starts for starts in own if len(starts) <= _MOST_BANDS // 2]
        return np.unique(np.concatenate([usual, *own]))

    def _clustered(self, name: str) -> np.ndarray | None:
        """The first band of each cluster bin."""
        each, claims = self.every.directions[name], self._sums[name]["claims"].to_numpy()
        if np.count_nonzero(claims) < 2:
            return None
        bands, lives = np.flatnonzero(claims), claims.sum() / self.walk.scope.variance_ratio
        count = int(np.clip(lives // _CLAIMS_A_BIN, *_DRAWN_BINS))
        bins = ClaimClusterer(each.centres[bands, None], claims[bands]).bins(count)
        # Exposure goes to the nearest claim.
        return np.asarray(((bands[:-1] + bands[1:] + 1) // 2)[np.diff(bins) != 0])

    def _marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Where the shape misses, marks the rows that are off the level, materially and beyond chance."""
        settings = self.walk.scope.settings
        levelled = rows["expected"] * rows["claims"].sum() / max(rows["expected"].sum(), 1e-12)
        gap = deviance(rows["claims"].to_numpy(), levelled.to_numpy()).clip(0) / dispersion(rows)
        far = (rows["claims"] - levelled).abs() > settings.materiality * levelled
        beyond_chance = chdtrc(1, gap) * len(rows) < settings.false_alarm
        return rows.assign(misfit=far & beyond_chance & bool(self.adopted.terms))

    def actual_expected(self) -> pd.DataFrame:
        scope, directions, tables = self.walk.scope, self.every.directions, []
        for view, sums in ((ALL, self._covered.sums), (JUDGED, self._sums["duration"])):
            tables.append(sums.sum().drop("spells").to_frame().T.assign(kind=WHOLE, view=view, misfit=False))
        for name, each in directions.items():
            kind = BY if each.labels else SIZE if each.key == "amount" else FACTOR
            sums = self._covered.along(name) if name == "calendar" else None
            tables.append(self._marked(self._rows(name, self._broad(name), sums)).assign(kind=kind))
        for name, lower in scope.expert_edges.items():
            # An annual q says nothing of part of its year, so an edge moves to the nearest of the cells’.
            starts = np.abs(directions[name].edges[:, None] - lower).argmin(axis=0)
            tables.append(self._marked(self._rows(name, starts[1:])).assign(kind=EXPERT))
        table = pd.concat(tables, ignore_index=True)
        table = table.reindex(columns=[*dict.fromkeys([*ACTUAL_EXPECTED.columns, *table, "amount_variance"])])
        table = ACTUAL_EXPECTED.worked(table.assign(variance_ratio=scope.variance_ratio))
        # By amount, the interval is that of a count of claims of one typical size.
        size = divide(table["amount_variance"], table["expected_amount"]) * scope.amount_variance_ratio
        table["amount_ratio"] = divide(table["claim_amount"], table["expected_amount"])
        interval = poisson_interval(table["claim_amount"] / size, table["expected_amount"] / size)
        table["amount_lower"], table["amount_upper"] = interval
        table["level"] = table.apply(_in_words, axis=1)
        return table[list(ACTUAL_EXPECTED.columns)]

    def basis_fit(self) -> BasisFit:
        views, outside = self.actual_expected(), ~self.every.covered
        every, judged, terms = views.iloc[0], views.iloc[1], self.adopted.terms
        drivers = self.adopted.drivers + ["calendar"] * self.adopted.at_recent_level
        exposure, has_amounts = self.every.sums["exposure"].to_numpy(), every["expected_amount"] > 0
        return BasisFit(
            measure=self.review.basis.measure,
            **every[["claims", "expected", "ratio", "lower", "upper"]],
            amount_ratio=every["amount_ratio"] if has_amounts else None,
            judged_ratio=judged["ratio"],
            judged_amount_ratio=judged["amount_ratio"] if has_amounts else None,
            shape_fits=not terms,
            driven_by=drivers,
            missed_in=list(dict.fromkeys([*drivers, *views["view"][views["misfit"]]])),
            is_vague=max(self.review.model.claims.sum(), self.review.model.expected.sum()) < VAGUE_CLAIMS,
            has_gaps=bool(outside.any()),
            claims_outside=int(self.every.sums["claims"].to_numpy()[outside].sum()),
            share_outside=exposure[outside].sum() / exposure.sum(),
            actual_expected=views,
        )

    def compared(self) -> Compared:
        ordered = [name for name, each in self.every.directions.items() if not each.labels]
        rows = pd.concat(self._rows(name, self._clustered(name)) for name in ordered)
        rows["exposure"] = rows["initial_exposure" if self.review.basis.year else "exposure"]
        cells = self.every.frame().assign(judged=self.judged)
        return Compared(RATIO_BINS.worked(rows)[list(RATIO_BINS.columns)], cells)


def _in_words(row: pd.Series) -> str:
    if row["kind"] in (WHOLE, BY):
        return str(row["label"] if row["kind"] == BY else row["view"])
    low, high = (f"{row[end]:,.10g}" if row["kind"] == SIZE else f"{row[end]:g}" for end in BAND)
    return f"{low} and over" if high == "inf" else f"Under {high}" if low == "-inf" else f"{low} to {high}"
