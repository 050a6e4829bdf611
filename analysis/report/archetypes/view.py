"""The archetype results as the public may see them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.report.disclosure import withhold
from analysis.report.text import MONTHS, listing
from analysis.report.view import View


class ReportView(View):
    name = "archetypes"
    private_pictures = ["components"]
    quantity = ("Allowed amount", "money")

    @property
    def year(self) -> int:
        return int(self.summary["year"])

    @property
    def clusters(self) -> pd.DataFrame:
        return self.results.clusters

    @property
    def names(self) -> list[str]:
        return list(self.clusters["archetype"])

    @cached_property
    def hidden(self) -> np.ndarray:
        """The archetypes about which nothing may be shown."""
        return withhold(self.clusters["members"], self.min_cell)

    @property
    def shown(self) -> pd.DataFrame:
        return self.clusters[~self.hidden]

    @property
    def costliest(self) -> pd.Series | None:
        """By its typical member, so that one huge claim does not pick the group."""
        top = self.clusters["median"][::-1].idxmax()
        return None if self.hidden[top] else self.clusters.loc[top]

    @property
    def centres(self) -> pd.DataFrame:
        """Profiles without the services that only a few members used at all."""
        features, profiles = self.results.features, self.results.profiles
        rare = features["feature"][:-2][self.small(features["users"][:-2])]
        return profiles[~profiles["feature"].isin(rare)]

    def resting_on(self, column: str) -> np.ndarray:
        """The archetypes for which a figure that rests on these members must be withheld."""
        return withhold(self.clusters[column], self.min_cell, self.hidden)

    @property
    def has_cover(self) -> bool:
        return bool(self.summary["cover_from"] != "assumed")

    @property
    def has_next(self) -> bool:
        return bool(self.summary["has_next_year"] and not self.small(self.summary["next_year_claimants"]))

    @property
    def whole_years(self) -> bool:
        return self.has_next and not any(self.summary["missing_months"])

    @property
    def by_cover(self) -> bool:
        return self.summary.get("basis") == "covered"

    @property
    def priced_hidden(self) -> np.ndarray:
        if not self.by_cover:
            return self.hidden
        return withhold(
            self.clusters["next_covered_members"], self.min_cell, self.resting_on("covered_members")
        )

    def on_basis(self, table: pd.DataFrame, basis: str | None = None) -> pd.DataFrame:
        return table[table["basis"] == (basis or self.summary["basis"])].reset_index(drop=True)

    @property
    def priced(self) -> pd.DataFrame:
        """The relativities that lead the findings."""
        return self.on_basis(self.results.pricing)[~self.priced_hidden].dropna(subset=["relativity", "lower"])

    @property
    def priced_twice(self) -> pd.DataFrame:
        """Those that also have one for the profile year, which a group of joiners does not."""
        return self.priced.dropna(subset="this_relativity")

    def counts(self, table: pd.DataFrame, columns: str) -> tuple[pd.DataFrame, np.ndarray]:
        """Members by archetype and something else, and the cells withheld. Only row totals are known."""
        counts = self.grid(table, "archetype", columns)
        return counts, np.array(
            [withhold(row, self.min_cell, hidden) for row, hidden in zip(counts.to_numpy(), self.hidden)]
        )

    def missing(self, later: bool) -> str:
        """The months that a year lacks, in words."""
        months = self.summary["missing_months"][later]
        names = [MONTHS[month - 1] for month in months]
        return (
            f"{names[0]} to {names[-1]}"
            if len(months) > 2 and months[-1] - months[0] == len(months) - 1
            else listing(names)
        )

    def headlines(self) -> dict[str, Any]:
        found = {
            "Members": self.summary["members"],
            "Total allowed": self.summary["total_allowed"],
            "Archetypes": self.summary["k"],
            "Real groups found": "yes" if self.summary["structure_found"] else "no",
        }
        found |= {f"Members in {row.archetype}": row.members for row in self.shown.itertuples()}
        if self.has_next:
            found |= {
                f"Next-year relativity of {row.archetype}": row.relativity for row in self.priced.itertuples()
            }
        return found
