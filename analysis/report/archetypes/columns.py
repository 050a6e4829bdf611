"""Columns that several archetype tables share."""

import numpy as np
import pandas as pd

from analysis.report.archetypes.view import ReportView
from analysis.report.table import Column


def name_column(view: ReportView) -> Column:
    return Column("Archetype", view.names)


def count_columns(counts: pd.DataFrame, hidden: np.ndarray) -> list[Column]:
    return [
        Column(label, counts.iloc[:, at], "whole", hidden[:, at]) for at, label in enumerate(counts.columns)
    ]
