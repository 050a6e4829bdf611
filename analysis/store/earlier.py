"""Opens what earlier releases stored: format 1 is release 0.1.0, and format 2 is 0.2.0.

Nothing on disk is rewritten. Each function gives what it read the shape that this release expects.
"""

from typing import Any


def upgraded_model(report: str, model: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """A model that scores as it did."""
    if report == "archetypes" and stored_format == 1:
        # It counted cost in units of the currency, and gave every member an archetype.
        return {"cost_unit": 1.0, "min_months": 0.0} | model
    return model
