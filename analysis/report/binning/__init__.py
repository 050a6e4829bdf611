"""The binning report's sections."""

from analysis.report import common_sections
from analysis.report.binning import (
    basis,
    bins,
    construction,
    experience,
    features,
    methods,
    page_one,
    profiles,
    stationary,
)
from analysis.report.section import Layout

_MODULES = (page_one, basis, features, profiles, experience, stationary, methods, construction, bins)
LAYOUT = Layout(
    sections=[module.section for module in (*_MODULES, common_sections)],
    page_one=["alerts", "found", "fig-profile", "advice"],
    headlines=page_one.headlines,
    private_pictures=["claims", "cells", "rate-maps"],
)
