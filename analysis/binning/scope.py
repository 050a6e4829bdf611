"""What every question of the binning study starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.binning.grid import Cuts, expert_edges, grid_table, rate_year, unit_edges
from analysis.binning.spells import Spells
from analysis.inputs.policies.experience import Experience
from schemas.binning import BinningSettings

Ranges = dict[str, tuple[float, float]]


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

    def grid(self, edges: Cuts, group: pd.Categorical | None = None) -> pd.DataFrame:
        return grid_table(self.spells, edges, self.year, self.amount, group)
