"""What an actuary would write instead.

Run: python -m benchmarks.baselines recipe STUDY | query STUDY [lines]
Each imports only what it uses, since imports are timed.
"""

import sys
from pathlib import Path

SERVICES = [
    "Office Visit",
    "Pharmacy",
    "Specialist",
    "Lab",
    "Imaging",
    "Emergency",
    "Inpatient",
    "Outpatient Surgery",
]


def recipe(data: Path) -> None:
    """The archetype method in plain pandas and scikit-learn. Prints the inertia for each k."""
    import numpy as np
    import pandas as pd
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


def query(data: Path, lines: bool) -> None:
    """One DuckDB query from the file to each member's two years, with no validation. Prints the totals."""
    import duckdb

    claims = "read_parquet($file)"
    if lines:
        claims = f"""(
            SELECT any_value(member_id) AS member_id, min(service_date) AS service_date,
                arg_max(service_category, allowed) AS service_category, sum(allowed) AS allowed
            FROM {claims} GROUP BY encounter_id)"""
    counts = ", ".join(f"count(*) FILTER (service_category = '{name}')" for name in SERVICES)
    profiles = duckdb.execute(
        f"""SELECT member_id, year(service_date) AS year, {counts}, sum(allowed) AS cost,
                bit_count(bit_or(1 << month(service_date))) AS active_months
            FROM {claims} GROUP BY ALL""",
        {"file": str(data / "encounters.parquet")},
    ).fetchnumpy()
    print(profiles["cost"].sum(), profiles["active_months"].sum())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["recipe", study]:
            recipe(Path(study))
        case ["query", study, *lines]:
            query(Path(study), bool(lines))
