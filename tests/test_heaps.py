"""How finely a book's claims are dated is found once, from one claim a life."""

import numpy as np
import pandas as pd
import pytest

from analysis.bins.heaps import find_heaps
from analysis.bins.spells import Spells

STOPS = np.random.default_rng(0).uniform(0, 5, 1000)


def heaps_of(stops, lives=None):
    frame = pd.DataFrame({"start": 0.0, "stop": stops, "claim": True})
    return find_heaps(Spells.from_frame(frame.assign(life=frame.index if lives is None else lives)))


def test_durations_in_quarters_have_that_grain():
    heaps = heaps_of(np.ceil(STOPS * 4) / 4)
    assert heaps.grains["duration"].step == 0.25
    assert not heaps.crowding("duration", np.array([1.0, 1.25]), step=0.4).any()


def test_anniversaries_are_crowded_and_other_days_are_not():
    heaps = heaps_of(np.where(np.arange(1000) % 5 == 0, np.ceil(STOPS), STOPS))
    assert heaps.on_anniversaries
    assert heaps.crowding("duration", np.array([2.0, 2.5])) == pytest.approx([0.92, 0], abs=0.03)


def test_the_several_policies_of_a_life_are_no_heap():
    heaps = heaps_of(np.append(STOPS, [2.0] * 50).repeat(3), np.minimum(np.arange(1050), 1000).repeat(3))
    assert (heaps.grains, heaps.is_daily, heaps.on_anniversaries) == ({}, False, False)
