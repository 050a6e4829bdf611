"""The rating table: what it is, how it is worked out, whether it is fair, and each segment's renewal."""

from typing import Any

import pandas as pd

from analysis.archetypes.grouping import SHORT_HISTORY
from analysis.exhibits.archetypes.shared import (
    Shown,
    amounts,
    figures,
    grid,
    in_money,
    interval_columns,
    times,
    years,
)
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, spelled, when
from analysis.rating.score import COMBINED
from analysis.rating.study import ArchetypeResults
from analysis.rating.table import ON_ARCHETYPES, ONE_RATE
from analysis.rating.uses import IN_ARCHETYPE, SMALLER

section = Section()
MOST_NAMED, SEGMENT_ROWS = 3, 16


def verdict(view: Shown) -> Text | None:
    results = view.results
    if not (answer := results.table_choice) or not results.contest:
        return None
    if results.advice.table == ONE_RATE:
        return Text(
            "Charge one rate for all.", f"No table foresees members’ {years(view)[1]} cost better than that."
        )
    rows, own = answer.rating[answer.rating["tier"] != SHORT_HISTORY], answer.archetype_rows
    lowest, highest = map(times, rows["relativity"].agg(["min", "max"]))
    tiers = spelled(len(rows) - len(own), "tier") + when(answer.scored_by, " of a score")
    tiers += when(answer.scored_by == COMBINED, " that includes the risk score in use")
    what = f"{listing(own)}, and on {tiers} for the other members" if own else tiers
    scores = results.prediction.set_index("model")["r2"]
    against = f"{scores.iloc[0]:z.3f} for the archetypes alone"
    if answer.price_on == ON_ARCHETYPES:
        what, against = (
            f"the {spelled(len(own), 'archetype')}",
            f"{scores[results.contest.best_existing]:z.3f} for their best rival",
        )
    return Text(
        f"Price on {what}, at {lowest} to {highest} times the average.",
        f"On held-out members the table’s R² is {answer.rating_r2:.3f}, against {against}.",
    )


@section.text("rating")
def rating(results: ArchetypeResults, view: Shown) -> list[Text]:
    return [found] if (found := verdict(view)) else []


@section.facts("table")
def table_facts(results: ArchetypeResults, view: Shown) -> dict[str, Any] | None:
    if not (answer := results.table_choice):
        return None
    return {
        "has_rows": results.advice.table != ONE_RATE,
        "has_tiers": bool(answer.rating["score_from"].notna().any()),
        "by_age": len(answer.age_sex) > 1,
    }


@section.table("prices")
def prices(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.table_choice:
        return None
    rows = results.rating
    columns = [
        Column("Row", rows["tier"]),
        Column("Members", rows["members"], "whole"),
        figures("Relativity", rows["relativity"]),
        amounts(view, "A month", rows["monthly_price"]),
    ]
    return Table("Prices", columns, withheld=rows["withheld"])


@section.table("rating")
def rating_table(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.table_choice:
        return None
    rows = results.rating
    columns = [
        Column("Row", rows["tier"]),
        figures("Relativity", rows["relativity"]),
        amounts(view, "Score from", rows["score_from"]),
        Column("Members", rows["members"], "whole"),
        *interval_columns(rows, "Own cost", "actual"),
        figures("If pooled", rows["capped_relativity"]),
    ]
    return Table("Rating table", columns, marked=[(row, 1) for row in rows.index], withheld=rows["withheld"])


@section.table("formula")
def formula(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.table_choice or results.rating["score_from"].isna().all():
        return None
    rows = results.formula
    columns = [
        Column("Term", rows["term"].map(opening)),
        Column(in_money(view, "Adds"), rows["coefficient"], "as read"),
        Column("And this share of its cost", rows["of_cost"], "percent"),
    ]
    return Table("Score", columns, page_rows=len(rows))


@section.table("short-histories")
def short_histories(results: ArchetypeResults, view: Shown) -> Table | None:
    if len(results.age_sex) < 2:
        return None
    wide = grid(results.age_sex, "sex", "age", "relativity")
    return Table("Short histories", [Column("Sex", wide.index), *(figures(age, wide[age]) for age in wide)])


@section.text("fairness")
def fairness_verdict(results: ArchetypeResults, view: Shown) -> list[Text]:
    rows = results.fairness.dropna(subset="ratio")
    if len(rows) < 2:
        return []
    wrong = rows[rows["mispriced"].eq(True)]
    kinds = {"Row": "in {}", "Archetype": "in {}", "Age": "in the age band {}", "Service used": "who used {}"}
    named = listing(
        f"those {kinds[row.by].format(row.group)} cost {row.ratio:.2f} times their price"
        for row in wrong.drop_duplicates("group").nlargest(MOST_NAMED, "exposed").itertuples()
    )
    verb = "find" if len(wrong) > 1 else "finds"
    many = f"{spelled(len(wrong))} {verb} a price" if named else "none finds a price"
    lead = f"Of {len(rows):,} checks, {many} that is out by a tenth, beyond chance."
    return [Text(lead, when(named, f"{opening(named)}."))]


@section.table("fairness")
def fairness(results: ArchetypeResults, view: Shown) -> Table | None:
    if (rows := results.fairness.dropna(subset="ratio")).empty:
        return None
    columns = [
        Column("By", rows["by"]),
        Column("Members in question", rows["group"]),
        Column("Members", rows["exposed"], "whole"),
        *interval_columns(rows, "Actual over predicted", "ratio"),
    ]
    marked = [(at, 3) for at, wrong in enumerate(rows["mispriced"]) if wrong]
    return Table("Fairness", columns, marked=marked, page_rows=len(rows))


def _heading(by: str) -> str:
    return by.replace("_", " ")


@section.text("segments")
def segments_verdict(results: ArchetypeResults, view: Shown) -> list[Text]:
    if "renewal" not in (rows := results.large_segments):
        return []
    found = []
    for by, part in rows.dropna(subset=["renewal", "level"]).groupby("by", sort=False):
        low, high = (part.loc[at] for at in (part["renewal"].idxmin(), part["renewal"].idxmax()))
        ends = f"run from {low.renewal:.2f} ({low.level}) to {high.renewal:.2f} ({high.level})"
        ends = ends if round(low.renewal, 2) < round(high.renewal, 2) else f"are all {low.renewal:.2f}"
        credibility = percent(part["credibility"][part["members"].idxmax()])
        weight = f"The largest one’s own cost has a credibility of {credibility}."
        found.append(Text(f"By {_heading(by)}, the renewal factors shown {ends}.", weight))
    return found


def _segment_table(title: str, rows: pd.DataFrame, figures: list[Column]) -> Table:
    columns = [
        Column("Split by", rows["by"].map(_heading).map(opening)),
        Column("Segment", rows["level"]),
        Column("Members", rows["members"], "whole"),
        *figures,
    ]
    largest = ("the largest of each kind", list(rows.groupby("by")["members"].rank("first", False, "bottom")))
    note = when(
        (rows["level"] == SMALLER).any(), "The smaller ones stand together; the study’s results have each."
    )
    return Table(title, columns, note, page_rows=SEGMENT_ROWS, priority=largest, withheld=rows["withheld"])


@section.table("segments")
def segments(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.by_segment or not results.table_choice:
        return None
    rows = results.large_segments.sort_values(["by", "members"], ascending=[True, False], kind="stable")
    figures = [
        Column("The table", rows["capped_predicted"], "ratio"),
        *interval_columns(rows, "Own cost", "capped_relativity", "capped_"),
        Column("Credibility", rows["credibility"], "whole percent"),
        Column("Renewal", rows["renewal"], "ratio"),
    ]
    return _segment_table("Segments", rows, figures)


@section.table("segment-mix")
def mix(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.by_segment:
        return None
    rows = results.large_segments
    shares = [
        Column(name.removeprefix(IN_ARCHETYPE), rows[name] / rows["members"], "whole percent")
        for name in rows
        if name.startswith(IN_ARCHETYPE)
    ]
    return _segment_table("Segments by archetype", rows, shares)
