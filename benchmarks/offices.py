"""Simulated offices, of deaths and of lapses, that mix several faults of basis with several faults of data.

The proposed basis is measured against the truth, beside an oracle that is told the true shapes and is given
clean data. Run: python -m benchmarks.offices [COUNT [FIRST_SEED]]
"""

import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor

import analysis

FIRST_ISSUE, OPENS, CLOSES, STEP = 1987, 2017, 2025, 0.25
# Each shape takes the policies with their age, duration and calendar time. Beside it is a typical log effect.
SHAPES = {
    "level": (lambda p: 1.0, 0.18),
    "steeper": (lambda p: np.tanh((p["age"] - 70) / 25), 0.35),
    "middle ages": (lambda p: np.exp(-(((p["age"] - 66) / 7) ** 2)), 0.35),
    "drift": (lambda p: np.maximum(p["calendar"], OPENS) - 2021, 0.04),
    "new terms": (lambda p: p["issue_year"] >= 2014, 0.4),
    "early years": (lambda p: 0.5 ** (p["duration"] / 2), 0.55),
    "size": (lambda p: np.tanh(np.log(p["amount"] / 8e4) / 2.5), 0.4),
    "size when young": (
        lambda p: np.tanh(np.log(p["amount"] / 8e4) / 2.5) * ((90 - p["age"]) / 25).clip(0, 1),
        0.6,
    ),
    "one plan": (lambda p: p["plan"] == "Term", 0.4),
    "one plan early": (lambda p: (p["plan"] == "Term") & (p["duration"] < 3), 0.7),
}
TROUBLES = ("several policies", "no life id", "whole ages", "late", "epidemic", "unreported", "due dates")


def _as_dates(years: pd.Series) -> pd.Series:
    return pd.Timestamp("2001-01-01") + pd.to_timedelta(np.floor((years - 2001) * 365.25), "D")


@dataclass(frozen=True)
class Office:
    seed: int = 0
    size: int = 20_000
    # The log effect of each shape by which the truth departs from the basis.
    truth: dict[str, float] = field(default_factory=dict)
    troubles: Collection[str] = ()
    claim: str = "Death"

    @classmethod
    def drawn(cls, seed: int) -> "Office":
        random = np.random.default_rng([23, seed])
        names = random.permutation(list(SHAPES))[: random.choice([0, 1, 2, 3], p=[0.3, 0.3, 0.25, 0.15])]
        truth = {
            str(n): round(float(SHAPES[n][1] * random.uniform(0.7, 1.3) * random.choice([-1, 1])), 3)
            for n in names
        }
        troubles = [name for name in TROUBLES if random.random() < 0.3]
        claim = "Lapse" if random.random() < 0.3 else "Death"
        return cls(seed, int(random.choice([5000, 20_000, 50_000])), truth, troubles, claim)

    def table_force(self, at: pd.DataFrame) -> np.ndarray:
        if self.claim == "Lapse":
            return np.asarray(0.035 + 0.07 * 0.6 ** np.floor(at["duration"]))
        return np.asarray(
            0.012 * 1.1 ** (np.floor(at["age"].clip(upper=112)) - 65) * np.where(at["sex"] == "M", 1.2, 0.8)
        )

    @property
    def basis(self) -> pd.DataFrame:
        sides = (
            {"duration": range(40)} if self.claim == "Lapse" else {"sex": ["F", "M"], "age": range(20, 113)}
        )
        table = pd.MultiIndex.from_product(list(sides.values()), names=list(sides)).to_frame(index=False)
        return table.assign(q=-np.expm1(-self.table_force(table)))

    @property
    def settings(self) -> dict[str, object]:
        return {
            "claim": self.claim,
            "start": f"{OPENS}-01-01",
            "end": f"{CLOSES - 1}-12-31",
            "by": ["sex", "plan"],
        }

    def _columns(self, at: pd.DataFrame) -> np.ndarray:
        columns = [np.ones(len(at)) * SHAPES[name][0](at) for name in self.truth]
        return np.reshape(columns, (len(columns), len(at))).T

    def true_force(self, at: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.table_force(at) * np.exp(self._columns(at) @ np.array([*self.truth.values()])))

    def _quarters(self, lives: pd.DataFrame, first: float) -> Iterator[tuple[pd.DataFrame, pd.Series, float]]:
        """The lives present in each quarter, as they are in its middle; when each enters it; and its end."""
        for start in np.arange(first, CLOSES, STEP):
            present = lives[(lives["issued"] < start + STEP) & (lives["left"] > start)]
            enters = present["issued"].clip(lower=start)
            yield _at(present, (enters + start + STEP) / 2), enters, start + STEP

    def _is_epidemic(self, end: float) -> bool:
        return "epidemic" in self.troubles and 2020.25 < end <= 2021

    @cached_property
    def lives(self) -> pd.DataFrame:
        random, size = np.random.default_rng(self.seed), self.size
        issued, is_term = random.uniform(FIRST_ISSUE, CLOSES, size), random.random(size) < 0.3
        lives = pd.DataFrame({"issued": issued, "issue_year": np.floor(issued), "claimed": False})
        lives["issue_age"] = random.triangular(35, 62, 84, size) // (
            1 if "whole ages" in self.troubles else 1e-3
        )
        lives["issue_age"] /= 1 if "whole ages" in self.troubles else 1000
        lives["sex"] = pd.Categorical(random.choice(["F", "M"], size))
        lives["plan"] = pd.Categorical(np.where(is_term, "Term", "Whole life"))
        lives["amount"] = 500 + random.lognormal(11.1 + 0.6 * is_term, 1.1).round(-2)
        lives["left"] = issued + random.exponential(35, size)
        for at, enters, end in self._quarters(lives, FIRST_ISSUE):
            force = self.true_force(at) * (1.6 if self._is_epidemic(end) else 1)
            when = enters + random.exponential(1 / force)
            when = when[when < at["left"].clip(upper=end)]
            lives.loc[when.index, "left"], lives.loc[when.index, "claimed"] = when, True
        return lives

    @cached_property
    def policies(self) -> pd.DataFrame:
        random, lives, troubles = np.random.default_rng([self.seed, 1]), self.lives, self.troubles
        unknown = (random.random(self.size) < 0.015) & ("unreported" in troubles and self.claim == "Death")
        unknown |= (lives["left"] + random.gamma(2, 0.12, self.size) > CLOSES) & ("late" in troubles)
        left = lives["left"].mask((unknown & lives["claimed"]) | (lives["left"] >= CLOSES))
        issue_date, exit_date = _as_dates(lives["issued"]), _as_dates(left)
        if "due dates" in troubles and self.claim == "Lapse":
            issue_date -= pd.to_timedelta((issue_date.dt.day - 28).clip(lower=0), "D")
            months = np.ceil((left - lives["issued"])[left.notna() & lives["claimed"]] * 12).astype(int)
            for count, rows in months.groupby(months):
                exit_date.loc[rows.index] = issue_date[rows.index] + pd.DateOffset(months=int(count))
        policies = lives[["sex", "plan", "amount"]].assign(issue_date=issue_date, exit_date=exit_date)
        policies["status"] = np.select([left.isna(), lives["claimed"]], ["In force", self.claim], "Other")
        if "whole ages" in troubles:
            policies["issue_age"] = lives["issue_age"]
        else:
            policies["birth_date"] = _as_dates(lives["issued"] - lives["issue_age"])
        held = random.geometric(0.55, self.size) if "several policies" in troubles else 1
        policies = policies.loc[policies.index.repeat(held)].reset_index(names="life_id")
        return policies.drop(columns=["life_id"] * ("no life id" in troubles)).reset_index(names="policy_id")

    def fit(self, has_basis: bool = True, **settings: object) -> analysis.ClusterBins:
        """The bins have no part in the proposal, so they are not searched for."""
        model = analysis.ClusterBins(**{"bins": 4, "weights": "equal"} | self.settings | settings)
        return model.fit(self.policies, self.basis if has_basis else None)

    @cached_property
    def in_force(self) -> pd.DataFrame:
        """In the middle of the last year."""
        return _at(self.lives.query(f"issued < {CLOSES - 0.5} < left"), CLOSES - 0.5)

    def error(self, force: np.ndarray) -> float:
        """The root mean square of the log of a force over the true one, weighted by claims, in per cent."""
        true = self.true_force(self.in_force)
        return float(100 * np.average(np.log(force / true) ** 2, weights=true) ** 0.5)

    def oracle(self) -> np.ndarray:
        if not self.truth:
            return self.table_force(self.in_force)
        rows = [
            np.column_stack(
                [
                    at["claimed"] & (at["left"] <= end),
                    self.table_force(at) * (at["left"].clip(upper=end) - enters),
                    self._columns(at),
                ]
            )
            for at, enters, end in self._quarters(self.lives, OPENS)
            if not self._is_epidemic(end)
        ]
        claims, expected, *columns = np.vstack(rows).T
        model = PoissonRegressor(alpha=0, fit_intercept=False, solver="newton-cholesky")
        model.fit(np.column_stack(columns), claims / expected, sample_weight=expected)
        return np.asarray(self.table_force(self.in_force) * model.predict(self._columns(self.in_force)))


def _at(lives: pd.DataFrame, calendar: pd.Series | float) -> pd.DataFrame:
    duration = calendar - lives["issued"]
    return lives.assign(calendar=calendar, duration=duration, age=lives["issue_age"] + duration)


def look_up(table: pd.DataFrame, points: pd.DataFrame) -> np.ndarray:
    """A proposed table's force at each point, found with none of the package's own code."""
    keys = points.assign(policy_year=points["duration"] + 1).filter(table.columns)
    for key in keys.select_dtypes("number"):
        edges = np.unique(table[key])
        keys[key] = edges[np.searchsorted(edges, keys[key], "right") - 1]
    rates = keys.merge(table, "left")
    return np.asarray(rates["rate"] if "rate" in rates else -np.log1p(-rates["q"]))


def measure(office: Office) -> dict[str, object]:
    results = office.fit().results
    forces = {
        "unchanged": office.table_force(office.in_force),
        "proposed": look_up(results.proposed_basis, office.in_force),
        "oracle": office.oracle(),
    }
    return {
        "claim": office.claim,
        "claims": results.totals.claims,
        "truth": ", ".join(office.truth),
        "troubles": ", ".join(office.troubles),
        "advice": results.summary["advice"],
        "terms": ", ".join(results.terms["kind"] + " by " + results.terms["driver"]),
    } | {name: office.error(force) for name, force in forces.items()}


def main(count: int = 40, first_seed: int = 1000) -> None:
    seeds = range(first_seed, first_seed + count)
    table = pd.DataFrame([measure(Office.drawn(seed)) for seed in seeds], seeds)
    print(table.round(1).to_string())
    true, errors = (
        table[table["truth"] == ""],
        table[table["truth"] != ""][["unchanged", "proposed", "oracle"]].mean(),
    )
    print(f"\nTrue tables changed: {(true['advice'] != 'keep').sum()} of {len(true)}")
    print(f"Mean error where the table is wrong, in per cent:\n{errors.round(1).to_string()}")
    print(f"Proposed over oracle: {errors['proposed'] / errors['oracle']:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
