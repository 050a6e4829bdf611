"""Exact nearest-claim exposure, against a brute-force count of days."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from analysis.bins.clusters import ClaimCells
from analysis.bins.grid import inner, tabulate, unit_edges
from analysis.bins.spells import Spells

WEIGHTS = [
    {"duration": 1},
    {"age": 1, "duration": 1},
    {"age": 0.03, "duration": 1},
    {"age": 1, "duration": 0, "calendar": 2},
    {"age": 0.1, "duration": 1, "calendar": 0.5},
]
DAY = 1 / 365


def book(shape, size=160):
    random = np.random.default_rng(size)
    start = random.uniform(0, 3, size)
    frame = pd.DataFrame(
        {"age": random.uniform(20, 40, size), "calendar": random.uniform(2010, 2015, size), "start": start}
    )
    frame = frame.assign(
        stop=start + random.exponential(1, size), claim=random.random(size) < 0.5, life=frame.index
    )
    changes = {
        "scattered": {},
        "lattice": {
            "age": frame["age"].round(),
            "calendar": frame["calendar"].round(),
            "stop": np.ceil(frame["stop"]),
        },
        "one line": {"age": 30.0, "calendar": 2010.0},
        "one duration": {"start": 0.0, "stop": 2.0},
        "one claim": {"claim": frame.index == 0},
        "an outlier": {"age": frame["age"].where(frame.index > 0, 350)},
    }
    return Spells.from_frame(frame.assign(**changes[shape]))


@pytest.mark.parametrize(
    "shape", ["scattered", "lattice", "one line", "one duration", "one claim", "an outlier"]
)
@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
def test_exposure_matches_a_daily_count(shape, weights):
    spells = book(shape)
    cells = ClaimCells(spells, weights)
    sites = cells.sites
    # On a lattice two claims can be equally near, and either may have the day.
    least, most, crossings = np.zeros((3, len(sites.places)))
    for row in range(len(spells)):
        edges = np.append(np.arange(spells.start[row], spells.stop[row], DAY), spells.stop[row])
        points = (
            np.array([spells.origin[factor][row] for factor in sites.factors])
            + (edges[1:, None] + edges[:-1, None]) / 2
        )
        distances = cdist(sites.scale(points), sites.scaled)
        nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
        most += np.diff(edges) @ nearest
        least += np.diff(edges) @ (nearest & (nearest.sum(axis=1, keepdims=True) == 1))
        crossings += nearest.any(axis=0)
    margin = DAY * (crossings + 2)
    assert (cells.exposure >= least - margin).all()
    assert (cells.exposure <= most + margin).all()


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
def test_pruning_sites_changes_nothing(weights):
    """One spell at a time leaves nothing to halve, so it is the unpruned answer."""
    spells = book("scattered", 500)
    cells = ClaimCells(spells, weights)
    alone = np.array(
        [
            cells.sites.exposure(spells.take(np.array([row])), np.ones((1, 1)))[:, 0]
            for row in range(len(spells))
        ]
    )
    assert cells.exposure == pytest.approx(alone.sum(axis=0), abs=1e-9)
    bins = cells.merge(5)
    assert bins.expected(spells.take(np.arange(99))) == pytest.approx(
        alone[:99].sum(0) @ bins.rate[bins.of_site]
    )


years = st.one_of(st.integers(0, 6).map(float), st.floats(0, 6))


@given(
    st.lists(st.tuples(years, years, years, years, st.booleans()), max_size=60),
    st.sampled_from(WEIGHTS),
    st.integers(1, 12),
)
def test_every_binning_conserves_claims_and_exposure(rows, weights, count):
    frame = pd.DataFrame(
        [(1.0, 1.0, 0.0, 1.0, True), *rows], columns=["age", "calendar", "start", "stop", "claim"]
    )
    spells = Spells.from_frame(frame.assign(stop=frame["start"] + frame["stop"], life=frame.index))
    cells = ClaimCells(spells, weights)
    unit = tabulate(spells, inner({factor: unit_edges(spells, factor) for factor in weights}))
    for binned in (cells, cells.merge(count), unit):
        assert binned.claims.sum() == frame["claim"].sum()
        assert binned.exposure.sum() == pytest.approx(frame["stop"].sum())
    assert np.isfinite(cells.merge(count).rate).all()


def test_stretches_are_left_out_with_their_claims_and_no_others():
    frame = pd.DataFrame({"start": 0.0, "stop": [1.0, 2.0, 2.5, 6.0], "claim": True, "life": range(4)})
    kept, rows = Spells.from_frame(frame).without("duration", [(4, 5), (1, 2), (1.5, 1.75)])
    assert list(zip(rows, kept.start, kept.stop, kept.claim)) == [
        (0, 0, 1, True),
        (1, 0, 1, False),
        (2, 0, 1, False),
        (2, 2, 2.5, True),
        (3, 0, 1, False),
        (3, 2, 4, False),
        (3, 5, 6, True),
    ]
