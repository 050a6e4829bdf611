"""Opens what earlier releases stored: format 1 is release 0.1.0, and format 2 is 0.2.0.

Nothing on disk is rewritten. Each function gives what it read the shape that this release expects.
"""

import math
from functools import partial
from typing import Any

from analysis.files import hash_value
from schemas.fields import fold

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
    if report == "archetypes" and "rating" in model:
        return model | {"earlier_rating": partial(format_2_rating, model["rating"])}
    if report == "binning" and stored_format == 2:
        for term in model["graduation"]["terms"]:
            rivals = term["rivals"] or [(1.0, term["shape"])]
            term["rivals"] = [(chance, _by_half_height(*shape)) for chance, shape in rivals]
            term["shape"], term["penalty"] = _by_half_height(*term["shape"]), term["price"]
    return model


def format_2_rating(stored: dict[str, Any], book: Any, settings: Any, labels: Any) -> tuple[Any, list[str]]:
    """Each member's tier, relativity and score, and notes. Its tiers were cut on a Poisson regression."""
    # Most commands need none of these, and they are slow to load.
    import numpy as np
    import pandas as pd

    from analysis.rating import scoring, services
    from analysis.statistics import divide

    year, people, units = book.this_year, book.members.table, stored["scales"]
    table = services.UseAndCost.of(book)
    made_up = services.find_shortfall(book, table, settings.paid_through).scales(table, services.THIS)
    if (made_up != 1).any():
        spend = table.cost[:, services.THIS].sum(axis=1)
        year = services.scaled(year, made_up, divide(spend @ made_up, spend.sum(), 1))
    months, unit = np.maximum(year.months_covered, 1), units["cost_unit"]
    values = {
        f"ln(1 + {name} encounters)": np.log1p(n * (12 / months))
        for name, n in zip(book.categories, year.counts)
    }
    values[f"ln(1 + cost / {unit:,.12g})"] = np.log1p(year.cost.clip(0) * 12 / months / unit)
    values["Share of months with an encounter"] = np.minimum(year.active_months / months, 1)
    if "birth_date" in people:
        ages = (pd.Timestamp(year.period.end) - people["birth_date"]).dt.days // 365.25
        decades = (ages.clip(0, 100) - 40) / 10
        values |= {"Decades of age over 40": decades, "Decades of age over 40, squared": decades**2}
    if "sex" in people:
        values |= {f"Sex is {sex}": 1.0 * (people["sex"] == sex) for sex in people["sex"].dropna().unique()}
    if "risk_score" in people:
        values[f"Risk score / {units['score_unit']:g}"] = people["risk_score"] / units["score_unit"]
        values["ln(risk score)"] = np.log(people["risk_score"].clip(units["least_score"] or 1))
    columns, terms = {fold(name): each for name, each in values.items()}, stored["formula"]["terms"]
    total = np.full(len(labels), float(stored["formula"]["constant"]))
    for term in terms:
        total += term["coefficient"] * np.nan_to_num(columns.get(fold(term["name"]), 0), nan=term["usual"])
    scores, edges, rows = np.where(labels < stored["k"], np.exp(total), np.nan), stored["edges"], labels
    if edges is not None:
        rows = np.where(labels < stored["k"], np.searchsorted(edges, scores, "right"), len(edges) + 1)
    rated = pd.DataFrame({"tier": stored["tiers"], "relativity": stored["relativities"]}).iloc[rows]
    rated = rated.reset_index(drop=True).assign(score=scores)
    lacking = scoring.blank_if_lacking(rated, {term["kind"] for term in terms}, book, edges)
    return rated, [scoring.SCALED_UP] * (year is not book.this_year) + lacking


def _by_half_height(kind: str, first: float, second: float, ratio: float) -> tuple[str, float, float, float]:
    """Format 2 gave a bell by its centre and width, and a decay by its start and its time to wear off."""
    if kind == "bell":
        return kind, first - second * math.log(2) ** 0.5, first + second * math.log(2) ** 0.5, ratio
    return kind, first, first + second * math.log(2) if kind == "decay" else second, ratio


def upgraded_history(record: dict[str, Any]) -> dict[str, Any]:
    """A study's memory of an edition. Format 2 described its people in two ways, and did not name them."""
    if record["format"] > 2:
        return record
    people = {report: dict(zip(("outcomes", "records"), both)) for report, both in record["people"].items()}
    return record | {"people": people}
