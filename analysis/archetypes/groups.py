"""What are the archetypes? Their size, their cost and their use of each service."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import ARCHETYPE, Grouping, by_archetype
from analysis.archetypes.model import COST
from analysis.archetypes.stability import OVERLAP, Stability
from analysis.rating.relativities import high_quantile
from analysis.rating.run_out import Settled
from analysis.rating.spend import NEXT_COLUMNS, next_columns
from analysis.results import Answer
from schemas.roles import Count, Estimate, Exposure, Money, Private, Public, Table, ratio

# If chance alone would give this many members a service twice, it is no luck that none has.
REPEATS_DUE = 10
CLUSTERS = by_archetype(
    "The archetypes, by rising mean cost, and then the short histories",
    member_share=Private("Its share of the members"),
    total_allowed=Money("Its cost in the profile year", largest="largest", capped="capped_allowed"),
    largest=Private("Its costliest member's cost"),
    capped_allowed=Money("Its cost, with each member's capped at profile_cap", largest="largest_capped"),
    largest_capped=Private("Its costliest member's, so capped"),
    capped_mean=ratio("Its capped cost a member", "capped_allowed", "members"),
    mean_allowed=ratio("Its cost a member", "total_allowed", "members"),
    median=Estimate("Its median cost", of="members"),
    cost_share=Private("Its share of the cost"),
    covered_members=Count("Its members with any cover", of="members"),
    member_months=Exposure("Their months of cover", of="covered_members", person=12),
    cost_per_member_month=ratio("Its cost a month of cover", "total_allowed", "member_months"),
    uncovered_members=Count("Its members with cost outside their cover", of="members"),
    uncovered_cost=Money("That cost", of="uncovered_members", largest="largest_uncovered"),
    largest_uncovered=Private("The largest member's part of it"),
    profile_name=Public("The name that its profile earned"),
    stability=OVERLAP,
    **NEXT_COLUMNS,
)
USE = {
    "users": Count("Members for whom it is not zero"),
    "total": Money("Its sum", largest="maximum"),
    "maximum": Private("Its largest value"),
    "mean": Estimate("Its mean"),
    "feature": Public("A service, total allowed or active months", of="book_users"),
    "book_users": Count("A service's users in the whole book; else all the members"),
}
FEATURES = USE | {
    "median": Estimate("Its median", of="users"),
    "once_only": Public("Nobody has it twice, so it seems to be a yearly total", of="users"),
    "high": Estimate("Its value at high_percentile", of="users"),
}
PROFILES = USE | {
    "archetype": ARCHETYPE,
    "members": Count("Its members"),
    "z": Estimate("The centre, in standard deviations", of=("members", "users", "book_users"), step=0.1),
}
LABELS = {"member_id": Private("The member"), "archetype": Private("Their archetype")}


@dataclass(frozen=True)
class Groups(Answer):
    high_percentile: Annotated[int, Public("The percentile that stands in for a maximum")]
    profile_cap: Annotated[float, Public("The cap used where one member's cost would show")]
    capped_total: Annotated[float, Money("The book's cost in the profile year, so capped", largest=None)]
    clusters: Annotated[pd.DataFrame, CLUSTERS]
    features: Annotated[pd.DataFrame, Table("The features of a member's profile", FEATURES)]
    profiles: Annotated[pd.DataFrame, Table("Each archetype's use of each feature", PROFILES)]
    labels: Annotated[pd.DataFrame, Table("Every member's archetype", LABELS, shown="never")]


def _use(table: np.ndarray, features: list[str]) -> pd.DataFrame:
    use = {"mean": table.mean(axis=0), "maximum": table.max(axis=0), "total": table.sum(axis=0)}
    return pd.DataFrame({"feature": features, **use, "users": np.count_nonzero(table, axis=0)})


def _clusters(grouping: Grouping, cap: float, later: pd.DataFrame) -> pd.DataFrame:
    year = grouping.book.this_year
    cost, bare = (pd.Series(values).groupby(grouping.labels) for values in (year.cost, year.uncovered_cost))
    table = grouping.table(
        member_share=grouping.sizes / len(year.cost),
        total_allowed=grouping.total(year.cost),
        cost_share=grouping.total(year.cost) / year.cost.sum(),
        largest=cost.max(),
        capped_allowed=grouping.total(np.minimum(year.cost, cap)),
        largest_capped=cost.max().clip(upper=cap),
        median=cost.median(),
        covered_members=grouping.total(year.months_covered > 0).astype(int),
        member_months=grouping.total(year.months_covered),
        uncovered_members=grouping.total(year.uncovered_cost != 0).astype(int),
        uncovered_cost=bare.sum(),
        largest_uncovered=bare.max(),
    )
    return CLUSTERS.worked(table).join(later)


def describe_groups(grouping: Grouping, earned: list[str], stability: Stability, settled: Settled) -> Groups:
    table, labels, ids = grouping.profiles, grouping.labels, grouping.book.members.table["member_id"]
    percentile, high = high_quantile(table, grouping.min_cell)
    features = _use(table, grouping.features).assign(median=list(map(np.median, table.T)), high=high)
    features["book_users"] = [*features["users"][:COST], len(table), len(table)]
    repeats_due = features["users"] * features["mean"] / 2
    features["once_only"] = (features["maximum"] == 1) & (repeats_due >= REPEATS_DUE)
    profiles = pd.concat(
        _use(table[labels == at], grouping.features).assign(
            archetype=grouping.names[at],
            members=grouping.sizes[at],
            z=centre,
            book_users=features["book_users"],
        )
        for at, centre in enumerate(grouping.model.centres)
    )
    cap = float(f"{high[COST] or features['mean'].iloc[COST]:.2g}")
    clusters = _clusters(grouping, cap, next_columns(grouping, settled))
    clusters["profile_name"] = earned + grouping.names[grouping.k :]
    clusters["stability"] = stability.overlaps["stability"]
    named = pd.DataFrame({"member_id": ids, "archetype": pd.Categorical.from_codes(labels, grouping.names)})
    return Groups(percentile, cap, clusters["capped_allowed"].sum(), clusters, features, profiles, named)
