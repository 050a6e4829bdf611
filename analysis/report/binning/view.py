"""The binning results as the public may see them."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.report.disclosure import withhold
from analysis.report.text import listing, span
from analysis.report.view import View

FACTOR_NAMES = {"age": "age", "duration": "duration", "calendar": "calendar time"}
AXIS_LABELS = {"age": "Age (years)", "duration": "Duration (years)", "calendar": "Calendar time"}
METHODS = {
    "flat": "One flat rate",
    "expert": "Expert bins",
    "unit": "Unit bins",
    "nearest": "Nearest-claim cells",
    "article": "Equal-weight clusters",
    "tuned": "Tuned clusters",
}


class ReportView(View):
    name = "binning"
    private_pictures = ["claims", "cells", "rate-maps"]
    quantity = ("Claims", "whole")

    @property
    def settings(self) -> Any:
        return self.study.binning

    @property
    def factors(self) -> list[str]:
        """The most telling first."""
        return list(self.summary["factors"])

    @property
    def active(self) -> list[str]:
        return [factor for factor in self.factors if self.summary["weights"][factor] > 0]

    @property
    def methods(self) -> dict[str, str]:
        is_set = self.settings.bins is not None and self.settings.weights is not None
        return METHODS | ({"tuned": "Clusters as set"} if is_set else {})

    def small_quantities(self) -> Any:
        return self.small(self.results.reconciliation["quantity"].to_numpy())

    def hidden_rows(self, table: pd.DataFrame) -> np.ndarray:
        """For a table whose claims and exposure add up to known totals."""
        thin = withhold(table["spells"], self.min_cell) if "spells" in table else False
        return withhold(table["claims"], self.min_cell, thin)

    def undrawable(self, table: pd.DataFrame) -> np.ndarray:
        """The rows whose rate a picture may not show."""
        few = self.small(table["claims"]) | (self.small(table["spells"]) if "spells" in table else False)
        return np.asarray(few & (not self.individuals))

    def region(self, row: Any) -> str:
        """A bin or a feature in words, by the factors in which it is narrower than the book."""
        ends = {
            factor: (getattr(row, f"{factor}_from"), getattr(row, f"{factor}_to")) for factor in self.factors
        }
        narrower = [
            f
            for f, pair in ends.items()
            if not np.allclose(pair, self.summary["ranges"][f], rtol=0, atol=1e-6)
        ]
        return (
            listing(f"{FACTOR_NAMES[factor]} {span(*ends[factor], factor)}" for factor in narrower)
            or "the whole book"
        )

    def headlines(self) -> dict[str, Any]:
        summary, features = self.summary, self.results.features
        found = {
            "Claims": summary["claims"],
            "Years of exposure": summary["exposure"],
            "Claim rate": summary["rate"],
            "Bins": summary["bins"],
        }
        found["Features"] = (
            "; ".join(f"{row.direction} at {self.region(row)}" for row in features.itertuples()) or "none"
        )
        return found | ({"Actual over expected": summary["basis"]["ratio"]} if summary["basis"] else {})
