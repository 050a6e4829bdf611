"""Small health studies in which every setting and form of input varies at once.

Each must end in results and pages whose figures are possible, or in a refusal that names its cause.

Run: python -m benchmarks.random_plans [STUDIES] [FIRST_SEED]
"""

import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import analysis
from benchmarks.plans import BREAKS, SERVICES, YEAR, simulate_plan
from tests.papers import paper_of

COVER = ["spans", "spans with leavers", "years", "deaths", "none"]
EXTRACTS = [
    "whole",
    "whole",
    "whole",
    "run-out",
    "run-out",
    "one year",
    "part of next",
    "late start",
    "broken",
]


def _members(members: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    cover, size = random.choice(COVER), len(members)
    ends = pd.Series(pd.Timestamp(YEAR, 6, 30) + pd.to_timedelta(random.integers(0, 540, size), "D"))
    ends = ends.where((random.random(size) < random.choice([0.03, 0.3])) & (members["age"] > 0))
    members = members.assign(risk_score=members["true_cost"] / 4000 - random.choice([0, 1]))
    members["sex"] = members["sex"].map({"F": 2, "M": 1}) if random.random() < 0.3 else members["sex"]
    members["birth_date"] = members["birth_date"].mask(random.random(size) < random.choice([0, 0.1]))
    if cover == "spans with leavers":
        members["enrolment_end"] = ends
    elif cover != "spans":
        members = members.drop(columns="enrolment_start").assign(
            **{"death_date": ends} if cover == "deaths" else {}
        )
    if cover == "years":
        members = pd.concat([members.assign(year=year) for year in (YEAR, YEAR + 1)])
        members["months_covered"] = random.choice([12, 7, 0], 2 * size, p=[0.9, 0.07, 0.03])
    absent = [
        name
        for name in ("birth_date", "sex", "risk_score")
        if random.random() < (0.7 if "risk" in name else 0.2)
    ]
    return members.drop(columns=["age", "true_cost", *absent])


def _encounters(plan: Any, random: np.random.Generator) -> pd.DataFrame:
    extract = random.choice(EXTRACTS)
    claims = BREAKS[random.choice(list(BREAKS))](plan) if extract == "broken" else plan.encounters
    claims = claims[
        claims["service_category"].isin(random.choice(SERVICES.index[:7], random.integers(1, 30)))
        | (random.random() < 0.5)
    ]
    claims = claims.assign(allowed=claims["allowed"] * random.choice([1, 1, 0.001, 150]))
    refunded, huge = (random.random(len(claims)) < random.choice([0, share]) for share in (0.01, 0.0005))
    claims["allowed"] *= np.select([refunded, huge], [-0.5, 300], 1)
    days = claims["service_date"]
    if extract == "run-out":
        paid = days + pd.to_timedelta(random.gamma(2, random.choice([8, 30]), len(days)).astype(int), "D")
        claims = (claims.assign(paid_date=paid) if random.random() < 0.6 else claims)[
            paid.dt.year <= YEAR + 1
        ]
    elif extract in ("one year", "part of next"):
        claims = claims[
            days
            < pd.Timestamp(YEAR + 1, 1, 1)
            + pd.Timedelta(days=random.integers(0, 300) * (extract != "one year"))
        ]
    elif extract == "late start":
        claims = claims[days > pd.Timestamp(YEAR, int(random.integers(1, 8)), 10)]
    unit = random.choice(["D"] * 7 + ["M", "Q", "Y"])
    return claims.assign(service_date=claims["service_date"].dt.to_period(unit).dt.start_time)


def random_study(seed: int) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    random = np.random.default_rng([21, seed])
    size = int(random.choice([15, 45, 150, 500, 1200]))
    plan = simulate_plan(size, seed, random.uniform(-0.05, 0.2), int(random.choice([1, 4, 60])))
    options: dict[str, list[Any]] = {
        "year": [YEAR] * 5 + [f"{YEAR}-04-01", YEAR + 1],
        "k": ["auto", 2, 3, 7],
        "min_months": [9, 9, 0, 12],
        "min_cell": [11, 11, 0, 30],
        "by": [[], ["employer"]],
        "trend": [None, 0.07, -0.02],
        "care_capacity": [None, None, 1, 10_000],
        "large_claim_cap": [None, None, 1000],
        "paid_through": [None, None, None, f"{YEAR + 2}-01-31"],
        "accept_breaks": [[], [*SERVICES.index, "All services", "Drugs", "Employer 0"]],
        "currency": [None, "€"],
    }
    settings = {name: values[random.integers(len(values))] for name, values in options.items()}
    return _encounters(plan, random), _members(plan.members, random), settings


def check(seed: int, draw: bool = False) -> str:
    """Raises an error at the first fault. Otherwise it says how the study ended."""
    encounters, members, settings = random_study(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        files = (
            Path(folder, "encounters.parquet" if seed % 2 else "encounters.csv"),
            Path(folder, "members.csv"),
        )
        getattr(encounters, f"to_{files[0].suffix[1:]}")(files[0], index=False)
        members.to_csv(files[1], index=False)
        try:
            model = analysis.Archetypes(**settings).fit(*files)
            rated, paper = model.predict(), paper_of(model.report())
        except analysis.StudyError as refusal:
            assert any(
                cause in str(refusal) for cause in ("year", "min_months", "min_cell", "profiles", "allowed")
            ), refusal
            return "refused"
    results, summary = model.results, model.results.summary
    start = pd.Timestamp(str(settings["year"]))
    in_year = encounters["service_date"].between(start, start + pd.DateOffset(years=1), inclusive="left")
    assert np.isclose(
        results.clusters["total_allowed"].sum(), encounters["allowed"][in_year].sum(), rtol=1e-4
    )
    assert rated["archetype"].tolist() == results.labels["archetype"].tolist()
    assert not paper.impossible(), paper.impossible()
    if draw:
        paper.draw()
    if not results.price:
        assert "price" not in rated and "Do not price on this study" in paper
        return "no price"
    table = results.rating.set_index("tier")
    assert (rated["price"] >= 0).all() and summary["rating_r2"] >= 0 and 0 <= summary["pooling_charge"] < 1
    assert rated["tier"].value_counts().to_dict() == table["members"].to_dict()
    assert summary["base_rate_lower"] <= summary["base_rate"] <= summary["base_rate_upper"]
    assert not table.eval("actual > 0 and (lower > actual + 1e-6 or upper < actual - 1e-6)").any()
    assert results.segments.empty or results.segments["credibility"].between(0, 1).all()
    return "priced"


def main(studies: int = 120, first_seed: int = 100) -> None:
    endings = []
    for seed in range(first_seed, first_seed + studies):
        try:
            endings.append(check(seed, draw=seed % 10 == 0))
        except Exception:
            endings.append("FAULT")
            print(f"Seed {seed}", traceback.format_exc(limit=-9, chain=False), flush=True)
    print(pd.Series(endings).value_counts().to_string())
    sys.exit("FAULT" in endings)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
