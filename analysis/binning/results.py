"""What a binning study finds. Each frame is a CSV file in _results/binning, each dict a JSON file."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class BinningResults:
    summary: dict[str, Any]
    model: dict[str, Any]
    bins: pd.DataFrame
    sites: pd.DataFrame
    article_bins: pd.DataFrame
    unit_bins: pd.DataFrame
    expert_bins: pd.DataFrame
    years: pd.DataFrame
    features: pd.DataFrame
    candidates: pd.DataFrame
    trends: pd.DataFrame
    profiles: pd.DataFrame
    league: pd.DataFrame
    trials: pd.DataFrame
    aids: pd.DataFrame
    evenness: pd.DataFrame
    rate_map: pd.DataFrame
    cell_map: pd.DataFrame
    claim_points: pd.DataFrame
    by_ranking: pd.DataFrame
    by_levels: pd.DataFrame
    by_years: pd.DataFrame
    basis_cells: pd.DataFrame
    basis_bins: pd.DataFrame
    basis_bands: pd.DataFrame
    reconciliation: pd.DataFrame
    excluded: pd.DataFrame
