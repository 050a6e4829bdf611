"""What to price on: the answer, its table, and the formula behind it."""

import pandas as pd

from analysis.archetypes.model import SHORT_HISTORY
from analysis.exhibits.rating.words import (
    interval_note,
    money,
    relativity_columns,
    score_name,
    shown_prefix,
    why_untested,
)
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, is_missing, sentences, shown, spelled, when
from analysis.rating.next_year import on_basis
from analysis.rating.outcome import BY_COVER
from analysis.rating.questions import ForecastResults
from analysis.rating.rating import ON_ARCHETYPES, Rating
from analysis.rating.tiers import FULL_CREDIBILITY, SMALLEST

section = Section()


def _is_tiered(answer: Rating | None) -> bool:
    return bool(answer and answer.price_on != ON_ARCHETYPES and answer.scored_by)


def _rows(answer: Rating) -> pd.DataFrame:
    """Tiers' relativities are disclosed more finely than their intervals, which must still hold them."""
    rows = answer.rating.copy()
    for prefix in ("", "capped_") if "tier_relativity" in rows else ():
        relativity = rows[f"{prefix}tier_relativity"].fillna(rows[f"{prefix}relativity"])
        rows[f"{prefix}relativity"] = relativity
        rows[f"{prefix}lower"] = rows[f"{prefix}lower"].clip(upper=relativity)
        rows[f"{prefix}upper"] = rows[f"{prefix}upper"].clip(lower=relativity)
    return rows


def advice(view: ForecastView) -> Text:
    results, following = view.results, years(view)[1]
    if not (results.table_choice and results.contest):
        remedy = when(not results.next_year, " Extract two years in a row, and profile the first.")
        return Text(
            "Do not price on this study.", f"No rating can be tested, as {why_untested(view)}.{remedy}"
        )
    answer, scores = results.table_choice, on_basis(results.contest.prediction)
    if answer.price_on != ON_ARCHETYPES and not answer.scored_by:
        return Text(
            "Charge one rate for all.", f"Nothing tried separates members’ {following} cost beyond chance."
        )
    rows = _rows(answer)[answer.rating["tier"] != SHORT_HISTORY]
    shown, capped = rows[f"{shown_prefix(rows)}relativity"].dropna(), when(shown_prefix(rows), " capped cost")
    spread = when(len(shown) > 1, f", at {shown.min():.2f} to {shown.max():.2f} times the average{capped}")
    own, r2 = scores["r2"][0], f"On held-out members their R² is {answer.rating_r2:z.3f}"
    if answer.price_on == ON_ARCHETYPES:
        best = scores.set_index("model")["r2"][results.contest.best_existing]
        return Text(
            f"Price on the {spelled(len(rows), 'archetype')}{spread}.",
            f"{r2}, against {best:z.3f} for their best rival, and they are simple to explain.",
        )
    score = score_name(answer.scored_by)
    unsound = when(not answer.archetypes_sound, ", which did not pass as real, stable groups")
    return Text(
        f"Price on {spelled(len(rows), 'tier')} of {score}{spread}.",
        f"{r2}, against {own:z.3f} for the archetypes{unsound}.",
    )


@section.text("rating")
def rating(results: ForecastResults, view: ForecastView) -> list[Text]:
    if not (answer := results.table_choice) or not results.next_year:
        return [advice(view)]
    unit = "a covered year" if results.next_year.basis == BY_COVER else "a member"
    short = answer.rating[answer.rating["tier"] == SHORT_HISTORY]
    pooled, cap = answer.pooling_charge, money(view, results.next_year.cap)
    use = sentences(
        shown(answer.base_rate)
        and f"A relativity of 1 is {money(view, answer.base_rate)} {unit} at {years(view)[1]} prices, before "
        "trend and expenses.",
        shown(pooled)
        and f"To pool cost above {cap} a member, apply the capped relativities to "
        f"{100 - 100 * pooled:.3g}% of that, and charge everyone the other {100 * pooled:.3g}%: "
        f"{money(view, pooled * answer.base_rate)}.",
        is_missing(pooled)
        and f"The charge for pooling cost above {cap} a member rests on too few claimants to show or to "
        "rely on: take it from a larger book, or from a reinsurer.",
        len(short) > 0
        and "Members with a short history, joiners included, have a row of their own"
        + (
            "."
            if shown(short["exposed"].iloc[0] + 1 - SMALLEST)
            else ", at the average, since so few were covered."
        ),
    )
    return [advice(view), Text(body=use)]


@section.table("rating")
def table(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.table_choice):
        return None
    rows, tiered = _rows(answer), _is_tiered(answer)
    columns = [
        Column("Archetype" if answer.price_on == ON_ARCHETYPES else "Tier", rows["tier"]),
        *([Column("Score from", rows["score_from"], "ratio")] if tiered else []),
        Column("Members", rows["members"], "whole"),
        *relativity_columns(rows),
        *[Column("Own cost", rows["actual"], "ratio")] * tiered,
    ]
    credibility = when(
        tiered,
        f"A tier with under {FULL_CREDIBILITY:,} years of exposure leans partly on its score, so its "
        "relativity differs from its own cost.",
    )
    note = sentences(f"Cost in {years(view)[1]} over the book’s.", interval_note(view, rows), credibility)
    marked = [(row, 3 if tiered else 2) for row in range(len(rows))]
    return Table("Rating table", columns, note, marked, withheld=rows["withheld"])


@section.text("formula")
def formula(results: ForecastResults, view: ForecastView) -> list[Text]:
    body = (
        "Multiply each term by its coefficient, add them to the constant, and raise e to that power. "
        "The assign command does this for any members, and gives each a tier and a relativity."
    )
    return [Text("The score is one line of arithmetic.", body)] * _is_tiered(results.table_choice)


@section.table("formula")
def coefficients(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.table_choice) or not _is_tiered(answer):
        return None
    rows = answer.formula
    columns = [Column("Term", rows["term"]), Column("Coefficient", rows["coefficient"], "fine")]
    note = "Encounters and cost are for twelve months of cover. A blank takes the book’s mean."
    return Table("Formula", columns, note, page_rows=len(rows))
