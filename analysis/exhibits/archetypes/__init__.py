"""The archetype report's sections."""

from analysis.exhibits import common_sections, rating
from analysis.exhibits.archetypes import (
    centres,
    checks,
    counted,
    groups,
    page_one,
    real,
)
from analysis.exhibits.section import Layout

_MODULES = [page_one, groups, centres, counted, real, checks, common_sections]
LAYOUT = Layout(
    sections=[*(module.section for module in _MODULES), *rating.SECTIONS],
    page_one=["alerts", "advice", "found", "fig-shares", "tbl-cost-share", "certainty"],
    headlines=page_one.headlines,
    private_pictures=["components"],
    replaced=common_sections.REPLACED
    | dict.fromkeys(["method", "samples"], "Appendix: method")
    | {"limits": "What are the limits?", "next-month": "Can an underwriter apply it?"},
)
