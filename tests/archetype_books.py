"""Small health books, and models fitted to them in memory."""

from contextlib import contextmanager, nullcontext
from functools import cache
from unittest import mock

import pandas as pd

import analysis
from analysis.archetypes import fitting, grouping, structure
from analysis.archetypes.fitting import group_members
from analysis.parallel import single_threaded
from analysis.rating.breaks import settle
from analysis.rating.next_year import FollowUp
from analysis.rating.study import ArchetypeResults, look_ahead
from analysis.simulate.health import simulate_health
from benchmarks.health_books import read
from tests.papers import paper_of


@cache
def grouped_book(size=1500, seed=11):
    """Encounters and members with the lesson's three groups. Shared, so do not change them in place."""
    return simulate_health(size, seed)[:2]


@contextmanager
def few_repeats(every_k=False):
    """Starts, resamples, simulated books and other values of k are most of a small fit's time.

    Few tests are about them. Those that choose k, or read the silhouettes, need `every_k`.
    """
    with (
        mock.patch.object(grouping, "MOST_STARTS", 3),
        mock.patch.multiple(structure, RESAMPLES=3, MOST_BOOKS=2),
        nullcontext() if every_k else mock.patch.multiple(fitting, LESSONS=4, SILHOUETTE_SAMPLE=200),
    ):
        yield


def grouped(encounters, members, **settings):
    with single_threaded():
        return group_members(*read(encounters, members, **settings), 11)


@few_repeats()
def forecast_of(encounters, members, sound=(), **settings):
    """Only the next year's answers. The `sound` archetypes are taken to be real and stable."""
    found = grouped(encounters, members, **settings)
    with single_threaded():
        answers = look_ahead(
            FollowUp(found.grouping, settle(found.capped, found.grouping.settings)), list(sound)
        )
    return ArchetypeResults(**dict.fromkeys(ArchetypeResults.questions()) | answers)


def fitted(encounters, members, truth=None, every_k=False, **settings):
    with few_repeats(every_k or settings.get("k") == "auto"):
        return analysis.Archetypes(**{"year": 2024, "k": 3} | settings).fit(encounters, members, truth)


@cache
def usual_model():
    return fitted(*grouped_book())


def extra_encounters(member_ids, category, allowed, day="2024-06-15"):
    return pd.DataFrame(
        {
            "encounter_id": [f"{category} {number}" for number in range(len(member_ids))],
            "member_id": list(member_ids),
            "service_date": pd.Timestamp(day),
            "service_category": category,
            "allowed": allowed,
        }
    )


def published_words(report):
    """Every sentence, table cell, and label of a picture."""
    words = [paper_of(report).words, *(report.finding(name) for name in report.part_names("text"))]
    words += [f"{table.figures()} {table.full_note()}" for table in report.tables().values()]
    for name in report.part_names("fig"):
        if plot := report.plot(name):
            frames = [plot.data, *(layer.geom.data for layer in plot.layers)]
            words += [frame.to_csv() for frame in frames if isinstance(frame, pd.DataFrame)]
    return "\n".join(words)
