"""What every question of the binning study starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.bins.grid import Cuts, expert_edges, grid_table, unit_edges
from analysis.bins.heaps import Heaps, find_heaps
from analysis.bins.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.rate_table import rate_year
from analysis.inputs.policies.timing import calendar_time
from schemas.binning import BinningSettings

Ranges = dict[str, tuple[float, float]]
OUTERMOST = 10
# A day or two of data does not make a month.
SLIVER = 3 / 365
ROUND_AMOUNTS = np.outer(10.0 ** np.arange(-2, 13), [1, 1.5, 2, 3, 5, 7]).ravel().round(3)
# Amounts are capped at that of the claimant of rank min_cell, or of this rank where that is 0.
CAPPED_RANK = 11


@dataclass(frozen=True)
class Scope:
    experience: Experience
    settings: BinningSettings
    min_cell: int

    @cached_property
    def heaps(self) -> Heaps:
        return find_heaps(self.spells)

    @cached_property
    def is_heaped(self) -> bool:
        """Claims heap on due dates, or in one week of the year. Part of a year then says little."""
        crowding = self.heaps.crowding("duration", self.spells.claims.stop)
        return bool(self.experience.due_date_share or crowding.mean() > 0.5)

    @cached_property
    def spells(self) -> Spells:
        return Spells.from_frame(self.experience.spells)

    @cached_property
    def _policies(self) -> pd.DataFrame:
        """The last spell of each."""
        return self.experience.spells[np.diff(self.experience.spells["policy"], append=-1) != 0]

    @cached_property
    def _held(self) -> np.ndarray:
        """Each life's amount, over all its policies."""
        return np.bincount(self._policies["life"], self._policies["amount"])

    @cached_property
    def cap(self) -> float | None:
        """The most that a life counts for. It is rounded down, so that it is no one's own amount."""
        rank = self.min_cell if self.min_cell > 1 else CAPPED_RANK
        # With fewer claims than that, nothing is published.
        if not self._has_amounts or len(self.spells.claims) < rank:
            return None
        claimants = self._held[np.unique(self.spells.claims.life)]
        largest = np.sort(claimants[claimants > 0])[-rank:]
        return float(ROUND_AMOUNTS[max(np.searchsorted(ROUND_AMOUNTS, largest[0], "right") - 1, 0)])

    @property
    def _has_amounts(self) -> bool:
        spells = self.experience.spells
        return "amount" in spells and bool(self._held[self.spells.claims.life].any())

    @cached_property
    def amount(self) -> np.ndarray | None:
        """Each spell's. The policies of a life who reaches the cap share it equally."""
        if self.cap is None:
            return self.experience.spells["amount"].to_numpy(float) if self._has_amounts else None
        life, own = self.spells.life, self.experience.spells["amount"].to_numpy(float)
        shared = self.cap / np.bincount(self._policies["life"])[life]
        return np.where(self._held[life] >= self.cap, shared, np.minimum(own, self.cap))

    def _variance_ratio(self, weight: np.ndarray) -> float:
        by_life = np.bincount(self.spells.claims.life, weight[self.spells.claim])
        return float(by_life @ by_life / by_life.sum())

    @cached_property
    def variance_ratio(self) -> float:
        """The variance of a count of claims, over what it would be if each were a different life's."""
        return round(self._variance_ratio(np.ones(len(self.spells))), 1)

    @cached_property
    def amount_variance_ratio(self) -> float:
        """The same for a sum of amounts."""
        amount = np.zeros(len(self.spells)) if self.amount is None else self.amount
        if not (paid := amount[self.spells.claim]).any():
            return 1.0
        return self._variance_ratio(amount) * float(paid.sum() / (paid @ paid))

    @cached_property
    def life_share(self) -> np.ndarray:
        """What each spell counts for in a model, so that its claims add up to independent lives.

        A policy counts for one over the number that its holder had by then. Later ones are ignored, and
        so is any matching of exits, since both depend on who survived.
        """
        experience, equal = self.experience, np.ones(len(self.spells))
        if experience.lives_from == "policies":
            return equal
        last = self._policies.index
        issued = pd.Series(experience.issued[last], last)
        holder = [self._policies["life"]]
        if experience.lives_from != "life_id":
            facts = experience.numbers.filter(["issue_age"]).loc[last], experience.groups.loc[last]
            holder = [issued, *(column for table in facts for _, column in table.items())]
        held = issued.groupby(holder, observed=True).rank("max").to_numpy()
        options = equal, 1 / held[experience.spells["policy"]]
        shares = [weight / self._variance_ratio(weight) for weight in options]
        return max(shares, key=lambda share: share[self.spells.claim].sum().round(6))

    @property
    def factors(self) -> list[str]:
        return list(self.settings.factors)

    @property
    def year(self) -> str:
        return rate_year(self.factors)

    @cached_property
    def ranges(self) -> Ranges:
        return {factor: self.spells.bulk(factor, self.min_cell) for factor in self.factors}

    @cached_property
    def unit_edges(self) -> Cuts:
        return {factor: unit_edges(self.spells, factor) for factor in self.factors}

    @cached_property
    def expert_edges(self) -> Cuts:
        return {f: expert_edges(self.spells, f, breaks) for f, breaks in self.settings.expert.items()}

    @cached_property
    def month_starts(self) -> np.ndarray | None:
        """The first day of each month of the study, and of the month after. None without dates."""
        if "calendar" not in self.spells.origin:
            return None
        # The few outermost policies do not set the ends: one could be a slip, and would be dated by them.
        outer = min(max(self.min_cell, OUTERMOST), (len(self.spells) - 1) // 2)
        first = np.partition(self.spells.starts("calendar"), outer)[outer]
        last = -np.partition(-self.spells.ends(["calendar"])[:, 0], outer)[outer]
        months = np.arange(f"{int(first):04}-01", f"{int(last) + 1:04}-02", dtype="datetime64[M]")
        days = months.astype("datetime64[D]")
        times = calendar_time(days.astype(np.int64))
        low = np.searchsorted(times, first + SLIVER) - 1
        return days[low : max(np.searchsorted(times, last - SLIVER), low + 1) + 1]

    @property
    def month_edges(self) -> np.ndarray | None:
        """The same days in calendar years."""
        return None if self.month_starts is None else calendar_time(self.month_starts.astype(np.int64))

    def years(self, group: pd.Categorical | None = None) -> pd.DataFrame:
        """The experience in each year over which a probability runs."""
        table = self.grid({self.year: self.unit_edges[self.year]}, group)
        return table.assign(**{"from": table[self.year], "to": table[self.year] + 1})

    def grid(self, edges: Cuts, group: pd.Categorical | None = None) -> pd.DataFrame:
        return grid_table(self.spells, edges, self.year, self.amount, group)
