"""What every question of the binning study starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.binning.grid import Cuts, expert_edges, grid_table, rate_year, unit_edges
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from analysis.inputs.policies.policy_years import calendar_time
from schemas.binning import BinningSettings

Ranges = dict[str, tuple[float, float]]
OUTERMOST = 10
# A day or two of data does not make a month.
SLIVER = 3 / 365


@dataclass(frozen=True)
class Scope:
    experience: Experience
    settings: BinningSettings
    min_cell: int

    @cached_property
    def spells(self) -> Spells:
        return Spells.from_frame(self.experience.spells)

    @property
    def amount(self) -> np.ndarray | None:
        return self.experience.spells["amount"].to_numpy() if "amount" in self.experience.spells else None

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
