"""A basis as it is published, and the claims that it expects."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.binning.bins import Cells
from analysis.binning.expected import Expected
from analysis.simulate.lives import select_grid, simulate_lives, table_q
from benchmarks import review_books
from benchmarks.advice import scope_of
from tests.helpers import experience_of, refusal, write_study

DURATIONS = "issue_age,entry_duration,exit_duration,status\n"


def book_under(folder, policies, basis, files=None, reading=None, **settings):
    write_study(folder, {}, {"basis.csv": basis} | (files or {}))
    settings = {"basis": {"path": "basis.csv"} | (reading or {})} | settings
    return Expected.of(experience_of(folder, policies, **settings))


def expected(*arguments, **settings):
    return book_under(*arguments, **settings).tabulate({}).expected.item()


@pytest.mark.parametrize(
    ("policies", "basis", "claims"),
    [
        ("40,0,1.25,Lapsed", "duration,q\n0,0.5\n1,0.6", 0.5 + 0.6),
        ("40,0,1.25,Lapsed", "duration,rate\n0,0.5\n1,0.6", 0.5 + 0.25 * 0.6),
        ("40,0.5,1,Lapsed\n40,0,0.5,Active", "duration,q\n0,0.6", 0.6),
        ("60,0,0.75,Lapsed", "age,q\n59.5,0.01\n60.5,0.02\n61.5,0.03", 0.5 * 0.01 + 0.02),
        ("60.25,0,0.5,Lapsed", "age,q\n60,0.1\n61,0.2", 0.75 * 0.1),
        ("40,0,2.5,Lapsed", "duration,q\n0,0.1\n5,0.2", 3 * 0.1),
        ("40,0,7.5,Lapsed", "duration,q\n0,0.1\n5,0.2", 5 * 0.1 + 3 * 0.2),
        ("40,0,0.25,Lapsed", "duration,q\n0,0.19\n0.5,0.5", 0.1),
        ("40,0,1.25,Lapsed", "duration,q\n0,0.19\n1.5,0.5", 0.19 + 0.1),
        ("40,0,0,Lapsed\n40,0,1,Active", "duration,q\n0,0.1", 0.2),
        ("40.7,0,2,Lapsed", "issue_age,policy_year,q\n40,1,0.1\n40,2,0.2\n41,1,0.1\n41,2,0.1", 0.3),
    ],
    ids=[
        "q runs to the year's end",
        "a force stops at the claim",
        "parts of a year",
        "age nearest birthday",
        "a year of age",
        "a wide band",
        "the open band",
        "a short band",
        "a band's odd half year",
        "no exposure",
        "by issue age",
    ],
)
def test_expected_claims_by_hand(tmp_path, policies, basis, claims):
    assert expected(tmp_path, DURATIONS + policies, basis) == pytest.approx(claims)


def test_expected_claims_are_the_same_in_chunks(monkeypatch):
    book = Expected.of(scope_of(review_books.lives(0, 3000)).experience)
    cuts = {"age": np.arange(50.0, 90, 5), "calendar": np.arange(2018.0, 2024)}
    whole = book.tabulate(cuts)
    monkeypatch.setattr("analysis.binning.grid._CHUNK", 700)
    assert np.array(book.tabulate(cuts)) == pytest.approx(np.array(whole))


def test_amounts_and_variances_by_hand(tmp_path):
    policies = "exit_duration,status,amount\n0.5,Lapsed,10\n2,Active,100\n"
    book = book_under(tmp_path, policies, "duration,q\n0,0.1\n1,0.5")
    assert book.table({"duration": np.array([0, 1])}).set_index("duration").to_dict("list") == {
        "claims": [1, 0],
        "exposure": [1.5, 1],
        "initial_exposure": [2, 1],
        "expected": pytest.approx([0.2, 0.5]),
        "variance": pytest.approx([0.18, 0.25]),
        "claim_amount": [10, 0],
        "largest_claim": [10, 0],
        "expected_amount": pytest.approx([11, 50]),
        "amount_variance": pytest.approx([0.09 * 10_100, 2500]),
    }
    assert book.by_spell["expected"].sort_values().tolist() == pytest.approx([0.1, 0.6])


def test_a_true_q_is_met_however_the_claims_fall_within_the_year(tmp_path):
    for timing in (0.01, 0.5, 1):
        policies = DURATIONS + f"40,0,{timing},Lapsed\n" * 60 + "40,0,1,Active\n" * 40
        assert expected(tmp_path, policies, "duration,q\n0,0.6") == pytest.approx(60)


def test_a_part_year_runs_none_of_the_risk_of_an_anniversary_that_it_does_not_reach(tmp_path):
    """Of 1,000 policies, 200 lapse evenly over the year and 400 at its end. Another 1,000 are half way."""
    stops = np.concatenate(
        [(np.arange(200) + 0.5) / 200, [1] * 800, (np.arange(100) + 0.5) / 200, [0.5] * 900]
    )
    status = np.repeat(["Lapsed", "Active", "Lapsed", "Active"], [600, 400, 100, 900])
    totals = book_under(
        tmp_path, pd.DataFrame({"exit_duration": stops, "status": status}), "duration,q\n0,0.6"
    ).tabulate({})
    assert totals.expected.item() == pytest.approx(700, rel=0.015)
    assert totals.expected.item() == pytest.approx(0.6 * totals.initial_exposure.item())


def test_a_part_year_has_run_the_risk_of_a_shock_that_opens_the_year(tmp_path):
    """Half lapse as their grace period ends, in the second month. Half the policies are only 3 months in."""
    lapses = (1 + (np.arange(1000) + 0.5) / 1000) / 12
    policies = pd.DataFrame(
        {"exit_duration": [*lapses, *[0.25, 1] * 500], "status": np.repeat(["Lapsed", "Active"], 1000)}
    )
    assert expected(tmp_path, policies, "duration,q\n0,0.5") == pytest.approx(1000, rel=0.01)


def test_an_anniversary_s_risk_falls_in_the_month_of_its_lapses(tmp_path):
    rows = (
        "issue_date,exit_date,status\n"
        + "2021-03-01,2022-03-01,Lapsed\n" * 300
        + "2021-03-01,,Active\n" * 300
    )
    book = book_under(tmp_path, rows, "duration,q\n0,0.5\n1,0", end="2022-12-31")
    totals = book.tabulate({"calendar": 2022 + np.array([59, 90]) / 365})
    assert totals.claims.ravel().tolist() == [0, 300, 0]
    assert totals.expected.ravel() == pytest.approx([0, 300, 0], abs=1)


def test_a_force_in_three_factors_with_improvement_matches_a_count_in_small_steps(tmp_path):
    random = np.random.default_rng(0)
    sides = {"sex": ["F", "M"], "age": [40, 52.5, 60], "duration": [0, 0.3, 2, 7], "calendar": [2000, 2016.5]}
    basis = pd.MultiIndex.from_product(sides.values(), names=list(sides)).to_frame(index=False)
    rates = random.uniform(0, 1, (2, 3, 4, 2))
    policies = simulate_lives(60).assign(issue_age=random.uniform(35, 60, 60))
    settings = {
        "by": "sex",
        "end": "2024-12-31",
        "claim": "Lapse",
        "improvement": {"base_year": 2015, "rate": 0.1},
    }
    book = book_under(tmp_path, policies, basis.assign(rate=rates.ravel()), **settings)
    spells, steps = book.spells, (np.arange(20_000) + 0.5) / 20_000
    at = {f: origin[:, None] + spells.stop[:, None] * steps for f, origin in spells.origin.items()}
    bands = [np.searchsorted(sides[factor], at[factor]) - 1 for factor in ("age", "duration", "calendar")]
    force = rates[(book.groups["sex"].cat.codes.to_numpy()[:, None], *bands)] * 0.9 ** (
        at["calendar"] // 1 - 2015
    )
    each = force * (bands[0] >= 0) * spells.stop[:, None] / len(steps)
    assert book.by_spell["expected"].to_numpy() == pytest.approx(each.sum(axis=1), abs=2e-3)
    cuts = {"calendar": np.array([2019.2]), "age": np.array([55.0])}
    cell = 2 * (at["calendar"] > 2019.2) + (at["age"] > 55)
    assert book.tabulate(cuts).expected.ravel() == pytest.approx(
        np.bincount(cell.ravel(), each.ravel()), rel=1e-3
    )
    assert book.coverage().exposure_outside == pytest.approx(
        ((bands[0] < 0).mean(axis=1) * spells.stop).sum(), rel=1e-3
    )
    assert book.by_cell()["expected"].sum() == pytest.approx(each.sum(), rel=1e-3)


def test_expected_claims_by_cluster_site_add_up(tmp_path):
    book = book_under(tmp_path, DURATIONS + "40,0,1,Lapsed\n40,0,2.5,Lapsed", "duration,rate\n0,0.1\n2,0.4")
    claims, found = book.by_site(Cells(book.spells, {"duration": 1}))
    assert (claims.tolist(), found.tolist()) == ([1, 1], pytest.approx([0.275, 0.025 + 0.2]))


def xtbml(*tables, name="A table", kind="Insured Lives Mortality"):
    def values(rates):
        if rates.ndim == 2:
            return "".join(f'<Axis t="{key}">{values(row)}</Axis>' for key, row in rates.iterrows())
        return (
            "<Axis>"
            + "".join(f'<Y t="{key}">{"" if pd.isna(q) else q}</Y>' for key, q in rates.items())
            + "</Axis>"
        )

    def table(rates):
        axes = "".join(f"<AxisDef><AxisName>{axis.name}</AxisName></AxisDef>" for axis in rates.axes)
        return f"<Table><MetaData>{axes}</MetaData><Values>{values(rates)}</Values></Table>"

    about = f"<ContentType>{kind}</ContentType><TableName>{name}</TableName>"
    body = "".join(map(table, tables))
    return f"\ufeff<XTbML><ContentClassification>{about}</ContentClassification>{body}</XTbML>"


GRID = select_grid("M").set_index("Issue age") / 1000
SELECT = GRID.drop(columns="Ultimate").rename(columns=int).rename_axis(index="Age", columns="Duration")
ULTIMATE = GRID["Ultimate"].set_axis(pd.Index(GRID.index + 5, name="Age")).rename("q")
LONG = SELECT.rename_axis(index="issue_age", columns="policy_year").stack().rename("q").reset_index()
LONG_ULTIMATE = ULTIMATE.rename_axis("age").reset_index()
LAYOUTS = {
    "a grid": ({"t.csv": GRID.reset_index()}, {}),
    "a workbook, per mille": ({"t.xlsx": select_grid("M")}, {"per": 1000}),
    "a grid with attained ages": ({"t.csv": GRID.assign(age=GRID.index + 5).reset_index()}, {}),
    "a grid from 0": (
        {
            "t.csv": GRID.set_axis(
                [*(f"Duration {n}" for n in range(5)), "Durations 5+"], axis=1
            ).reset_index()
        },
        {},
    ),
    "long, in one file": ({"t.csv": pd.concat([LONG, LONG_ULTIMATE])}, {}),
    "by issue age and attained age": (
        {
            "t.csv": pd.concat(
                [LONG.eval("age = issue_age + policy_year - 1").drop(columns="policy_year"), LONG_ULTIMATE]
            )
        },
        {},
    ),
    "long, in two files": ({"t1.csv": LONG, "t2.csv": LONG_ULTIMATE}, {}),
    "durations from 1": (
        {"t.csv": pd.concat([LONG.rename(columns={"policy_year": "duration"}), LONG_ULTIMATE])},
        {"durations_from": 1},
    ),
    "XTbML": ({"t.xml": xtbml(SELECT, ULTIMATE)}, {}),
    "XTbML from 0": ({"t.xml": xtbml(SELECT.rename(columns=lambda year: year - 1), ULTIMATE)}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_a_select_table_expects_the_same(tmp_path, layout):
    files, reading = LAYOUTS[layout]
    policies = DURATIONS + "40,0,8,Active\n63,3,6.5,Lapsed\n97,0,2,Active"
    years = [(40 + d, d) for d in range(8)] + [(63 + d, d) for d in range(3, 7)] + [(97, 9), (98, 9)]
    basis = [{"path": name} | reading for name in files]
    write_study(tmp_path, {}, files)
    book = Expected.of(experience_of(tmp_path, policies, basis=basis))
    assert book.tabulate({}).expected.item() == pytest.approx(
        sum(table_q(*year, False) for year in years), rel=1e-5
    )
    assert book.coverage() == (0, 0)
    assert len(book.basis.cells) == GRID.size


def test_a_select_table_with_no_ultimate_rates_covers_its_own_years(tmp_path):
    assert book_under(tmp_path, DURATIONS + "40,0,8,Lapsed", LONG).coverage() == (1, 3)
    lapses = LONG.assign(q=0.05)
    assert expected(tmp_path, DURATIONS + "40,0,8,Lapsed", lapses) == pytest.approx(0.4)


def test_ages_nearest_birthday_meet_birth_dates_half_a_year_early(tmp_path):
    files = {"t.xml": xtbml(SELECT, ULTIMATE, name="A table, ANB")}
    dated = "birth_date,issue_date,exit_date,status\n1980-04-01,2021-01-01,2021-12-31,Lapsed"
    write_study(tmp_path, {}, files)
    for policies, reading, age in (
        (dated, {}, 41),
        (dated, {"birthday": "last"}, 40),
        (DURATIONS + "40,0,1,Lapsed", {}, 40),
    ):
        book = Expected.of(experience_of(tmp_path, policies, basis={"path": "t.xml"} | reading))
        assert book.tabulate({}).expected.item() == pytest.approx(SELECT.loc[age, 1])


def test_a_select_table_goes_by_the_age_that_the_policy_was_written_at(tmp_path):
    policies = "birth_date,issue_age,issue_date,exit_date,status\n1980-04-01,41,2021-01-01,2021-12-31,Lapsed"
    assert expected(tmp_path, policies, LONG) == pytest.approx(SELECT.loc[41, 1])


def test_select_rates_that_xtbml_lists_by_attained_age_are_moved_to_their_issue_age(tmp_path):
    attained = SELECT.apply(lambda rates: rates.shift(rates.name - 1))
    text = xtbml(attained).replace("<MetaData>", "<MetaData><TableDescription>q[x-t]+t</TableDescription>")
    write_study(tmp_path, {}, {"t.xml": text})
    book = Expected.of(experience_of(tmp_path, DURATIONS + "40,0,5,Lapsed", basis="t.xml"))
    assert book.tabulate({}).expected.item() == pytest.approx(SELECT.loc[40].sum())


def test_each_level_can_have_a_file_with_bands_of_its_own(tmp_path):
    files = {"f.csv": "duration,q\n0,0.1\n1,0.2", "m.csv": "duration,q\n0,0.3\n2,0.4"}
    basis = [{"path": f"{sex}.csv", "constants": {"sex": sex}} for sex in "fm"]
    write_study(tmp_path, {}, files)
    book = Expected.of(
        experience_of(tmp_path, "sex,exit_duration,status\nF,3,Lapsed\nM,3,Active", basis=basis, by="sex")
    )
    assert book.table({}, book.groups["sex"].array)["expected"].tolist() == pytest.approx([0.5, 1.0])


def test_a_basis_can_go_by_amount(tmp_path):
    policies = "amount,exit_duration,status\n999,1,Lapsed\n1000,1,Active"
    assert expected(tmp_path, policies, "amount,duration,q\n0,0,0.1\n1e+03,0,0.3") == pytest.approx(0.4)


SCALE = pd.DataFrame(
    [[0.1, 0.2], [0.3, 0.4]], pd.Index([45, 61], name="Age"), pd.Index([2020, 2021], name="Year")
)


@pytest.mark.parametrize(
    ("scale", "base_year", "factors"),
    [
        (None, 2020, [1 / 0.99, 1, 0.99, 0.99**2]),
        ({"s.csv": "age,rate\n45,0.1\n61,0.2"}, 2018, [0.9, 0.81, 0.8**3, 0.8**4]),
        ({"s.csv": SCALE.reset_index()}, 2019, [1, 0.9, 0.7 * 0.6, 0.7 * 0.6**2]),
        ({"s.xml": xtbml(SCALE, kind="Projection Scale")}, 2019, [1, 0.9, 0.7 * 0.6, 0.7 * 0.6**2]),
    ],
)
def test_improvement_compounds_by_calendar_year_from_the_base_year(tmp_path, scale, base_year, factors):
    policies = "issue_age,issue_date,exit_date,status\n"
    policies += "59,2019-01-01,2022-06-30,Lapsed\n30,2019-01-01,2019-12-31,Active"
    settings = {"improvement_scale": next(iter(scale))} if scale else {}
    improvement = {"base_year": base_year} | ({} if scale else {"rate": 0.01})
    found = expected(tmp_path, policies, "duration,q\n0,0.1", scale, improvement=improvement, **settings)
    assert found == pytest.approx(0.1 * (sum(factors) + factors[0]))


def test_experience_that_the_basis_lacks_is_counted_apart(tmp_path):
    policies = DURATIONS + "30,0,1.5,Lapsed\n39,0,2.5,Lapsed\n50,0,3,Active"
    book = book_under(tmp_path, policies, "age,duration,rate\n40,0,0.1\n40,2,0.1\n50,0,0.1")
    assert book.coverage() == (1, 1.5 + 1 + 1)
    assert (book.tabulate({}).claims.item(), book.covered().spells.claim.sum()) == (1, 1)


@pytest.mark.parametrize(
    ("files", "settings", "words"),
    [
        ({"t.csv": "duration,q\n1,0.1\n2,0.1"}, {}, "policy_year"),
        ({"t.csv": "policy_year,q\n0,0.1\n1,0.1"}, {}, "count from 1"),
        ({"t.csv": "age,q\n40,1.5"}, {}, "per: 1000"),
        ({"t.csv": "age,q\n40,0.1\n40,0.2"}, {}, "listed twice"),
        ({"t.csv": "age,duration,q\n40,,0.1\n40,0,0.2"}, {}, "duration: the value is blank"),
        ({"t.csv": "age,1,2\n40,0.1,0.2"}, {}, "issue_age: age"),
        ({"t.csv": "issue_age,3,4\n40,0.1,0.2"}, {}, "durations_from"),
        ({"t.csv": "issue_age,1,2\n40,0.1,x"}, {}, "not a number"),
        ({"t.csv": "age,qx\n40,0.1"}, {}, "either q or rate"),
        ({"t.csv": "age,amount,q\n40,Large,0.1"}, {}, "amount must be each band"),
        ({"t.csv": "age,q\n70,0.1"}, {}, "expects no claims"),
        ({"t.csv": "age,sex,q\n40,Female,0.1"}, {"by": "sex"}, "no row for sex = F"),
        ({"t1.csv": "age,q\n40,0.1", "t2.csv": "age,q\n40,0.2"}, {}, "constants"),
        ({"t1.csv": "age,q\n40,0.1", "t2.csv": "age,rate\n41,0.2"}, {}, "Only some"),
        ({"t.csv": "age,q\n40,0.1"}, {"improvement": {"base_year": 2020, "rate": 0.01}}, "issue_date"),
        ({"t.csv": "age,q\n40,0.1"}, {"improvement": {"base_year": 2020}}, "improvement_scale"),
        ({"t.xml": "<XTbML><Table>"}, {}, "cannot be read as XTbML"),
        ({"t.xml": xtbml(ULTIMATE, ULTIMATE)}, {}, "Set sheet"),
        ({"t.xml": xtbml(ULTIMATE, kind="Projection Scale")}, {}, "cannot be a basis"),
        ({"t.xml": xtbml(ULTIMATE.rename_axis("Week"))}, {}, "runs by Week"),
    ],
)
def test_check_names_what_is_wrong_with_a_basis(tmp_path, files, settings, words):
    section = {"policies": "p.csv", "claim": "Lapsed", "basis": list(files)} | settings
    policies = {"p.csv": "issue_age,sex,amount,exit_duration,status\n40,F,1,2,Lapsed"}
    assert words in refusal(analysis.check, write_study(tmp_path, {"binning": section}, files | policies))


def test_durations_from_1_stand_if_the_study_says_so_or_the_experience_starts_there(tmp_path):
    basis = "duration,q\n1,0.1\n2,0.2"
    assert expected(tmp_path, DURATIONS + "40,1,3,Lapsed", basis) == pytest.approx(0.3)
    assert book_under(
        tmp_path, DURATIONS + "40,0,3,Lapsed", basis, reading={"durations_from": 0}
    ).coverage() == (0, 1)


def test_memory_does_not_grow_with_policies_times_bands(tmp_path):
    stops = np.random.default_rng(0).uniform(0, 10, 8000)
    policies = pd.DataFrame({"exit_duration": stops, "status": np.where(stops < 0.1, "Lapsed", "Active")})
    peaks = []
    for bands in (130, 520):
        book = book_under(
            tmp_path, policies, pd.DataFrame({"duration": np.arange(bands) * 10 / bands, "rate": 0.1})
        )
        cells = Cells(book.spells, {"duration": 1})
        book.by_cell()
        tracemalloc.start()
        assert book.by_site(cells)[1].sum() == pytest.approx(0.1 * stops.sum())
        assert book.by_cell()["expected"].sum() == pytest.approx(0.1 * stops.sum())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
