"""riskreport from Python. Each command has a twin here, and each takes the study's folder.

>>> import analysis
>>> report = analysis.archetype_report("my-study")  # doctest: +SKIP
>>> report.results.clusters  # doctest: +SKIP
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that a command that has nothing to do starts at once.
_HOMES = {
    "StudyError": "errors",
    "analyse": "store.refresh",
    "archetype_report": "report.document",
    "assign_bins": "commands.assign",
    "assign_members": "commands.assign",
    "binning_report": "report.document",
    "check": "commands.check",
    "init": "commands.init",
    "overview": "report.document",
    "publish": "site.publish",
    "render": "site.render",
    "verify": "commands.verify",
    "watch": "commands.watch",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'analysis' has no attribute '{name}'")
    return getattr(import_module(f"analysis.{_HOMES[name]}"), name)
