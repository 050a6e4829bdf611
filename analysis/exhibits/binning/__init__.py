"""The binning report's sections."""

from analysis.exhibits import common_sections
from analysis.exhibits.binning import (
    actual_expected,
    basis,
    bins,
    construction,
    experience,
    features,
    limits,
    methods,
    page_one,
    periods,
    profiles,
    proposal,
    stationary,
)
from analysis.exhibits.section import Layout

_DECISION = (page_one, proposal, basis, actual_expected, periods, features, profiles, stationary, experience)
_METHOD = (construction, methods, bins, limits, common_sections)
LAYOUT = Layout(
    sections=[module.section for module in (*_DECISION, *_METHOD)],
    page_one=["alerts", "advice", "found", "fig-profile", "certainty"],
    headlines=page_one.headlines,
    private_pictures=["claims", "cells", "rate-maps"],
    replaced=common_sections.REPLACED
    | {"limits": "What are the limits of this study?", "samples": "Appendix: method"},
)
