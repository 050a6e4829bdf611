"""Simulated health plans whose members have lasting conditions, and whose extracts may be broken.

Each member's true expected cost is known, so a table's prices can be scored against it.

Run: python -m benchmarks.plans prices|breaks [PLANS] [FIRST_SEED]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import analysis
from benchmarks.health_books import settled_of

YEAR = 2024
# For a member with no condition: encounters a year. Then the mean price, its spread, and the winter peak.
SERVICES = pd.DataFrame.from_dict(
    {
        "Primary care": (2.4, 140, 0.4, 0.2),
        "Consultant": (0.6, 300, 0.5, 0.0),
        "Tests": (1.5, 120, 1.0, 0.0),
        "Prescriptions": (4.5, 85, 1.0, 0.1),
        "Emergency": (0.15, 1600, 0.8, 0.3),
        "Day case": (0.1, 4000, 0.9, -0.1),
        "Admission": (0.03, 19000, 1.1, 0.15),
        "Counselling": (0, 130, 0.3, 0.0),
        "Infusion": (0, 5200, 0.4, 0.0),
        "Home nursing": (0, 420, 0.2, 0.0),
        "Radiotherapy": (0, 2500, 0.6, 0.0),
    },
    orient="index",
    columns=["use", "price", "spread", "winter"],
)
# Prevalence at 50, its growth with each decade of age, the chance of lasting a year, and the added use.
CONDITIONS: dict[str, tuple[float, float, float, dict[str, float]]] = {
    "asthma": (0.06, 0.9, 0.9, {"Primary care": 2, "Prescriptions": 14, "Emergency": 0.3}),
    "vascular": (0.07, 1.9, 0.97, {"Consultant": 2.5, "Tests": 5, "Prescriptions": 30, "Admission": 0.2}),
    "anxiety": (0.05, 1.0, 0.6, {"Counselling": 12, "Prescriptions": 6}),
    "autoimmune": (0.009, 1.2, 0.9, {"Consultant": 4, "Tests": 6, "Infusion": 8}),
    "dependent": (0.003, 1.7, 0.85, {"Home nursing": 150, "Prescriptions": 20, "Admission": 0.8}),
    "tumour": (0.007, 1.8, 0.35, {"Consultant": 8, "Tests": 10, "Radiotherapy": 18, "Admission": 0.7}),
}
NEWBORN_ADMISSIONS = 0.2


@dataclass(frozen=True)
class Plan:
    encounters: pd.DataFrame
    # With `age` at the start of YEAR, and `true_cost` for the year after next.
    members: pd.DataFrame
    trend: float

    def fit(self, **settings: Any) -> Any:
        return analysis.Archetypes(**{"year": YEAR, "by": ["employer"]} | settings).fit(
            self.encounters, self.members
        )

    def followed(self, prices: np.ndarray) -> float:
        """The share of the variance in true cost that the prices explain, once they add up to it."""
        true = self.members["true_cost"].to_numpy()
        return float(1 - np.mean((prices * true.sum() / prices.sum() - true) ** 2) / true.var())


def simulate_plan(size: int, seed: int, trend: float = 0.06, employers: int = 40) -> Plan:
    random = np.random.default_rng([24, seed])
    age = np.where(random.random(size) < 0.024, random.uniform(-2, 0, size), random.uniform(0, 64, size))
    employer = (employers * random.random(size) ** 3).astype(int)
    local_prices, habit = random.lognormal(0, 0.12, employers)[employer], random.gamma(1.5, 1 / 1.5, size)
    at_fifty, growth, lasting = np.array([each[:3] for each in CONDITIONS.values()]).T
    added = (
        pd.DataFrame([each[3] for each in CONDITIONS.values()], columns=SERVICES.index).fillna(0).to_numpy()
    )
    prevalence = at_fifty * growth ** ((age[:, None] - 50) / 10)
    everyday, chance, years = np.outer(habit * (0.6 + age.clip(0) / 80), SERVICES["use"]), prevalence, []
    for year in range(2):
        ill, unborn = random.random(chance.shape) < chance, (-age - year).clip(0, 1)
        rates = (everyday + ill @ added) * (1 - unborn[:, None])
        rates[:, SERVICES.index.get_loc("Admission")] += NEWBORN_ADMISSIONS * (np.floor(-age) == year)
        # Each service is drawn at its winter peak, and then thinned.
        drawn = random.poisson(rates * (1 + SERVICES["winter"].abs().to_numpy()))
        member, service = np.divmod(np.repeat(np.arange(drawn.size), drawn.ravel()), len(SERVICES))
        when, (_, price, spread, winter) = random.uniform(unborn[member], 1), SERVICES.to_numpy()[service].T
        price = price * local_prices[member] * (1 + trend) ** (year + when - 0.5)
        claims = {
            "member_id": member,
            "service_date": np.datetime64(f"{YEAR + year}-01-01") + (365 * when).astype(int),
            "service_category": pd.Categorical.from_codes(service, SERVICES.index),
            "allowed": (price * random.lognormal(-(spread**2) / 2, spread)).round(2),
        }
        kept = random.random(len(when)) * (1 + abs(winter)) < 1 + winter * np.cos(2 * np.pi * when)
        years.append(pd.DataFrame(claims)[kept])
        chance = np.where(ill, lasting, prevalence * (1 - lasting) / (1 - prevalence))
    born = np.datetime64(f"{YEAR}-01-01") - np.ceil(365.25 * age).astype(int)
    members = {
        "member_id": np.arange(size),
        "birth_date": born,
        "sex": random.choice(["F", "M"], size),
        "enrolment_start": np.maximum(born, np.datetime64(f"{YEAR}-01-01")),
        "employer": np.char.add("Employer ", employer.astype(str)),
        "age": age,
        "true_cost": (everyday + chance @ added)
        @ SERVICES["price"].to_numpy()
        * local_prices
        * (1 + trend) ** 2,
    }
    encounters = pd.concat(years, ignore_index=True).rename_axis("encounter_id").reset_index()
    return Plan(encounters, pd.DataFrame(members), trend)


def any_plan(seed: int) -> Plan:
    random = np.random.default_rng(seed)
    return simulate_plan(int(random.choice([3000, 8000, 20_000])), seed, random.uniform(0, 0.12))


def rows_of(
    plan: Plan, service: str | None, first: str, last: str = "2025-12-31", share: float = 1
) -> pd.Series:
    claims = plan.encounters
    chosen = claims["service_date"].between(first, last) & (claims["encounter_id"] % 100 < 100 * share)
    return chosen & (claims["service_category"] == service) if service else chosen


def repriced(plan: Plan, rows: pd.Series, times: float) -> pd.DataFrame:
    return plan.encounters.assign(allowed=plan.encounters["allowed"] * np.where(rows, times, 1))


def _renamed(plan: Plan) -> pd.DataFrame:
    names = plan.encounters["service_category"].astype(str)
    return plan.encounters.assign(
        service_category=names.mask(rows_of(plan, "Prescriptions", "2025-04-01"), "Drugs")
    )


def _loaded_twice(plan: Plan) -> pd.DataFrame:
    again = plan.encounters[rows_of(plan, None, "2025-05-01", "2025-06-30")]
    return pd.concat([plan.encounters, again.assign(encounter_id=-1 - again["encounter_id"])])


def _employer_lost(plan: Plan) -> pd.DataFrame:
    theirs = plan.members["employer"].to_numpy()[plan.encounters["member_id"]] == "Employer 0"
    return plan.encounters[~(theirs & rows_of(plan, None, "2025-06-01"))]


BREAKS: dict[str, Callable[[Plan], pd.DataFrame]] = {
    "a feed stops": lambda plan: plan.encounters[~rows_of(plan, "Prescriptions", "2025-07-01")],
    "a feed starts": lambda plan: plan.encounters[~rows_of(plan, "Day case", "2024-01-01", "2025-03-31")],
    "a service is renamed": _renamed,
    "admissions have a gap": lambda plan: plan.encounters[
        ~rows_of(plan, "Admission", "2025-03-01", "2025-06-30")
    ],
    "amounts turn to cents": lambda plan: repriced(plan, rows_of(plan, "Tests", "2025-09-01"), 100),
    "amounts go blank": lambda plan: repriced(plan, rows_of(plan, "Admission", "2025-01-01"), 0),
    "amounts turn net of copays": lambda plan: repriced(plan, rows_of(plan, None, "2025-01-01"), 0.75),
    "billed for allowed": lambda plan: repriced(plan, rows_of(plan, None, "2025-08-01"), 1.8),
    "a quarter of the rows go": lambda plan: plan.encounters[~rows_of(plan, None, "2025-04-01", share=0.25)],
    "two months are loaded twice": _loaded_twice,
    "an employer's claims stop": _employer_lost,
    "a lockdown": lambda plan: plan.encounters[~rows_of(plan, None, "2024-04-01", "2024-06-30", 0.5)],
}


def ridge_prices(plan: Plan) -> np.ndarray:
    """What an analyst would fit instead: a ridge regression on each service's count and cost, age and sex."""
    claims, members, tables = plan.encounters, plan.members, []
    for year in range(2):
        own = claims[claims["service_date"].dt.year == YEAR + year]
        own = own.assign(allowed=own["allowed"] / (1 + plan.trend) ** year)
        table = own.groupby(["member_id", "service_category"], observed=False)["allowed"].agg(["size", "sum"])
        tables.append(table.unstack().reindex(members["member_id"]).fillna(0))
    this, following = (
        np.column_stack([table, members["age"] + year, (members["age"] + year) ** 2, members["sex"] == "F"])
        for year, table in enumerate(tables)
    )
    born, model = members["age"] >= 0, make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1, 1e4, 9)))
    return np.asarray(model.fit(this[born], tables[1]["sum"].sum(axis=1)[born]).predict(following).clip(100))


def score_prices(seed: int) -> dict[str, float]:
    plan = any_plan(seed)
    model = plan.fit(trend=plan.trend)
    row = {"k": model.results.selection.k, "ridge": plan.followed(ridge_prices(plan))}
    if not model.results.price:
        return row | {"refused": 1}
    rated = model.predict(year=YEAR + 1).astype({"member_id": int}).sort_values("member_id")
    prices, (age, true) = rated["price"].to_numpy(), plan.members[["age", "true_cost"]].to_numpy().T
    groups = {
        "dearest 2%": prices >= np.quantile(prices, 0.98),
        "infants": age < 0,
        "children": (age >= 1) & (age < 17),
        "over 55": age > 55,
    }
    level = prices.sum() / true.sum()
    paid = {name: prices[rows].sum() / true[rows].sum() / level for name, rows in groups.items()}
    return row | {"refused": 0, "ours": plan.followed(prices), "total": level} | paid


def score_breaks(seed: int) -> dict[str, bool]:
    """Whether each extract was refused a price."""
    plan = any_plan(seed)
    extracts = {"sound": plan.encounters} | {name: broken(plan) for name, broken in BREAKS.items()}
    return {
        name: bool(settled_of(claims, plan.members, by=["employer"]).unsettled)
        for name, claims in extracts.items()
    }


def main(measure: str = "prices", plans: str = "20", first_seed: str = "100") -> None:
    seeds = range(int(first_seed), int(first_seed) + int(plans))
    table = pd.DataFrame(map(score_prices if measure == "prices" else score_breaks, seeds))
    print(table.mean().round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
