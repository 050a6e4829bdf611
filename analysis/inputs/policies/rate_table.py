"""A table of rates, and how a policy finds its row in it. Keys are bands' lower edges, or labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from schemas.binning import FACTORS
from schemas.fields import fold

MAX_CELLS = 2_000_000
OLDEST_AGE = 120
# Edges that were typed as 0.0833 and 1.0833 are a whole year apart.
_WHOLE = 1e-3


def rate_year(factors: list[str]) -> str:
    """The year over which an annual probability runs."""
    return next(factor for factor in ("duration", "age", "calendar") if factor in factors)


def rises_with_age(ages: pd.Series, rates: pd.Series) -> bool:
    """As mortality does and lapses do not: by over 3% a year, from the youngest adult to the oldest."""
    by_age = rates.groupby(ages).mean().dropna()
    by_age = by_age.loc[20:] if len(by_age.loc[20:]) > 1 else by_age
    return len(by_age) > 1 and by_age.iloc[-1] > by_age.iloc[0] * 1.03 ** (by_age.index[-1] - by_age.index[0])


def regrid(cells: pd.DataFrame, key: str, edges: np.ndarray) -> pd.DataFrame:
    """The same rates in narrower bands: a row is repeated at each of `edges` that falls in its band."""
    own = np.unique(cells[key].dropna())
    finer = np.union1d(own, edges[edges > own[0]])
    if len(finer) == len(own):
        return cells.reset_index(drop=True)
    bands = pd.DataFrame({key: own[np.searchsorted(own, finer, "right") - 1], "_edge": finer})
    merged = cells.merge(bands, "left", key)
    return merged.assign(**{key: merged["_edge"]}).drop(columns="_edge")


@dataclass(frozen=True)
class RateTable:
    """In a select-and-ultimate table, a row has `issue_age` and `duration`, or else `age`."""

    cells: pd.DataFrame
    measure: str
    # The table came by policy_year.
    counts_from_one: bool = False

    @property
    def keys(self) -> list[str]:
        return [name for name in self.cells if name != self.measure]

    @property
    def has_ultimate(self) -> bool:
        return "issue_age" in self.cells and bool(self.cells["issue_age"].isna().any())

    @property
    def factors(self) -> list[str]:
        """The keys that a policy moves through."""
        return ["duration"] if self.has_ultimate else [name for name in FACTORS if name in self.cells]

    @property
    def year(self) -> str | None:
        """The factor over whose years q runs. A force has no year."""
        return rate_year(self.factors) if self.measure == "q" else None

    @cached_property
    def _lookup(self) -> pd.DataFrame:
        """Every cell that a policy can be in, with the `row` of `cells` that gives its rate, or -1."""
        cells = self.cells[self.keys].assign(row=np.arange(len(self.cells)))
        if self.has_ultimate:
            return _select_then_ultimate(cells)
        if {"issue_age", "duration"} <= set(cells) and "age" not in cells:
            # The last select rate would otherwise be held while the life grew older.
            last = cells[cells["duration"] == cells["duration"].max()]
            if rises_with_age(last["issue_age"], self.cells[self.measure][last.index]):
                cells = pd.concat([cells, last.assign(duration=_select_period(cells), row=-1)])
        if self.year:
            # What is left of a band after its whole years is a short band of its own.
            edges = np.unique(cells[self.year])
            ends = edges[:-1] + np.floor(np.diff(edges) + _WHOLE)
            cells = regrid(cells, self.year, ends[edges[1:] - ends > _WHOLE])
        return cells

    @cached_property
    def cuts(self) -> dict[str, np.ndarray]:
        """Band 0 lies below the table. The top band is open."""
        return {factor: np.unique(self._lookup[factor]) for factor in self.factors}

    @cached_property
    def _segments(self) -> pd.DataFrame:
        """Each combination of the keys that stay fixed for a policy."""
        fixed = [key for key in self._lookup if key not in (*FACTORS, "row")]
        return self._lookup[fixed].drop_duplicates(ignore_index=True) if fixed else pd.DataFrame(index=[0])

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of `cells`, or -1, by segment and then by band. A last segment stands for none."""
        shape = (len(self._segments) + 1, *(len(edges) + 1 for edges in self.cuts.values()))
        if np.prod([len(self._segments), *map(len, self.cuts.values())], dtype=float) > MAX_CELLS:
            raise StudyError(f"basis: it spans more than {MAX_CELLS:,} cells, which is the limit.")
        bands = [np.searchsorted(edges, self._lookup[factor]) + 1 for factor, edges in self.cuts.items()]
        rows = np.full(shape, -1)
        rows[(self.segment_of(self._lookup, self._lookup), *bands)] = self._lookup["row"]
        return rows

    def segment_of(self, labels: pd.DataFrame, numbers: pd.DataFrame, name: str = "basis") -> np.ndarray:
        """For policies with these `by` labels, and these amounts and issue ages."""
        # Each key is a digit of one number, in which 0 stands for a value that the table lacks.
        ours, theirs = np.zeros(len(self._segments), int), np.zeros(len(labels), int)
        for key, values in self._segments.items():
            if values.dtype.kind == "f":
                known, codes = np.unique(values, return_inverse=True)
                found = np.searchsorted(known, numbers[key].fillna(-np.inf).to_numpy() + 1e-9, "right")
            else:
                codes, known = pd.factorize(values.astype(str).map(fold))
                column = labels[key].astype("category").array
                found = known.get_indexer(column.categories.map(fold))[column.codes] + 1
                if not found.all():
                    lacking, given = ", ".join(sorted(set(column[found == 0]))), ", ".join(values.unique())
                    raise StudyError(
                        f"{name}: there is no row for {key} = {lacking:.300}. It has {given:.300}."
                    )
            ours, theirs = ours * (len(known) + 1) + codes + 1, theirs * (len(known) + 1) + found
        segment = pd.Index(ours).get_indexer(theirs)
        return np.where(segment < 0, len(ours), segment)

    @cached_property
    def rates(self) -> np.ndarray:
        """Shaped like `rows`, and NaN where the table has no rate."""
        return np.append(self.cells[self.measure].to_numpy(float), np.nan)[self.rows]

    def with_select_period(self, years: float) -> "RateTable":
        """The same rates, with select rows in place of the ultimate ones for a longer time."""
        lookup, ages = self._lookup, self.cells["issue_age"]
        later = lookup[lookup["duration"].between(_select_period(self.cells), years, inclusive="left")]
        later = later[later["issue_age"].isin(ages)]
        rates = self.cells[self.measure].to_numpy()[later["row"]]
        added = later.drop(columns="row").assign(**{self.measure: rates})
        return replace(self, cells=pd.concat([self.cells, added], ignore_index=True))

    def row_of(self, cells: pd.DataFrame) -> np.ndarray:
        """The row that each of these was split from. They have this table's keys, and perhaps finer bands."""
        own = self.cells[self.keys].assign(row=np.arange(len(self.cells)))
        own = pd.concat([self._lookup, own[own["issue_age"].isna()]]) if self.has_ultimate else own
        keys = cells[self.keys].copy()
        for key in keys.select_dtypes(float):
            edges = np.unique(own[key].dropna())
            band = np.searchsorted(edges, keys[key], "right") - 1
            keys[key] = np.where(keys[key].isna(), np.nan, edges[band])
        return keys.merge(own, "left")["row"].to_numpy()

    @cached_property
    def widths(self) -> np.ndarray:
        """Shaped like `rows`: the length of the period that q runs over, a year at most. 0 for a force."""
        if not self.year:
            return np.zeros(self.rows.shape)
        widths = np.diff(self.cuts[self.year], prepend=-np.inf, append=np.inf)
        shape = [1, *(-1 if factor == self.year else 1 for factor in self.cuts)]
        return np.where(widths > 1 - _WHOLE, 1, widths).reshape(shape) * np.ones(self.rows.shape)


def _select_period(select: pd.DataFrame) -> float:
    return float(np.floor(select["duration"].max()) + 1)


def _select_then_ultimate(cells: pd.DataFrame) -> pd.DataFrame:
    """After the select period, and for issue ages outside it, the rate is that of issue age plus duration."""
    fixed = [name for name in cells if name not in ("issue_age", "duration", "age", "row")]
    select, ultimate = cells[cells["issue_age"].notna()], cells[cells["issue_age"].isna()]
    select, ultimate = select.drop(columns="age"), ultimate.drop(columns=["issue_age", "duration"])
    edges = np.unique(select["issue_age"])
    ages = np.union1d(np.append(edges, 0), np.arange(edges[-1] % 1, OLDEST_AGE))
    durations = np.union1d(select["duration"], np.arange(OLDEST_AGE))
    oldest = edges[-1] + (np.diff(edges)[-1] if len(edges) > 1 else 1)
    select = regrid(select, "issue_age", ages[ages < oldest])
    select = regrid(select, "duration", durations[durations < _select_period(select)])
    grid = pd.DataFrame({"issue_age": ages}).merge(pd.DataFrame({"duration": durations}), "cross")
    grid["age"], ultimate_ages = grid["issue_age"] + np.floor(grid["duration"]), np.unique(ultimate["age"])
    grid = grid[grid["age"] >= ultimate_ages[0]]
    grid["age"] = ultimate_ages[np.searchsorted(ultimate_ages, grid["age"], "right") - 1]
    later = grid.merge(ultimate, on="age").drop(columns="age")
    return pd.concat([select, later]).drop_duplicates([*fixed, "issue_age", "duration"], ignore_index=True)
