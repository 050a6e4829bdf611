"""Measures the proposed basis on simulated books whose truth is known.

Run: python -m benchmarks.proposal [BOOKS]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import analysis
from analysis.binning.results import BinningResults
from analysis.simulate.lives import END, select_grid, simulate_lives, steeper_than_table, table_q
from analysis.simulate.policies import Force, simulate_policies, spike_and_dip

FIRST_SEED, FRESH = 1000, 100_000


@dataclass(frozen=True)
class Kind:
    """`truth` is the force at points with issue_age, age, duration, sex and amount."""

    book: Callable[[int], pd.DataFrame]
    truth: Callable[[pd.DataFrame], np.ndarray]
    basis: object
    settings: dict
    # The yearly cells of the crude rates.
    crude: list[str]
    old: Callable[[pd.DataFrame], np.ndarray] | None = None


def _lives(times: Callable, has_basis: bool = True) -> Kind:
    def force(points: pd.DataFrame, times: Callable = times) -> np.ndarray:
        years = points.assign(age=np.floor(points["age"]), duration=np.floor(points["duration"]))
        return -np.log1p(
            -np.asarray(table_q(years["age"], years["duration"], years["sex"] == "F") * times(years))
        )

    basis = [{"frame": select_grid(sex), "constants": {"sex": sex}, "per": 1000} for sex in "FM"]
    settings = {"claim": "Death", "start": "2018-01-01", "end": END, "by": "sex"}
    old = (lambda points: force(points, lambda years: 1)) if has_basis else None
    return Kind(
        lambda seed: simulate_lives(60_000, seed, times),
        force,
        basis if has_basis else None,
        settings,
        ["sex", "age"],
        old,
    )


def _savings(
    force: Force, has_basis: bool = True, measure: str = "rate", crude: str = "duration", size: int = 20_000
) -> Kind:
    return Kind(
        lambda seed: simulate_policies(size, seed, force),
        lambda points: force(points["age"].to_numpy(), points["duration"].to_numpy(), np.empty(0)),
        pd.DataFrame({"duration": [4, 5, 6], measure: 0.14}) if has_basis else None,
        {"claim": "Lapsed"},
        [crude],
        (lambda points: np.full(len(points), 0.14)) if has_basis else None,
    )


def _falls_with_age(age: np.ndarray, duration: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    return 0.25 * np.exp(-0.025 * (age - 22))


KINDS = {
    "Deaths steeper than a select table": _lives(steeper_than_table),
    "Large policies die at 180%": _lives(lambda year: np.where(year["amount"] >= 750_000, 1.8, 0.95)),
    "Women at 85%, men at 120%": _lives(lambda year: np.where(year["sex"] == "F", 0.85, 1.2)),
    "A spike and a dip, against a flat force": _savings(spike_and_dip()),
    "Lapses fall with age, against q by duration": _savings(_falls_with_age, measure="q", crude="age"),
    "Deaths, with no basis": _lives(steeper_than_table, has_basis=False),
    "A spike and a dip, with no basis": _savings(spike_and_dip(), has_basis=False),
}
# Two books this small differ in level by more than is worth changing about one time in seven.
SMALL = {"A spike and a dip, 5,000 policies": _savings(spike_and_dip(), size=5000)}


def fit(kind: Kind, seed: int, basis: object) -> BinningResults:
    """The bins have no part in the proposal, so they are not searched for."""
    return analysis.ClusterBins(bins=2, weights="equal", **kind.settings).fit(kind.book(seed), basis).results


def exposed_points(policies: pd.DataFrame, per_year: int = 20) -> pd.DataFrame:
    """Moments of exposure, each of which stands for the same time."""
    if "exit_date" in policies:
        years = [
            (day - policies["issue_date"]).dt.days / 365.25
            for day in (pd.Timestamp("2018-01-01"), policies["exit_date"].fillna(pd.Timestamp(END)))
        ]
        policies, per_year = policies.assign(entry_duration=years[0].clip(lower=0), exit_duration=years[1]), 1
    points = policies.merge(
        pd.DataFrame({"duration": (np.arange(20 * per_year) + 0.5) / per_year}).query(
            f"duration < {policies['exit_duration'].max()}"
        ),
        "cross",
    )
    points = points[points["duration"].between(points["entry_duration"], points["exit_duration"])]
    return points.assign(age=points["issue_age"] + points["duration"]).reset_index(drop=True)


def look_up(table: pd.DataFrame, points: pd.DataFrame) -> np.ndarray:
    """A proposed table's force at each point, found with none of the package's own code."""
    if "policy_year" in table:
        table = table.assign(duration=table["policy_year"] - 1)
    if "issue_age" in table and table["issue_age"].isna().any():
        select = table.dropna(subset="issue_age").drop(columns="age")
        ultimate = table.dropna(subset="age").drop(columns=["issue_age", "duration", "policy_year"])
        is_select = points["duration"] < select["duration"].max() + 1
        return np.where(is_select, look_up(select, points), look_up(ultimate, points))
    found = points.filter(table.columns.drop(["q", "rate"], errors="ignore"))
    for key in found.select_dtypes("number"):
        edges = np.unique(table[key]).astype(float)
        found[key] = edges[(np.searchsorted(edges, found[key], "right") - 1).clip(0)]
    rates = found.merge(table, "left")
    return np.asarray(rates["rate"] if "rate" in rates else -np.log1p(-rates["q"]))


def crude_rates(policies: pd.DataFrame, points: pd.DataFrame, kind: Kind) -> np.ndarray:
    """Claims over exposure in whole years. Half a claim keeps a thin cell's rate above zero."""
    claims = policies[policies["status"] == kind.settings["claim"]]
    if "exit_date" in claims:
        claims = claims[claims["exit_date"] >= kind.settings["start"]]
        claims = claims.assign(exit_duration=(claims["exit_date"] - claims["issue_date"]).dt.days / 365.25)
    claims = claims.assign(
        duration=claims["exit_duration"], age=claims["issue_age"] + claims["exit_duration"]
    )
    cells = [
        frame.assign(age=frame["age"] // 1, duration=frame["duration"] // 1)[kind.crude]
        for frame in (claims, points)
    ]
    years = cells[1].value_counts() / (1 if "exit_date" in claims else 20)
    rates = cells[0].value_counts().reindex(years.index, fill_value=0).clip(lower=0.5) / years
    return cells[1].merge(rates.rename("rate").reset_index(), "left")["rate"].to_numpy()


def is_kept(kind: Kind, seed: int, proposed: pd.DataFrame) -> bool:
    return bool(fit(kind, seed + FRESH, proposed).summary["advice"] == "keep")


def errors(kind: Kind, seed: int, proposed: pd.DataFrame) -> dict[str, float]:
    """An error is the root mean square of the log of a force over the true one, weighted by true claims."""
    policies = kind.book(seed)
    points = exposed_points(policies)
    truth = kind.truth(points)
    forces = {
        "proposed": look_up(proposed, points),
        "crude": crude_rates(policies, points, kind),
    }
    if kind.old:
        forces["rescaled"] = kind.old(points) * truth.sum() / kind.old(points).sum()
    return {name: np.average(np.log(f / truth) ** 2, weights=truth) ** 0.5 for name, f in forces.items()}


def measure(kind: Kind, seed: int) -> dict[str, float]:
    proposed = fit(kind, seed, kind.basis).proposed_basis
    return errors(kind, seed, proposed) | {"keep": is_kept(kind, seed, proposed)}


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 20))
    print("| Book | Kept on a fresh book | Error, proposed | Old basis rescaled | Crude yearly rates |")
    for name, kind in (KINDS | SMALL).items():
        found = pd.DataFrame([measure(kind, seed) for seed in seeds])
        means = (
            f"{found[column].mean():.1%}" if column in found else ""
            for column in ("proposed", "rescaled", "crude")
        )
        print(f"| {name} | {found['keep'].sum()} of {len(found)} | {' | '.join(means)} |", flush=True)
