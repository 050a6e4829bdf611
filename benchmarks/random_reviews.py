"""Small binning studies in which every setting and form of input varies at once.

Each must end in a paper or a refusal. Run: python -m benchmarks.random_reviews [COUNT [FIRST]]
"""

import sys
import time
import traceback
from typing import Any

import numpy as np
import pandas as pd

import analysis
from analysis.bins.scope import Scope
from analysis.experience.walk import Walk
from tests.papers import paper_of

OPENS = pd.Timestamp("2005-01-01")


def _days(years: np.ndarray) -> pd.TimedeltaIndex:
    return pd.to_timedelta(np.floor(years * 365.25), "D")


def _table(random: np.random.Generator, force: float, slope: float, has_ages: bool) -> pd.DataFrame:
    """A basis in one of its layouts, roughly at the true rates, and sometimes with gaps or zeros."""
    layout = random.choice(["duration", "age", "both", "select"] if has_ages else ["duration"])
    ages, years = np.arange(random.choice([0, 0, 45]), 125, random.choice([1, 1, 5])), np.arange(30)
    keys = {
        "duration": {"duration": years},
        "age": {"age": ages},
        "both": {"age": ages, "duration": years[:4]},
    }
    sides = keys.get(layout, {"issue_age": np.arange(15, 90), "duration": years[:3]})
    table = pd.MultiIndex.from_product(list(sides.values()), names=list(sides)).to_frame(index=False)
    if layout == "select":
        table = pd.concat([table, pd.DataFrame({"age": np.arange(15, 125)})], ignore_index=True)
    age = table.get("age", pd.Series(55.0, table.index))
    age = age.fillna(table["issue_age"] + table["duration"]) if layout == "select" else age
    rate = force * np.exp(slope * (age - 55)) * random.choice([1, 1, 0.7, 1.5])
    rate = rate.mask((table.index < len(table) / 2.5) & (random.random() < 0.1) & (layout != "select"), 0)
    table = table.assign(q=-np.expm1(-rate)) if random.random() < 0.7 else table.assign(rate=rate)
    return pd.DataFrame({"sex": ["F", "M"]}).merge(table, "cross") if random.random() < 0.3 else table


def draw(seed: int) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame | None]:
    """The settings, the policies and the basis."""
    random = np.random.default_rng([21, seed])

    def sometimes(chance: float = 0.5) -> bool:
        return bool(random.random() < chance)

    size, is_death = int(random.choice([15, 400, 1000, 3000])), sometimes()
    force, slope = (random.choice([0.004, 0.03]), 0.08) if is_death else (random.choice([0.05, 0.4]), 0.0)
    issued = OPENS + _days(random.uniform(0, random.choice([0.001, 3, 15]), size))
    age, plan = random.uniform(25, 75, size), random.choice(["A", "B", "C"], size, p=[0.7, 0.29, 0.01])
    amount = random.lognormal(11, random.choice([0, 1, 2]), size).round(-2)
    hazard = force * np.exp(slope * (age - 50)) * np.where(plan == "B", random.choice([1, 2.5]), 1)
    hazard *= np.exp(random.choice([0, 0, 0.4]) * np.log((amount + 100) / 6e4))
    hazard *= np.where(issued.year >= 2012, random.choice([1, 1, 2]), 1)
    claimed, other = random.weibull(random.choice([0.7, 1, 2]), size) / hazard, random.exponential(25, size)
    stay, heaps = np.minimum(claimed, other).clip(max=60), random.choice([0, 0, 1, 12])
    left = issued + _days(stay)
    if heaps:
        months = np.ceil(stay * heaps).astype(int) * 12 // heaps
        left = pd.DatetimeIndex([day + pd.DateOffset(months=n) for day, n in zip(issued, months)])
    end = pd.Timestamp("2021-12-31") - _days(random.uniform(0, 1, 1) * sometimes(0.3))[0]
    status = np.where(
        left > end, "In force", np.where(claimed < other, "Death" if is_death else "Lapse", "Other")
    )
    columns: dict[str, Any] = {"status": status, "sex": random.choice(["F", "M"], size), "plan": plan}
    settings: dict[str, Any] = {
        "claim": "Death" if is_death else "Lapse",
        "min_cell": int(random.choice([0, 11, 11])),
    }
    has_dates, has_ages = sometimes(0.75), sometimes(0.8)
    if has_dates:
        columns |= {"issue_date": issued, "exit_date": left.where(left <= end)}
        settings |= {"end": str(end.date())}
        settings |= (
            {"start": str(random.choice(["2008-01-01", "2016-05-17", "2021-01-01"]))} if sometimes() else {}
        )
        settings |= {"leave_out": [2020, "none"][random.integers(2)]} if sometimes(0.25) else {}
    else:
        columns |= {
            "exit_duration": np.minimum(stay, (end - issued).days / 365.25).round(random.choice([0, 2, 6]))
        }
    if has_ages:
        ages = {"issue_age": np.floor(age) if sometimes() else age}
        columns |= {"birth_date": issued - _days(age)} if has_dates and sometimes() else ages
    policies = pd.DataFrame(columns | ({"amount": amount} if sometimes(0.7) else {}))
    if sometimes(0.3):
        policies = policies.loc[policies.index.repeat(random.geometric(0.5, size))]
        policies = policies.reset_index(names="life_id") if sometimes() else policies.reset_index(drop=True)
        policies["policy_id"] = policies.index
    elif sometimes(0.1):
        policies["count"] = random.integers(1, 4, size)
    possible = ["duration", *["age"] * has_ages, *["calendar"] * has_dates]
    settings["factors"] = [name for name in possible if sometimes(0.6)] or ["duration"]
    settings["by"] = [name for name in ("plan", "amount") if name in policies and sometimes(0.5)]
    settings |= {"bins": int(random.choice([1, 5, 400]))} if sometimes(0.6) else {}
    settings |= {"weights": "equal"} if sometimes() else {}
    settings |= {"materiality": 0.15, "false_alarm": 0.2} if sometimes(0.2) else {}
    settings |= (
        {"expert": {"duration": [0, 1.5, 5, 40]}}
        if "duration" in settings["factors"] and sometimes(0.3)
        else {}
    )
    if sometimes(0.35):
        return settings, policies, None
    basis = _table(random, force, slope, has_ages)
    settings["by"] += ["sex"] * ("sex" in basis)
    settings |= {"improvement": {"base_year": 2015, "rate": 0.01}} if has_dates and sometimes(0.2) else {}
    return (
        settings,
        policies.assign(multiple=1 + (policies["plan"] == "C")) if sometimes(0.2) else policies,
        basis,
    )


def check_totals(results: Any) -> None:
    claims, exposure = results.totals.claims, results.totals.exposure
    for name in ("bins", "article_bins", "unit_bins", "years", "cells"):
        table = results.tables[name]
        assert table["claims"].sum() == claims, name
        assert np.isclose(table["exposure"].sum(), exposure, rtol=1e-6), name
    if fit := results.basis:
        sums = fit.actual_expected.groupby(["kind", "view"])[["claims", "expected"]].sum()
        for (kind, view), row in sums.iterrows():
            whole = "all" if view == "all" or (kind, view) == ("factor", "calendar") else "judged"
            assert np.allclose(row, sums.loc["whole", whole]), view
        assert fit.claims + fit.claims_outside == claims
        assert np.isclose(results.cells["expected"].sum(), fit.expected)
    rates = results.proposed_basis[results.proposal.measure]
    assert rates.between(0, 1 if rates.name == "q" else 1e6).all()
    assert len(results.adjustments) <= 40
    assert results.proposal.highest_factor < 100
    for name, table in results.tables.items():
        if {"lower", "upper"} <= set(table):
            assert not (table["lower"] > table["upper"]).any(), name


def outcome(seed: int, draw_plots: bool = False) -> str:
    """The advice or the refusal. Anything else that can go wrong raises."""
    settings, policies, basis = draw(seed)
    try:
        model = analysis.ClusterBins(**settings).fit(policies, basis)
        check_totals(model.results)
        paper = paper_of(model.report())
    except analysis.StudyError as refusal:
        return f"refused: {refusal}"
    assert not paper.impossible(), paper.impossible()[:2]
    if draw_plots:
        paper.draw()
    # The proposal must be a basis that the same study can read, and that expects what the factors say.
    proposed = {"frame": model.results.proposed_basis, "as_given": True}
    again = model.of_study(model._study({"policies": policies, "basis": proposed}), model.folder).read()
    if model.results.basis and model.results.base_rates.empty:
        in_file = Walk(Scope(again, model.settings, 0)).by_row(again.basis)["expected"].sum()
        by_factors = model.results.basis.whole("all")["proposed_expected"]
        assert np.isclose(in_file, by_factors, rtol=0.02), (in_file, by_factors)
    return str(model.results.proposal.action)


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), None, None][:2]
    failures = 0
    for seed in range(first or 0, (first or 0) + (count or 150)):
        started = time.process_time()
        try:
            said = outcome(seed, draw_plots=seed % 5 == 0)[:110]
        except Exception:
            failures, said = failures + 1, f"FAILED\n{traceback.format_exc(limit=-3)}"
        print(f"{seed:4} {time.process_time() - started:4.1f} s  {said}", flush=True)
    sys.exit(failures > 0)
