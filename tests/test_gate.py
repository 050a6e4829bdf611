"""Whatever the results hold, a section cannot reach a value that was not disclosed."""

import gc
from functools import cache
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import analysis
from analysis.exhibits.disclosure import disclose_table
from analysis.results import roles_of
from analysis.simulate.policies import simulate_policies
from schemas.roles import Amount, Count, Estimate, Label, Money, Private, Table, Worked
from tests.archetype_books import usual_model
from tests.helpers import few_bins


@cache
@few_bins()
def models():
    basis = pd.DataFrame({"duration": [4, 5, 6], "q": 0.12})
    bins = analysis.ClusterBins(claim="Lapsed", by=["channel"], expert={"duration": [5, 6]}, bins=12)
    return usual_model(), bins.fit(simulate_policies(3000, seed=1), basis)


@cache
def counted_tables():
    """Every shown table of both reports that counts people, with its exact rows."""
    return [
        (role, model.results.tables[name])
        for model in models()
        for question in model.results.questions().values()
        for name, role in roles_of(question).items()
        if isinstance(role, Table) and role.shown == "always" and len(model.results.tables[name])
        if named(role, model.results.tables[name], Count)
    ]


def named(table, rows, kind):
    return [name for name, role in table.columns.items() if isinstance(role, kind) and name in rows]


@settings(max_examples=100)
@given(st.data())
def test_what_a_few_people_did_makes_no_difference_to_what_is_shown(data):
    table, rows = data.draw(st.deferred(lambda: st.sampled_from(counted_tables())))
    row = rows.iloc[[data.draw(st.integers(0, len(rows) - 1))]].reset_index(drop=True)
    figures = [name for name in named(table, row, Amount | Estimate | Worked) if table.columns[name].of != ()]

    def shown():
        few = {name: data.draw(st.integers(1, 10)) for name in named(table, row, Count)}
        few |= {name: data.draw(st.floats(0.5, 1e6)) for name in figures + named(table, row, Private)}
        few |= {name: data.draw(st.sampled_from(["Rare", "Rarer"])) for name in named(table, row, Label)}
        return disclose_table(row.assign(**few), table, 11)

    pd.testing.assert_frame_equal(shown(), shown(), check_dtype=False)


@settings(max_examples=60)
@given(st.data())
def test_every_count_is_eleven_or_a_higher_multiple_of_five_and_every_amount_has_three_figures(data):
    table, rows = data.draw(st.deferred(lambda: st.sampled_from(counted_tables())))
    random, rows = np.random.default_rng(data.draw(st.integers(0, 999))), rows[:60].copy()
    for name in named(table, rows, Count):
        rows[name] = np.rint(random.lognormal(3, 1.5, len(rows)))
    shown = disclose_table(rows.assign(forgotten=1.2345), table, 11)
    assert table.others or "forgotten" not in shown
    assert not named(table, shown, Private)
    counts = shown[named(table, shown, Count)].stack().dropna()
    assert ((counts % 5 == 0) | (counts == 11)).all() and not counts.between(1, 10).any()
    amounts = shown[named(table, shown, Amount)].stack().dropna()
    assert all(float(f"{amount:.3g}") == amount for amount in amounts)


def reachable(start):
    seen, waiting = {}, [start]
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen[id(item)] = item
            waiting += [] if isinstance(item, pd.DataFrame) else gc.get_referents(item)
    return list(seen.values())


def test_a_view_leads_to_no_input_no_model_and_no_exact_sum():
    for model in models():
        within, exact = reachable(model.report().view), model.results
        frames = [item for item in within if isinstance(item, pd.DataFrame)]
        assert len(frames) > 15 and all("withheld" in frame for frame in frames)
        assert not [item for item in within if item is exact or item is exact.model]
        sums = {
            exact.summary[name]
            for question in exact.questions().values()
            for name, role in roles_of(question).items()
            if isinstance(role, Amount | Money)
            and not question.stored_under
            and (exact.summary[name] or 0) % 1
        }
        assert sums and not sums & {item for item in within if isinstance(item, float)}
