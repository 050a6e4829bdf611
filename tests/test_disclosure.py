"""The rules of the one disclosure step, on tables small enough to work by hand."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

from analysis.exhibits.disclosure import disclose, disclose_table
from analysis.results import Answer, Results, roles_of
from schemas import roles
from schemas.roles import Count, Estimate, Exposure, Label, Money, Private, Public, Table, Uncapped, ratio

NAN = float("nan")


def shown(table, **columns):
    return disclose_table(table.worked(pd.DataFrame(columns)), table, 11)


def same(values, wanted):
    np.testing.assert_array_equal(np.array(values, float), wanted)


GROUPS = Table(
    "",
    {
        "group": Public(""),
        "members": Count(""),
        "cost": Money(""),
        "largest": Private(""),
        "uncapped": Uncapped(""),
        "mean": ratio("", "cost", "members"),
        "upper": Estimate("", follows="mean"),
        "median": Estimate(""),
    },
)


def groups(members):
    return shown(
        GROUPS,
        group=["A", "B"],
        members=members,
        cost=[123_456.0, 7654.0],
        largest=[100.0, 100.0],
        uncapped=[501_111.0, 7654.0],
        upper=[5000.0, 900.0],
        median=[1234.56, 333.33],
        undeclared=[1, 2],
    )


def test_counts_round_to_five_money_to_three_figures_and_means_follow_from_those():
    table = groups([48, 13])
    assert list(table) == ["group", "members", "cost", "uncapped", "upper", "median", "mean", "withheld"]
    same(table["members"], [50, 15])
    same(table["cost"], [123_000, 7650])
    same(table["mean"], [2460, 510])
    same(table["median"], [1200, 300])
    same(table["upper"], [4800, 800])
    assert not table["withheld"].any()


@pytest.mark.parametrize("few", [1, 10])
def test_every_figure_of_a_small_group_is_withheld(few):
    table = groups([48, few])
    assert table.iloc[1].drop(["group", "withheld"]).isna().all()
    assert table.iloc[0].drop("uncapped").notna().all() and table["withheld"].tolist() == [False, True]


def test_eleven_is_shown_and_no_count_is_rounded_to_below_it():
    same(shown(Table("", {"members": Count("")}), members=[48, 11, 12, 13])["members"], [50, 11, 11, 15])


def test_uncapped_money_is_only_in_an_exact_report():
    table = groups([48, 13])
    assert table["uncapped"].isna().all() and not table["withheld"].any()
    same(disclose_table(pd.DataFrame({"members": [48], "uncapped": [12.5]}), GROUPS, 0)["uncapped"], [12.5])


YEARS = Table(
    "",
    {
        "level": Label(""),
        "from": Public(""),
        "to": Public(""),
        "policies": Count("", overlaps=True),
        "claims": Count("", out_of="initial"),
        "initial": Exposure(""),
        "q": ratio("", "claims", "initial"),
    },
    band=("from", "to"),
)


def years(policies, claims, level=None):
    edges = pd.Series(level or ["A"] * len(claims)).pipe(lambda names: names.groupby(names).cumcount())
    given = {"from": edges, "to": edges + 1} | ({"level": level} if level else {})
    return shown(YEARS, **given, policies=policies, claims=claims, initial=np.array(policies, float))


def test_thin_bands_are_pooled_and_the_last_is_left_open():
    table = years([900, 800, 700, 300, 40, 2], [52, 4, 9, 30, 3, 0])
    same(table["from"], [0, 1, 3])
    same(table["to"], [1, 3, np.inf])
    same(table["claims"], [50, 15, 35])
    same(table["policies"], [900, 800, 300])
    same(table["q"], [0.0556, 0.01, 0.103])


def test_a_small_remainder_is_withheld_like_a_small_count():
    table = years([200, 200], [197, 180])
    same(table["claims"], [NAN, 180])
    same(table["q"], [NAN, 0.9])


def test_exposure_that_counts_people_is_rounded_as_a_count_is():
    same(years([48], [13])["initial"], [50])
    narrow = Table("", {"claims": Count(""), "exposure": Exposure("")})
    same(shown(narrow, claims=[1409], exposure=[12.43])["exposure"], [12.4])


def test_one_policy_seen_in_twelve_years_is_still_a_rare_label():
    table = years([500, *[1] * 12], [40, *[0] * 12], ["Usual", *["Unique"] * 12])
    assert table["level"].tolist() == ["Usual", "Other"]
    same(table["claims"], [40, NAN])
    same(table["initial"], [500, NAN])


def test_thin_labels_are_pooled_but_a_lone_common_one_keeps_its_name():
    table = years([500, 300, 200], [40, 7, 6], ["A", "B", "C"])
    assert table["level"].tolist() == ["A", "Other"]
    same(table["claims"], [40, 15])
    table = years([500, 300], [40, 7], ["A", "B"])
    assert table["level"].tolist() == ["A", "B"]
    same(table["q"], [0.08, NAN])


def test_a_flag_or_a_count_goes_with_the_count_that_it_rests_on():
    columns = {"claims": Count(""), "misses": Public("", of="claims"), "policies": Count("", of="claims")}
    table = shown(Table("", columns), claims=[40, 3], misses=[True, True], policies=[500, 500])
    same(table["misses"], [1, NAN])
    same(table["policies"], [500, NAN])


def test_a_place_is_shown_no_finer_than_its_step():
    table = Table("", {"claims": Count(""), "date": Estimate("", step=0.25)})
    same(shown(table, claims=[5000], date=[2020.3137])["date"], [2020.25])


@pytest.mark.parametrize("last_bits", [1 - 1e-15, 1, 1 + 1e-15])
def test_a_half_rounds_up_whatever_the_processor_left_in_its_last_bits(last_bits):
    roles = {"claims": Count(""), "rate": Estimate(""), "date": Estimate("", step=0.1), "cost": Money("")}
    halves = {"rate": [0.03035, 0.0165], "date": [20.25, 0.05], "cost": [12_450, 1005]}
    exact = {name: np.array(values) * last_bits for name, values in halves.items()}
    rows = shown(Table("", roles), claims=[10_000, 50], **exact)
    same(rows["rate"], [0.0304, 0.017])
    np.testing.assert_allclose(rows["date"], [20.3, 0.1])
    same(rows["cost"], [12_500, 1010])


AGES = Table(
    "",
    {
        "from": Public(""),
        "to": Public(""),
        "claims": Count(""),
        "paid": Money(""),
        "median": Estimate("", of="claims"),
    },
    band=("from", "to"),
)


def test_a_pooled_band_adds_its_money_and_loses_its_median_and_its_rare_edge():
    edges = {"from": [17, 20, 30], "to": [20, 30, 40]}
    money = {"paid": [900.0, 1100.0, 5000.0], "median": [450.0, 30.0, 50.0]}
    table = shown(AGES, **edges, claims=[2, 38, 100], **money)
    same(table["from"], [-np.inf, 30])
    same(table["paid"], [2000, 5000])
    same(table["median"], [NAN, 50])


@dataclass(frozen=True)
class Book(Answer):
    members: Annotated[int, Count("")]
    deaths: Annotated[int, Count("")]
    months: Annotated[float, Exposure("", of="members", person=12)]
    death_cost: Annotated[float, roles.Amount("")]
    oldest: Annotated[float, Private("")]
    verdict: Annotated[list[str], Public("")]
    people: Annotated[pd.DataFrame, Table("", {"x": Public(""), "id": Private("")}, shown="individuals")]
    ids: Annotated[pd.DataFrame, Table("", {"id": Public("")}, shown="never")]


@dataclass(frozen=True)
class BookResults(Results):
    book: Book


def book(min_cell, individuals=False):
    people = pd.DataFrame({"x": [1.5], "id": ["A"]})
    exact = Book(48, 3, 576.0, 999.0, 104.5, ["real"], people, people[["id"]])
    return disclose(BookResults(exact, model={"a": 1}), min_cell, individuals)


def test_single_figures_meet_the_same_rules():
    results = book(11)
    assert (results.book.members, results.book.months, results.book.verdict) == (50, 600, ["real"])
    same([results.book.deaths, results.book.death_cost], [NAN, NAN])
    assert (
        results.book.oldest is None
        and results.people.empty
        and results.model == {}
        and "b" not in results.summary
    )


def test_an_exact_report_has_exact_figures_and_still_no_ids():
    results = book(0, individuals=True)
    assert (results.book.members, results.book.deaths, results.book.death_cost) == (48, 3, 999)
    assert list(results.people) == ["x", "withheld"] and len(results.people) == 1 and results.ids.empty


def test_a_figure_with_no_role_or_nothing_to_rest_on_is_refused():
    @dataclass(frozen=True)
    class Careless(Answer):
        members: int

    with pytest.raises(TypeError, match="no role"):
        roles_of(Careless)
    with pytest.raises(TypeError, match="needs a Count"):
        Table("", {"mean": Estimate("")})
