"""A table of rates as it is published or typed is understood whole, or the run stops."""

import numpy as np
import pandas as pd
import pytest

import analysis
from analysis.inputs.policies.layouts import lower_edges, read_band
from analysis.simulate.lives import select_grid, table_q
from tests.helpers import experience_of, refusal, write_study

DURATIONS = "issue_age,entry_duration,exit_duration,status\n"


def rates(folder, policies, files, durations, reading=None, **settings):
    """Of the first policy, at these durations."""
    write_study(folder, {}, files)
    basis = [{"path": name} | (reading or {}) for name in files if name.startswith("t")]
    found = experience_of(folder, policies, **{"basis": basis} | settings)
    spell, product = found.spells.iloc[0], np.ones(len(durations))
    for table in filter(None, [found.basis, found.improvement]):
        places = {factor: spell.get(factor, 0) + np.array(durations) for factor in table.cuts}
        bands = [np.searchsorted(table.cuts[factor], places[factor], "right") for factor in places]
        product *= table.rates[table.segment_of(found.groups, found.numbers)[0], *bands]
    return product


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        ("<20; 20-24; 25 to 29; 30 and over", [0, 20, 25, 30]),
        ("Up to 19; 20–24; over 24", [0, 20, 25]),
        ("Under 20; 20 - 30; 30 - 40; >40", [0, 20, 30, 40]),
        ("Age 18 or less; 19-64 years; over 65", [0, 19, 65]),
        ("Under 50,000; 50,000 to under 250,000; £250k+", [0, 50_000, 250_000]),
        ("[0, 5); [5, 10); ≥10", [0, 5, 10]),
        ("LT20; 20_24; [25, 29]; 30 <= x < 35; Between 35 and 39; [40,Inf)", [0, 20, 25, 30, 35, 40]),
        ("Up to 1 year; 1-2 years; over 2 years", [0, 1, 2]),
        ("Pre-2010; 2010-2014; after 2014", [0, 2010, 2015]),
        ("Year 1; Years 2 and 3; 4-10; Ultimate", [1, 2, 4, 11]),
    ],
)
def test_band_labels_give_their_lower_edges(labels, edges):
    bands = {label: read_band(label) for label in labels.split("; ")}
    assert list(lower_edges(bands, 0, "").values()) == edges


@pytest.mark.parametrize(
    "label", ["04-Jan", "2024-01-04", "x+5", "Male 1", "1 and 5", "24-20", "Total", "nan"]
)
def test_a_label_with_anything_unknown_is_no_band(label):
    assert read_band(label) is None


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


def headed(*headings):
    return GRID.set_axis(headings, axis=1).reset_index()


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
    "words for the last column": ({"t.csv": headed("Yr 1", "Yr 2", "Yr 3", "Yr 4", "Yr 5", "6 or more")}, {}),
    "ordinals": ({"t.csv": headed("First year", "2nd", "3rd", "4th", "5th", "Thereafter")}, {}),
    "a numbered ultimate": ({"t.csv": headed(*(f"PY{n}" for n in range(1, 6)), "Ult 6+")}, {}),
    "a side headed Age": (
        {"t.csv": GRID.rename_axis("Age").reset_index()},
        {"columns": {"issue_age": "Age"}},
    ),
    "ages headed x+5, and a note": (
        {"t.csv": GRID.assign(**{"x+5": GRID.index + 5}).to_csv() + "Source: ours\n"},
        {},
    ),
    "ultimate by attained age": ({"t.csv": headed(1, 2, 3, 4, 5, "Ultimate, by attained age")}, {}),
    "a column set aside": ({"t.csv": GRID.assign(Mean=0.1).reset_index()}, {"ignore": ["Mean"]}),
    "per cent, said twice": ({"t.csv": GRID.map(lambda q: f"{q:.9%}").reset_index()}, {"per": 100}),
    "ages across the top": (
        {"t.csv": GRID.T.rename_axis("Policy year").reset_index()},
        {"across": "issue_age"},
    ),
    "long, with ultimate as a year": (
        {"t.csv": GRID.rename_axis(columns="policy_year").stack().rename("q").reset_index()},
        {},
    ),
    "actuarial notation": ({"t.csv": headed("q[x]", *(f"q[x]+{n}" for n in range(1, 5)), "qx+5")}, {}),
    "a last year twice": ({"t.csv": headed("Year one", "Year two", 3, 4, 5, "5+")}, {}),
    "per mille signs": ({"t.csv": GRID.map(lambda q: f"{q * 1000:.6f} ‰").reset_index()}, {}),
    "a caption over the years, and notes": (
        {"t.csv": ",Policy year\n" + GRID.rename_axis("Age at entry").to_csv() + "Checked by,AB,,,,,\n"},
        {},
    ),
    "a header in two rows": (
        {
            "t.csv": "Issue age,Policy year,,,,,\n"
            + GRID.rename_axis("").to_csv()
            + "Ultimate rates go by age"
        },
        {},
    ),
    "ultimate after its year": ({"t.csv": headed(1, 2, 3, 4, 5, "Year 6+ (ult.)")}, {}),
    "XTbML": ({"t.xml": xtbml(SELECT, ULTIMATE)}, {}),
    "XTbML from 0": ({"t.xml": xtbml(SELECT.rename(columns=lambda year: year - 1), ULTIMATE)}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_a_select_table_gives_the_same_rates(tmp_path, layout):
    files, reading = LAYOUTS[layout]
    found = rates(tmp_path, DURATIONS + "63,0,8,Lapsed", files, np.arange(8) + 0.5, reading)
    assert found == pytest.approx(table_q(63 + np.arange(8), np.arange(8), False), rel=1e-5)


def test_a_last_select_band_runs_up_to_the_ultimate_rates(tmp_path):
    grid = "issue_age,1,2-5,Ult\n40,0.1,0.2,0.3\n41,0.1,0.2,0.25\n42,0.1,-,n.a."
    found = rates(tmp_path, DURATIONS + "40,0,8,Lapsed", {"t.csv": grid}, [0.5, 4.5, 5.5, 6.5])
    assert found.tolist() == [0.1, 0.2, 0.3, 0.25]


@pytest.mark.parametrize(
    "table", ["Policy year,1,2+\nLapse rate,15%,40%", "Age band,qx\n50,0.01\n55,0.15\n60,0.4\n65,1"]
)
def test_a_table_on_its_side_or_of_retirements_is_read(tmp_path, table):
    assert rates(tmp_path, DURATIONS + "59,0,2,Lapsed", {"t.csv": table}, [0.5, 1.5]).tolist() == [0.15, 0.4]


def test_a_select_table_with_no_ultimate_rates_covers_its_own_years(tmp_path):
    policies = DURATIONS + "40,0,8,Lapsed"
    assert np.isnan(rates(tmp_path, policies, {"t.csv": LONG}, [4.5, 5.5])).tolist() == [False, True]
    assert rates(tmp_path, policies, {"t.csv": LONG.assign(q=0.05)}, [7.5]) == 0.05


DATED = "birth_date,issue_date,exit_date,status\n1980-04-01,2021-01-01,2021-12-31,Lapsed"


@pytest.mark.parametrize(
    ("policies", "title", "reading", "age"),
    [
        (DATED, "ANB", {}, 41),
        (DATED, "ANB", {"birthday": "last"}, 40),
        (DATED.replace("04-01", "10-01"), "Age Next Birthday", {}, 41),
        (DURATIONS + "40,0,1,Lapsed", "ANB", {}, 40),
        (DATED.replace("status\n", "status,issue_age\n") + ",42", "ALB", {}, 42),
    ],
)
def test_a_policy_meets_the_table_s_own_definition_of_age(tmp_path, policies, title, reading, age):
    files = {"t.xml": xtbml(SELECT, ULTIMATE, name=title)}
    assert rates(tmp_path, policies, files, [0.5], reading) == pytest.approx(SELECT.loc[age, 1])


def test_xtbml_by_attained_or_central_age_is_moved_to_its_issue_ages(tmp_path):
    attained = SELECT.apply(lambda rates: rates.shift(rates.name - 1))
    text = xtbml(attained).replace("<MetaData>", "<MetaData><TableDescription>q[x-t]+t</TableDescription>")
    for table, age in ((text, 40), (xtbml(SELECT[SELECT.index % 5 == 2]), 42)):
        found = rates(tmp_path, DURATIONS + "40,0,5,Lapsed", {"t.xml": table}, np.arange(5) + 0.5)
        assert found == pytest.approx(SELECT.loc[age].to_numpy())


def test_each_level_can_have_a_file_with_bands_of_its_own(tmp_path):
    files = {"f.csv": "duration,q\n0,0.1\n1,0.2", "m.csv": "duration,q\n0,0.3\n2,0.4"}
    basis = [{"path": f"{sex}.csv", "constants": {"sex": sex}} for sex in "fm"]
    found = rates(tmp_path, "sex,exit_duration,status\nM,3,Lapsed", files, [1.5, 2.5], basis=basis, by="sex")
    assert found.tolist() == [0.3, 0.4]


@pytest.mark.parametrize("bands", [("0", "1e+03"), ("<1k", "$1000+")])
def test_a_basis_can_go_by_amount(tmp_path, bands):
    table = {"t.csv": "amount,duration,q\n{},0,0.1\n{},0,0.3".format(*bands)}
    for amount, q in ((999, 0.1), (1000, 0.3)):
        assert rates(tmp_path, f"amount,exit_duration,status\n{amount},1,Lapsed", table, [0.5]) == q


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
    policies = "issue_age,issue_date,exit_date,status\n59,2019-01-01,2022-06-30,Lapsed"
    settings = {"improvement_scale": next(iter(scale))} if scale else {}
    settings["improvement"] = {"base_year": base_year} | ({} if scale else {"rate": 0.01})
    files = {"t.csv": "duration,q\n0,0.1"} | (scale or {})
    assert rates(tmp_path, policies, files, np.arange(4) + 0.4, **settings) * 10 == pytest.approx(factors)


def test_a_scale_of_negative_rates_stops_the_run(tmp_path):
    files = {"t.csv": "age,q\n0,0.1", "s.csv": "age,rate\n40,-0.02\n60,-0.01"}
    settings = {"improvement": {"base_year": 2020}, "improvement_scale": "s.csv"}
    assert "negative" in refusal(rates, tmp_path, DATED, files, [0], **settings)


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
        ({"t.csv": "age,Male,Female\n40,0.1,0.1"}, {}, "either q or rate"),
        ({"t.csv": "age,amount,q\n40,Large,0.1"}, {}, "amount must be each band"),
        ({"t.csv": "age,sex,q\n40,Female,0.1"}, {"by": "sex"}, "no row for sex = F"),
        ({"t1.csv": "age,q\n40,0.1", "t2.csv": "age,q\n40,0.2"}, {}, "constants"),
        ({"t1.csv": "age,q\n40,0.1", "t2.csv": "age,rate\n41,0.2"}, {}, "Only some"),
        ({"t.csv": "age,q\n40,0.1"}, {"improvement": {"base_year": 2020, "rate": 0.01}}, "issue_date"),
        ({"t.csv": "age,q\n40,0.1"}, {"improvement": {"base_year": 2020}}, "improvement_scale"),
        ({"t.csv": "issue_age,1,2,Mean\n40,0.1,0.2,0.15"}, {}, "'Mean' is not understood"),
        ({"t.csv": "issue_age,1,2,\n40,0.1,0.2,0.15"}, {}, "no name"),
        ({"t.csv": "issue_age,1,2,3\n40,0.1,-,0.2"}, {}, "row 2: a rate is missing"),
        ({"t.csv": "issue_age,1,2\n40,0.1,0.2\n41,0.1,\n42,0.1,0.2"}, {}, "row 3: a rate is missing"),
        ({"t.csv": "issue_age,1,2\n40,0.1,0.2\nUltimate,0.1,0.2"}, {}, "row 3 ('Ultimate')"),
        ({"t.csv": "issue_age,Month 1,Month 13\n40,0.1,0.2"}, {}, "not months"),
        ({"t.csv": "issue_age,1,2-4,6+\n40,0.1,0.2,0.3"}, {}, "where '2-4' ends"),
        ({"t.csv": "policy_year,Age 40,Age 50\n1,0.1,0.2"}, {}, "across: issue_age"),
        ({"t.csv": "age,q\n30-39,0.1\nAll ages,0.2\n40-49,0.2"}, {}, "row 3 ('All ages')"),
        ({"t.csv": "age,q\n40-79,0.1\n80 and over,"}, {}, "blank in 1 row: row 3"),
        ({"t.csv": "age,q\n40-79,0.1\n80 und mehr,"}, {}, "row 3 ('80 und mehr')"),
        ({"t.csv": "age,q,age.1,q.1\n40,0.1,41,0.2"}, {}, "age.1 beside q"),
        ({"t.csv": "age,q,q female\n40,0.1,0.2"}, {}, "q female beside q"),
        ({"t.csv": "duration,q\n0,0.1\n12,0.1\n24,0.1"}, {}, "seem to be months"),
        ({"t.csv": LONG_ULTIMATE.query("age % 5 == 2 and age < 80")}, {}, "middles"),
        ({"t.csv": LONG_ULTIMATE.query("not 50 < age < 60")}, {}, "missing after 50"),
        ({"t.csv": LONG.replace({"policy_year": {5: 99}})}, {}, "Write that year as Ultimate"),
        ({"t.csv": 'age,q\n40,990\n41,"1,003"'}, {"reading": {"per": 100_000}}, "thousands or a decimal"),
        ({"t.csv": "age,q\n40,0.999\n41,0.998\n42,0.99"}, {}, "survivors"),
        ({"t.csv": "age,q\n40,0.01\n45,0.02\n80,0.4\n85,0.6"}, {}, "five years"),
        ({"t.csv": GRID.assign(Ultimate=GRID["Ultimate"].shift(5)).reset_index()}, {}, "last select rates"),
        ({"t.xml": xtbml(ULTIMATE, name="Adjustment Factors")}, {}, "cannot be a basis"),
        ({"t.xml": xtbml(ULTIMATE, name="Abridged Life Table")}, {}, "five years"),
        ({"t.xml": "<XTbML><Table>"}, {}, "cannot be read as XTbML"),
        ({"t.xml": xtbml(ULTIMATE, ULTIMATE)}, {}, "Set sheet"),
        ({"t.xml": xtbml(ULTIMATE, kind="Projection Scale")}, {}, "cannot be a basis"),
        ({"t.xml": xtbml(ULTIMATE.rename_axis("Week"))}, {}, "runs by Week"),
    ],
)
def test_a_refusal_names_what_is_wrong_with_a_basis(tmp_path, files, settings, words):
    policies = "issue_age,sex,amount,exit_duration,status\n40,F,1,2,Lapsed"
    assert words in refusal(rates, tmp_path, policies, files, [0], **settings)


def test_durations_from_1_stand_if_the_study_says_so_or_the_experience_starts_there(tmp_path):
    table = {"t.csv": "duration,q\n1,0.1\n2,0.2"}
    assert rates(tmp_path, DURATIONS + "40,1,3,Lapsed", table, [1.5]) == 0.1
    assert rates(tmp_path, DURATIONS + "40,0,3,Lapsed", table, [1.5], {"durations_from": 0}) == 0.1


def checked(folder, policies, files, **settings):
    section = {"policies": "p.csv", "claim": "Lapsed", "factors": ["duration"]} | settings
    return analysis.check(write_study(folder, {"binning": section}, files | {"p.csv": policies}))


@pytest.mark.parametrize(("q", "cause"), [(0.1 / 12, "monthly"), (0.5, "per cent"), (0.04, ""), (0.25, "")])
def test_a_basis_that_is_several_times_out_stops_until_it_is_said_to_be_meant(tmp_path, q, cause):
    policies, table = DURATIONS + "40,0,1,Lapsed\n" * 50 + "40,0,1,Active\n" * 450, {"t.csv": f"age,q\n0,{q}"}
    if cause:
        assert cause in refusal(checked, tmp_path, policies, table, basis="t.csv")
    basis = {"path": "t.csv", "as_given": bool(cause)}
    assert "p.csv: 500 rows" in checked(tmp_path, policies, table, basis=basis)


def test_claims_where_the_rate_is_nil_do_not_put_a_basis_on_a_wrong_scale(tmp_path):
    policies = DURATIONS + "40,0,1,Lapsed\n" * 200 + "60,0,1,Lapsed\n" * 10 + "60,0,1,Active\n" * 90
    assert "t.csv: 2 rows" in checked(tmp_path, policies, {"t.csv": "age,q\n0,0\n50,0.1"}, basis="t.csv")


def test_one_level_s_file_can_be_out_alone(tmp_path):
    policies = (
        "sex,exit_duration,status\n" + "F,1,Lapsed\nM,1,Lapsed\n" * 40 + "F,1,Active\nM,1,Active\n" * 99
    )
    files = {"f.csv": "duration,q\n0,0.3", "m.csv": "duration,q\n0,0.003"}
    basis = [{"path": f"{sex}.csv", "constants": {"sex": sex}} for sex in "fm"]
    assert refusal(checked, tmp_path, policies, files, basis=basis, by="sex").startswith("m.csv")
