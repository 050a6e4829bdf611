"""What an archetype study finds. Each frame is a CSV file in _results/archetypes, each dict a JSON file."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class ArchetypeResults:
    summary: dict[str, Any]
    model: dict[str, Any]
    clusters: pd.DataFrame
    labels: pd.DataFrame
    k_selection: pd.DataFrame
    features: pd.DataFrame
    profiles: pd.DataFrame
    scalings: pd.DataFrame
    agreement: pd.DataFrame
    choices: pd.DataFrame
    confusion: pd.DataFrame
    history: pd.DataFrame
    movement: pd.DataFrame
    contrast: pd.DataFrame
    components: pd.DataFrame
    component_density: pd.DataFrame
    pricing: pd.DataFrame
    transitions: pd.DataFrame
    prediction: pd.DataFrame
    predictive_ratios: pd.DataFrame
    rules: pd.DataFrame
    reconciliation: pd.DataFrame
    excluded: pd.DataFrame
