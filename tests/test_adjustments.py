"""Claim lines, reversals, versions and copies."""

import errno

import numpy as np
import pandas as pd
import pytest

from analysis.inputs.encounters import tally
from analysis.inputs.encounters import year as years
from analysis.inputs.files import formats
from tests.claims import OTHER, adjusted_book, fates, read, rows, steady
from tests.helpers import refusal


def of_a(*lines, **settings):
    """A's cost and encounters in 2024."""
    book = read(rows(*lines, OTHER), **settings)
    assert fates(book)["Read"][0] == len(lines) + 1
    return book.this_year.cost[0], book.this_year.counts[:, 0].sum()


def v(version, amount, **more):
    return {"version": version, "allowed": amount} | more


@pytest.mark.parametrize(
    ("amounts", "rule", "cost", "count"),
    [
        ((10, 20, 20), "sum", 50, 1),
        ((30, 30, 30), "once", 30, 1),
        ((30, 0, 0), "once", 30, 1),
        ((30, None, None), "once", 30, 1),
        ((None, 30, None), "sum", 30, 1),
        ((30, 30, -30, -30), "once", 0, 0),
        ((30, 30, -30, -30, 25, 25, 25), "once", 25, 1),
        ((30, 30, -10, -10), "once", 20, 1),
        ((100, -100), None, 0, 0),
        ((100, -100, 120), None, 120, 1),
        ((100, -100, 100, -100, 100), None, 100, 1),
        ((100, -30), None, 70, 1),
        ((100, -60, -40), None, 0, 0),
        ((100, 0, -100), "sum", 0, 0),
        ((300, 200, -500), "sum", 0, 0),
        ((-4,), None, -4, 1),
        ((0,), None, 0, 1),
    ],
)
def test_lines_and_reversals_roll_up(amounts, rule, cost, count):
    assert of_a(*amounts, line_amounts=rule) == (cost, count)


@pytest.mark.parametrize(
    ("amounts", "rule", "words"),
    [
        ((30, 30), None, "repeats an earlier row"),
        ((10, 20), None, "line_amounts"),
        ((10, 20, -5), None, "line_amounts"),
        ((1000, -1000, 800) * 2, None, "repeats an earlier row"),
        ((100, -100, -100), None, "repeats an earlier row"),
        ((10, 20), "once", "differs between the lines"),
        ((30, 30, 30, -30), "once", "as many lines"),
        ((30, 30, 30, -10), "once", "as many lines"),
        ((30, None), None, "is blank"),
        ((None, None), "sum", "is blank in 2 rows"),
        ((None,), "once", "is blank in 1 row"),
    ],
)
def test_rows_that_could_mean_two_things_stop_the_run(amounts, rule, words):
    assert words in refusal(of_a, *amounts, line_amounts=rule)


@pytest.mark.parametrize(
    ("history", "cost"), [((1000, -1000, 800), 800), ((100, -100, 100), 100), ((100, -30), 70)]
)
def test_excluding_copies_leaves_one_load_of_an_adjusted_claim(history, cost):
    assert of_a(*history * 3, on_invalid="exclude") == (cost, 1)


@pytest.mark.parametrize(
    ("rule", "reversed_on"), [(None, "2023-12-30"), ("sum", "2024-01-01"), ("once", "2024-01-01")]
)
def test_a_reversed_line_sets_neither_date_nor_category(rule, reversed_on):
    wrong = {"service_date": "2023-12-30", "service_category": "Ward", "allowed": 1000}
    reversal = wrong | {"allowed": -1000, "service_date": reversed_on}
    book = read(rows(wrong, reversal, 800, OTHER), line_amounts=rule)
    assert (book.categories, book.this_year.cost[0], book.this_year.daily["2024-01-31"]) == (["Lab"], 800, 2)


def test_one_line_may_reverse_several_and_a_refund_does_not_date_a_claim():
    old = [{"service_date": "2023-12-30", "allowed": amount} for amount in (300, 200, 0, -500)]
    assert of_a(*old, 450, line_amounts="sum") == (450, 1)
    assert of_a(100, {"service_date": "2023-12-30", "allowed": -30}) == (70, 1)


def itemised_claims():
    """For each of three months, 60 claims of two lines."""
    claims = [(f"{month}-{n}", f"2024-0{month}-15", n) for month in (1, 2, 3) for n in range(60)]
    lines = [
        {"encounter_id": name, "service_date": day, "allowed": amount}
        for name, day, n in claims
        for amount in (100 + n, 7.5)
    ]
    return rows(*lines)


@pytest.mark.parametrize(
    ("again", "named"),
    [
        (slice(None), "180 claims dated in 2024-01 to 2024-03"),
        (slice(120, 240), "60 claims dated in 2024-02 "),
    ],
    ids=["all", "one month"],
)
def test_lines_loaded_twice_into_one_file_stop_the_run(again, named):
    lines = itemised_claims()
    twice = pd.concat([lines, lines[again]])
    assert named in refusal(read, twice, line_amounts="sum")


def test_a_few_claims_may_have_every_line_twice():
    lines = itemised_claims()
    with_return_trips = pd.concat([lines, lines[:24]])
    book = read(with_return_trips, line_amounts="sum")
    assert book.this_year.cost[0] == with_return_trips["allowed"].sum()


def test_a_year_whose_only_claim_was_reversed_is_empty():
    pair = [{"encounter_id": str(n), "service_date": "2025-03-01", "allowed": n} for n in (70, -70)]
    year = read(rows(*pair, OTHER)).next_year
    assert (year.counts.sum(), len(year.largest), year.months_of_data) == (0, 0, 0)


def test_a_reversal_finds_its_claim_in_another_file():
    bills, late = rows(70, {"encounter_id": "2", "allowed": 70}), rows(-70, encounter_id="3")
    assert read([bills, late]).this_year.counts.sum() == 1


def test_a_reversal_under_its_own_id_cancels_one_matching_claim():
    twins = [{"encounter_id": name, "allowed": amount} for name, amount in zip("abc", (70, 70, -70))]
    assert of_a(*twins) == (70, 1)
    book = read(rows(*[line | {"service_category": "Ward"} for line in twins[1:]], OTHER))
    assert (book.categories, book.this_year.active_months.tolist()) == (["Lab"], [0, 1])
    assert (book.this_year.daily.sum(), len(book.this_year.largest)) == (1, 1)
    assert fates(book) == {"Read": (3, 5000), "Reversed in full": (2, 0), "Used": (1, 5000)}


@pytest.mark.parametrize(
    "unlike",
    [{"allowed": -60}, {"service_date": "2024-02-01"}, {"service_category": "Ward"}, {"member_id": "B"}],
)
def test_a_negative_that_matches_nothing_cancels_nothing(unlike):
    book = read(rows(70, {"encounter_id": "2", "allowed": -70} | unlike, OTHER))
    assert book.this_year.counts.sum() == 3


def test_a_code_may_mark_the_reversal():
    lines = [{"encounter_id": name, "allowed": 70, "type": name} for name in "OV"]
    assert of_a(*lines, negate={"type": "V"}) == (0, 0)


@pytest.mark.parametrize(
    ("lines", "rule", "cost", "count"),
    [
        ([v(2, 80), v(10, 70), v(1, 100)], None, 70, 1),
        ([v(None, 100), v(0, 100)], None, 100, 1),
        ([v(1, 300), v(1, 200), v(2, 280), v(2, 190)], "sum", 470, 1),
        ([v(1, 300), v(1, 300), v(2, 280)], "once", 280, 1),
        ([v(1, 100), v(2, 90, service_date="2025-01-01")], None, 0, 0),
        ([v(1, 100), v(2, -100)], None, 0, 0),
        ([v(1, 100), v(2, -100), v(2, 80), v(3, -80), v(3, 80)], None, 80, 1),
        ([v(1, 500), v(1, -50), v(2, -500), v(2, 50)], "sum", 0, 0),
        ([v(1, 50), v(1, 400), v(2, 500), v(2, -50)], "sum", 450, 1),
    ],
)
def test_only_the_highest_version_counts(lines, rule, cost, count):
    assert of_a(*lines, line_amounts=rule) == (cost, count)


def test_another_sources_claim_of_the_same_id_does_not_hide_a_version():
    assert read([rows(v(2, 80), OTHER), rows(v(1, 7, member_id="B")), rows(v(1, 80))]).this_year.cost[0] == 80


def numbered(*lines, name="line_number"):
    return [{name: number, "allowed": amount} for number, amount in lines]


@pytest.mark.parametrize(
    ("lines", "cost"),
    [
        ([(1, 30), (2, 30)], 60),
        ([(None, 30), (None, 30)], 60),
        ([(1, 100), (2, 5), (1, -100), (1, 120)], 125),
        ([(1, 100), (2, -100), (3, 120)], 120),
        ([(1, 100), (1, -30)], 70),
    ],
)
def test_a_claim_has_each_numbered_line_once(lines, cost):
    assert of_a(*numbered(*lines), line_amounts="sum") == (cost, 1)
    if lines[0][0]:
        twice = numbered(*lines, *lines, name="Claim Line No")
        assert "repeats an earlier" in refusal(of_a, *twice, line_amounts="sum")
        assert of_a(*twice, line_amounts="sum", on_invalid="exclude") == (cost, 1)


def test_a_repeated_line_number_is_harmless_where_the_total_counts_once():
    assert of_a(*numbered((1, 30), (1, 30)), line_amounts="once") == (30, 1)


def test_line_numbers_tell_equal_lines_apart_across_files_and_different_lines_may_not_share_one():
    first, second, other = (rows(*numbered(line)) for line in [(1, 30), (2, 30), (1, 40)])
    assert read([first, second], line_amounts="sum").this_year.cost[0] == 60
    assert "in another file" in refusal(read, [first, rows(30)], line_amounts="sum")
    assert "ignore: [line_number]" in refusal(read, [first, other], line_amounts="sum")


def test_a_column_that_is_no_version_can_be_ignored():
    lines = rows(v("ICD-10", 100))
    assert "ignore: [version]" in refusal(read, lines)
    assert read({"frame": lines, "ignore": "version"}).this_year.cost[0] == 100


def test_a_restatement_from_another_source_may_change_the_category():
    book = read([rows(v(1, 100), OTHER), rows(v(2, 90, service_category="Ward"))])
    assert (book.this_year.cost[0], fates(book)["Replaced by a later version"]) == (90, (1, 100))


@pytest.mark.parametrize(
    ("first", "second", "cost", "copies"),
    [
        ((100, 200), (-100, -200, 100, 250), 350, 0),
        ((20, 20, 0), (-20, -20, 0, 20, 20, 0), 40, 0),
        ((20, 20), (20, 20), 40, 2),
        ((1000,), (1000, -1000, 800), 800, 1),
        ((1000, -1000), (-1000, 800), 800, 1),
        ((1000, -1000, 800), (1000, -1000, 800), 800, 1),
    ],
)
def test_a_later_file_may_bill_again_but_not_repeat(first, second, cost, copies):
    book = read([rows(*first, OTHER), rows(*second)], line_amounts="sum", on_invalid="exclude")
    assert (book.this_year.cost[0], len(book.ledgers["encounters"].excluded_rows())) == (cost, copies)


def test_a_line_that_a_later_extract_shows_as_paid_is_still_a_copy():
    extracts = [rows(100, paid_date=day) for day in (None, "2024-03-01")]
    assert "The copy is in another file" in refusal(read, extracts, line_amounts="sum")


@pytest.mark.parametrize(
    ("rule", "words"), [(None, "rows that differ"), ("once", "differs between the lines")]
)
def test_one_source_s_bill_never_joins_another_s_lines(rule, words):
    sources = [{"frame": rows(10, 20), "line_amounts": "sum"}, {"frame": rows(40), "line_amounts": rule}]
    assert words in refusal(read, sources) and words in refusal(read, sources[::-1])


def test_a_frame_listed_twice_is_read_once():
    frame = rows(100, 20)
    assert fates(read([frame, frame], line_amounts="sum"))["Read"] == (2, 120)


def test_a_full_scratch_disk_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tally.Scratch, "add", full)
    assert "TMPDIR" in refusal(read, rows(100))


def test_a_large_claim_carries_its_last_payment():
    lines = [{"allowed": 10, "paid_date": day} for day in ("2024-05-01", None, "2024-03-01")]
    assert read(rows(*lines), line_amounts="sum").this_year.largest["paid_date"][0] == pd.Timestamp(
        "2024-05-01"
    )


def test_summing_a_repeated_amount_is_reported():
    assert read(rows(30, 30, 30), line_amounts="sum").summed_repeats == 60


def test_ids_with_the_same_hash_stay_apart(monkeypatch):
    real = tally.hash_ids
    monkeypatch.setattr(tally, "hash_ids", lambda ids: real(ids) * (ids.name != "encounter_id"))
    lines = [10, {"encounter_id": "2", "allowed": 1}, 20, {"encounter_id": "2", "allowed": 2}]
    assert of_a(*lines, line_amounts="sum") == (33, 2)
    shared = [*lines, {"member_id": "B", "allowed": 7}]
    assert "more than one member in 3 rows" in refusal(of_a, *shared, line_amounts="sum")


def test_hashes_that_end_alike_are_still_found_or_missed():
    listed = np.array([5, 5 + 2**40, -3, 0])
    assert tally.Lookup(listed).find(np.array([*listed, 5 + 2**50, 1])).tolist() == [0, 1, 2, 3, -1, -1]


@pytest.fixture(scope="module")
def adjusted():
    return adjusted_book(400, seed=1)


@pytest.fixture
def passes(monkeypatch):
    made, read_once = [], tally._one_pass
    monkeypatch.setattr(tally, "_one_pass", lambda *given: made.append(1) or read_once(*given))
    return made


@pytest.mark.parametrize(
    ("order", "batch", "expected"),
    [("together", 600, 1), ("late", 600, 2), ("shuffled", 600, 2)],
)
def test_any_order_and_batch_size_gives_the_claims_as_they_stand(
    adjusted, monkeypatch, passes, order, batch, expected
):
    final, lines, members = adjusted
    lines = {
        "together": lines.sort_values("encounter_id"),
        "late": lines.sort_values(["version", "encounter_id"]),
        "shuffled": lines.sample(frac=1, random_state=0),
    }[order]
    monkeypatch.setattr(formats, "BATCH_ROWS", batch)
    monkeypatch.setattr(tally, "_MOST_AT_FIRST", 50)
    monkeypatch.setattr(years, "LARGEST", 5)
    book = read(lines, members, line_amounts="sum")
    assert (len(passes), fates(book)["Read"]) == (expected, (len(lines), lines["allowed"].sum()))
    for year in (book.this_year, book.next_year):
        claims = final[final["service_date"].dt.year == year.period.start.year]
        who, months = (
            pd.Categorical(claims["member_id"], members["member_id"]),
            claims["service_date"].dt.month,
        )
        assert (year.counts == pd.crosstab(claims["service_category"].array, who, dropna=False)).all(
            axis=None
        )
        cost = claims["allowed"].groupby([who, months], observed=False).sum().unstack()
        assert (year.monthly_cost == cost).all(axis=None)
        assert (year.active_months == months.groupby(who, observed=False).nunique()).all()
        assert (year.monthly_use == pd.crosstab(who, months.array, dropna=False)).all(axis=None)
        for ours, across in ((year.service_cost, who), (year.monthly_service_cost, months)):
            theirs = claims["allowed"].groupby([claims["service_category"], across], observed=False).sum()
            assert (ours == theirs.unstack(fill_value=0)).all(axis=None)
        top = claims.nlargest(5, "allowed")
        assert year.largest.drop(columns="paid_date").to_dict("list") == {
            "member": members["member_id"].searchsorted(top["member_id"]).tolist(),
            "service": list(map(book.categories.index, top["service_category"])),
            "month": (top["service_date"].dt.month - 1).tolist(),
            "amount": top["allowed"].tolist(),
        }


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([1, 1, 2, 3, 3, 3, 3, 3, 9, 10], 1),
        ([1, 2, 3, 4, 5, 6, 2, 7, 8], 2),
        ([1, 2, 3, 4, 5, 6, 7, 2, 8], 2),
    ],
    ids=["across batches", "again at an end", "again inside"],
)
def test_each_claim_is_counted_once_however_its_ids_run(monkeypatch, passes, ids, expected):
    monkeypatch.setattr(formats, "BATCH_ROWS", 3)
    lines = rows(*({"encounter_id": str(n), "allowed": 10 + at} for at, n in enumerate(ids)))
    year = read(lines, line_amounts="sum").this_year
    assert (year.counts.sum(), year.cost[0], len(passes)) == (len(set(ids)), lines["allowed"].sum(), expected)


def test_a_service_s_month_adds_up_over_batches_of_members_and_past_64_bits(monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", 70)
    members = pd.DataFrame({"member_id": [f"M{n:03}" for n in range(512)]})
    lines = rows(*({"encounter_id": m, "member_id": m, "allowed": 2e10} for m in members["member_id"]))
    year = read(lines, members).this_year
    assert (year.monthly_counts[0, 0], year.monthly_service_cost[0, 0]) == (512, 512 * 2e10)


@pytest.mark.parametrize("claims", [0, 1, 60])
def test_a_handful_of_members_are_scored_on_the_claims_that_they_have(claims):
    year = read(steady()[:claims], history=False).this_year
    assert (year.cost.sum(), year.months_covered.tolist()) == (10 * claims, [12, 12])


def muddle(seed, size=600):
    """Ids with every kind of row, whether or not they make sense together."""
    choices = {
        "encounter_id": [f"C{n}" for n in range(size // 4)],
        "member_id": ["A"] * 30 + ["B", "Z"],
        "service_date": ["2024-01-31", "2024-01-31", "2024-02-01", "2025-01-01", "2019-01-01"],
        "service_category": ["Lab", "Lab", "LAB", "Ward"],
        "allowed": [10, 10, -10, -10, 20, -20, 30, 0, None],
        "version": [1] * 6 + [2, None],
        "line_number": [1, 1, 2, 3, None],
        "paid_date": ["2025-02-01"] * 4 + ["2025-03-01", None],
    }
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {name: random.choice(np.array(values, object), size) for name, values in choices.items()}
    )


@pytest.mark.parametrize(
    "rules", [(None, None), ("sum", "sum"), ("once", "once"), (None, "sum", "once")], ids=str
)
def test_a_muddle_reconciles_in_whatever_order_its_lines_reach_the_rules(rules, monkeypatch):
    monkeypatch.setattr("analysis.inputs.encounters.book._check_enough_is_left", lambda *_: None)
    files = [{"frame": muddle(seed), "line_amounts": rule} for seed, rule in enumerate(rules)]
    roll_up = tally.Steps.roll_up
    first = read(files, on_invalid="exclude")

    def shuffled(self, lines, found):
        return roll_up(self, lines.sample(frac=1, random_state=0).sort_values("key", kind="stable"), found)

    monkeypatch.setattr(tally.Steps, "roll_up", shuffled)
    second = read(files, on_invalid="exclude")
    assert fates(first) == fates(second)
    assert np.array_equal(first.this_year.monthly_cost, second.this_year.monthly_cost)
    assert np.array_equal(first.this_year.counts, second.this_year.counts)
    assert first.payments["allowed"].sum() == first.this_year.cost.sum() + first.next_year.cost.sum()
