"""Each employer, product or region against the rating table."""

import pandas as pd

from analysis.exhibits.rating.words import interval_note
from analysis.exhibits.rating.years import ForecastView, years
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, spelled
from analysis.rating.segments import IN_ARCHETYPE, SMALLER, SMALLEST_SEGMENT, Segments

section = Section("by_segment")
NAMED, PAGE_ROWS = 3, 16


def _heading(by: str) -> str:
    return by.replace("_", " ")


def _against_the_table(by: str, rows: pd.DataFrame) -> Text:
    ranked = rows[(rows["level"] != SMALLER) | (len(rows) == 2)].sort_values("predicted", kind="stable")
    low, high = ranked.iloc[0], ranked.iloc[-1]
    lead = (
        f"By {_heading(by)}, the rating table predicts from {low.predicted:.2f} times the average "
        f"({low.level}) to {high.predicted:.2f} ({high.level})."
    )
    if (apart := rows[rows["differs"].eq(True)]).empty:
        return Text(lead, "Each one’s capped cost was within chance of its prediction.")
    named = listing(
        f"{row.level} ({row.capped_relativity:.2f} against {row.capped_predicted:.2f})"
        for row in apart.nlargest(NAMED, "members").itertuples()
    )
    return Text(
        lead,
        sentences(
            f"Capped cost differed from its prediction in {spelled(len(apart))} of {spelled(len(rows))}"
            f"{', the largest being' if len(apart) > NAMED else ':'} {named}.",
            "Chance alone would do that to one in twenty at most.",
        ),
    )


@section.text("segments")
def segments(answer: Segments, view: ForecastView) -> list[Text]:
    if "predicted" in answer.large_segments:
        priced = answer.large_segments.dropna(subset="predicted")
        return [
            _against_the_table(by, rows) for by, rows in priced.groupby("by", sort=False) if len(rows) > 1
        ]
    name = view.results.care.costliest
    shares = (answer.large_segments[IN_ARCHETYPE + name] / answer.large_segments["members"]).dropna()
    return [
        Text(f"By {_heading(by)}, {name} is {percent(part.min())} to {percent(part.max())} of the members.")
        for by, part in shares.groupby(answer.large_segments["by"], sort=False)
        if len(part) > 1
    ]


def _table(title: str, rows: pd.DataFrame, figures: list[Column], note: str) -> Table:
    columns = [
        Column("Split by", rows["by"].map(_heading).map(opening)),
        Column("Segment", rows["level"]),
        Column("Members", rows["members"], "whole"),
        *figures,
    ]
    largest = ("the largest of each kind", list(rows.groupby("by")["members"].rank("first", False, "bottom")))
    pooled = f"Segments of under {SMALLEST_SEGMENT} members stand together; the study’s results have each."
    note = sentences(note, (rows["level"] == SMALLER).any() and pooled)
    return Table(title, columns, note, page_rows=PAGE_ROWS, priority=largest, withheld=True)


@section.table("segments")
def against_the_table(answer: Segments, view: ForecastView) -> Table | None:
    if "predicted" not in (rows := answer.large_segments):
        return None
    labels = {"predicted": "Predicted", "relativity": "Actual", "capped_predicted": "Predicted, capped"}
    labels |= {"capped_relativity": "Actual, capped", "capped_lower": "Low", "capped_upper": "High"}
    note = f"Cost in {years(view)[1]} over the book’s. {interval_note(view, rows)}"
    return _table(
        "Segments", rows, [Column(label, rows[name], "ratio") for name, label in labels.items()], note
    )


@section.table("segment-mix")
def mix(answer: Segments, view: ForecastView) -> Table:
    rows = answer.large_segments
    shares = [
        Column(name.removeprefix(IN_ARCHETYPE), rows[name] / rows["members"], "whole percent")
        for name in rows
        if name.startswith(IN_ARCHETYPE)
    ]
    return _table("Segments by archetype", rows, shares, "Each archetype’s share of the segment’s members.")
