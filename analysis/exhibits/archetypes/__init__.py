"""The archetype report's sections."""

from analysis.exhibits import common_sections, rating
from analysis.exhibits.archetypes import (
    centres,
    choices,
    counted,
    groups,
    how_many,
    limits,
    method,
    page_one,
    people,
    real,
    rules,
)
from analysis.exhibits.section import Layout

_MODULES = [
    page_one,
    groups,
    people,
    counted,
    limits,
    how_many,
    real,
    centres,
    choices,
    rules,
    method,
    common_sections,
]
LAYOUT = Layout(
    sections=[*(module.section for module in _MODULES), *rating.SECTIONS],
    page_one=["alerts", "advice", "found", "fig-shares", "tbl-cost-share", "certainty"],
    headlines=page_one.headlines,
    private_pictures=["components"],
)
