"""The archetype report's sections, in one list."""

from analysis.exhibits import common_sections
from analysis.exhibits.archetypes import checks, counted, groups, page_one
from analysis.exhibits.rating import next_year, price, table
from analysis.exhibits.section import Layout

_MODULES = [page_one, price, table, next_year, groups, counted, checks, common_sections]
LAYOUT = Layout(
    sections=[module.section for module in _MODULES],
    page_one=["alerts", "advice", "tbl-prices", "tbl-archetypes", "found", "certainty"],
    headlines=page_one.headlines,
    private_pictures=["components"],
    replaced=common_sections.REPLACED
    | dict.fromkeys(["method", "samples", "forecast-method"], "Appendix: method")
    | dict.fromkeys(["formula", "tbl-predictive-ratios"], "What should we price on?")
    | {"limits": "What are the limits?", "next-month": "Can an underwriter apply it?"},
)
