"""What an actuary would write instead.

Run: python -m benchmarks.baselines recipe STUDY | balltree STUDY FACTORS...
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

TIMED_POLICIES = 3000


def recipe(data: Path) -> None:
    """The archetype method in plain pandas and scikit-learn. Prints the inertia for each k."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score
    from sklearn.preprocessing import StandardScaler

    encounters = pd.read_parquet(data / "encounters.parquet")
    ids = pd.read_csv(data / "members.csv")["member_id"]
    year = encounters[encounters["service_date"].dt.year == 2024]
    table = year.pivot_table("encounter_id", "member_id", "service_category", aggfunc="count", fill_value=0)
    table.columns = list(table.columns)
    table["cost"] = year.groupby("member_id")["allowed"].sum()
    table["months"] = year["service_date"].dt.month.groupby(year["member_id"]).nunique()
    table = table.reindex(ids, fill_value=0)
    points = StandardScaler().fit_transform(np.log1p(table))
    for k in range(2, 11):
        model = KMeans(k, n_init=10, random_state=0).fit(points)
        silhouette_score(points, model.labels_, sample_size=10_000, random_state=0)
        print(k, model.inertia_)
    for other in (table, StandardScaler().fit_transform(table)):
        KMeans(3, n_init=10, random_state=0).fit(other)


def balltree(data: Path, factors: list[str]) -> None:
    """A nearest-claim query for each policy-day of a sample. Prints the seconds that the book would take."""
    from sklearn.neighbors import BallTree

    policies = pd.read_parquet(data / "policies.parquet")
    issued = policies["issue_date"].dt.year + policies["issue_date"].dt.day_of_year / 365.25
    origin = pd.DataFrame({"age": policies["issue_age"], "duration": 0, "calendar": issued})[
        factors
    ].to_numpy()
    start, stop = policies["entry_duration"].to_numpy(), policies["exit_duration"].to_numpy()
    began = time.perf_counter()
    tree = BallTree((origin + stop[:, None])[policies["status"] == "Lapsed"])
    built = time.perf_counter()
    days = [
        origin[row] + np.arange(start[row], stop[row], 1 / 365.25)[:, None] for row in range(TIMED_POLICIES)
    ]
    np.bincount(tree.query(np.vstack(days), return_distance=False)[:, 0])
    print(built - began + (time.perf_counter() - built) * len(policies) / TIMED_POLICIES)


if __name__ == "__main__":
    recipe(Path(sys.argv[2])) if sys.argv[1] == "recipe" else balltree(Path(sys.argv[2]), sys.argv[3:])
