"""The binning report's sections."""

from analysis.exhibits import common_sections
from analysis.exhibits.binning import basis, bins, experience, features, maps, page_one, profiles, proposal
from analysis.exhibits.section import Layout

_MODULES = (page_one, proposal, basis, features, profiles, experience, maps, bins, common_sections)
LAYOUT = Layout(
    sections=[*(each.section for each in _MODULES), basis.always, experience.limitations, bins.comparison],
    page_one=["alerts", "advice", "found", "fig-ratio-bins", "fig-profile", "certainty"],
    headlines=page_one.headlines,
    private_pictures=["claims", "cells", "rate-maps"],
    replaced=common_sections.REPLACED
    | dict.fromkeys(["samples", "features-method", "periods-method", "basis-method"], "Appendix: method")
    | {"limits": "What are the limits of this study?"}
    | dict.fromkeys(["tbl-views", "tbl-basis-bins"], "Does the basis still fit?"),
)
