"""Nothing that is published or adopted depends on how large the largest people's amounts are."""

import numpy as np
import pandas as pd
import pytest

from analysis.archetypes.preparation import PEOPLE_CAPPED, cap_year, tail_loads
from benchmarks.health_books import read
from benchmarks.plans import simulate_plan
from tests.archetype_books import extra_encounters, fitted, grouped_book, published_words, usual_model


@pytest.fixture(scope="module")
def book():
    """With paid dates and run-out, so that the chain ladder is tried too."""
    plan = simulate_plan(1500, seed=4)
    delays = pd.to_timedelta(np.random.default_rng(0).gamma(2, 15, len(plan.encounters)).astype(int), "D")
    claims = plan.encounters.assign(paid_date=plan.encounters["service_date"] + delays)
    return claims[claims["paid_date"] < "2026"], plan.members


def test_making_each_years_largest_claim_five_times_larger_moves_nothing_published(book):
    claims, members = book
    largest = claims.groupby(claims["service_date"].dt.year)["allowed"].idxmax()
    larger = claims.assign(allowed=claims["allowed"] * np.where(claims.index.isin(largest), 5, 1))
    before, after = (fitted(each, members, by=["employer"], k=4) for each in (claims, larger))
    assert before.results.run_out.completed and after.results.model == before.results.model
    assert after.report().figures() == before.report().figures()
    assert published_words(after.report()) == published_words(before.report())
    assert after.results.summary["total_allowed"] == pytest.approx(
        larger.query("service_date < '2025'")["allowed"].sum()
    )


def test_the_next_years_totals_are_true_amounts():
    later = grouped_book()[0].query("service_date >= '2025'")["allowed"].sum()
    assert usual_model().results.clusters["next_total_allowed"].sum() == pytest.approx(later)


def test_the_largest_claim_is_capped_though_its_member_is_not_among_the_costliest():
    encounters, members = grouped_book(300, 4)
    ids = members["member_id"]
    steady = extra_encounters(np.repeat(ids[:10], 100), "Dialysis", 30_000.0 + np.arange(1000))

    def capped(amount):
        claims = pd.concat([encounters, steady, extra_encounters(ids[20:21], "Transplant", amount)])
        return cap_year(read(claims, members)[0].this_year)

    (year, caps), (other, other_caps) = capped(900_000.0), capped(4_500_000.0)
    assert caps == other_caps and (year.cost == caps["member"]).sum() == PEOPLE_CAPPED + 1
    for name in ("cost", "service_cost", "monthly_cost", "monthly_service_cost"):
        assert (getattr(year, name) == getattr(other, name)).all()
        assert getattr(year, name).sum() == pytest.approx(year.cost.sum())


@pytest.mark.parametrize("draw", [lambda r: r.lognormal(0, 1.3, 3000), lambda r: r.pareto(3, 3000)])
def test_the_tail_puts_back_about_what_the_cap_takes(draw):
    random, taken, put_back = np.random.default_rng(0), 0, 0
    for _ in range(80):
        cost = draw(random)
        capped = cost.clip(max=np.sort(cost)[-PEOPLE_CAPPED - 1])
        taken += (cost - capped).sum()
        put_back += capped @ (tail_loads(capped, capped < cost) - 1)
    assert put_back == pytest.approx(taken, rel=0.3)


def test_both_copies_adopt_the_same_figures(book):

    model = fitted(*book)
    exact = type(model).of_study(model.study.model_copy(update={"min_cell": 0}), model.folder, model.results)
    reports = [model.report(), exact.report()]
    published, in_full = (
        {c.label: c.shown() for c in each.make("tbl", "prices").columns} for each in reports
    )
    assert published.pop("Members") != in_full.pop("Members") and published == in_full
    assert reports[0].finding("price") == reports[1].finding("price")
