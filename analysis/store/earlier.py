"""Opens what earlier releases stored: format 1 is release 0.1.0, and format 2 is 0.2.0.

Nothing on disk is rewritten. Each function gives what it read the shape that this release expects.
Format 2's rating formula has no shape of today's, so rating/scoring.py still scores it.
"""

from typing import Any

from analysis.files import hash_value

# What an edition of each format shows that today's do not.
GIVEN_AWAY = {
    1: "exact figures, which can identify people",
    2: "the names of its input files, and totals from which the largest claims can be worked out",
}
# Format 1 published this in place of the ids that a filter named.
FORMAT_1_WITHHELD = ["(withheld)"]
# The settings that a fingerprint of format 2 covers.
FINGERPRINTED = {2: ("where", "where_not", "negate", "constants", "categories")}


def earlier_id(manifest: dict[str, Any]) -> str | None:
    """That of format 1 followed from the edition's bytes. Later ones are worked out as today's are."""
    return hash_value(manifest["files"])[:12] if manifest["format"] == 1 else None


def upgraded_model(report: str, model: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """A model that scores as it did."""
    if report == "archetypes" and stored_format == 1:
        # It counted cost in units of the currency, and gave every member an archetype.
        return {"cost_unit": 1.0, "min_months": 0.0} | model
    if report == "binning" and stored_format == 2:
        model["graduation"]["vintages"] = None
        for term in model["graduation"]["terms"]:
            term["penalty"] = term.pop("price")
    return model


def upgraded_history(record: dict[str, Any]) -> dict[str, Any]:
    """A study's memory of an edition. Format 2 described its people in two ways, and did not name them."""
    if record["format"] > 2:
        return record
    people = {report: dict(zip(("outcomes", "records"), both)) for report, both in record["people"].items()}
    return record | {"people": people}
