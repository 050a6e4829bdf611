"""Are the groups real?"""

from typing import Any

import plotnine as p9

from analysis.archetypes.results import ArchetypeResults
from analysis.archetypes.stability import STABLE
from analysis.archetypes.structure import TIGHT_ENOUGH
from analysis.exhibits.archetypes.shared import Shown, colours, grid, grid_columns, legend_height
from analysis.exhibits.section import Section
from analysis.exhibits.style import INK, footnote, look
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, spelled, when

section = Section()
FEWEST_TILES, MOST_NAMED = 4, 3


def structure(view: Shown) -> Text:
    ratio, needed = view.results.structure.inertia_ratio, view.results.structure.ratio_needed
    compared = (
        f"They are {abs(1 - ratio):.1%} {'tighter' if ratio <= 1 else 'looser'} than the clusters of a "
        f"book with the same shape and no groups; {1 - needed:.1%} tighter is needed."
    )
    if view.results.structure.structure_found:
        gaps = "Between each group and the next is a range of total use that few members fall in."
        return Text("The groups are real.", compared if ratio <= needed else gaps)
    meaning = "Treat the clusters as slices of one population."
    if ratio <= TIGHT_ENOUGH:
        meaning = "The book is too small to tell its clusters from chance."
    if (chosen := view.results.selection).k != chosen.elbow_k:
        compared += f" The study set {spelled(chosen.k)}; the elbow is at {spelled(chosen.elbow_k)}."
    return Text("No real groups were found.", f"{meaning} {compared}")


def stability(view: Shown) -> Text:
    rows = view.results.overlaps.dropna(subset="stability")
    kind = "archetype" if view.results.structure.structure_found else "cluster"
    if view.results.stability.stable:
        lowest = f"On resampled members the lowest overlap is {rows['stability'].min():.2f}"
        return Text(
            f"Every {kind} is stable.", when(len(rows), f"{lowest}, against a usual floor of {STABLE}.")
        )
    if (weak := rows[rows["is_stable"].eq(False)]).empty:
        return Text(f"Not every {kind} is stable.", "Those that are not are too small to report on.")
    if len(weak) > MOST_NAMED:
        lead = f"{opening(spelled(len(weak), kind))} are not stable."
        return Text(lead, f"On resampled members their overlap is below the usual floor of {STABLE}.")
    lead = f"{listing(weak['archetype'])} {'is' if len(weak) == 1 else 'are'} not stable."
    scores = listing(f"{score:.2f}" for score in weak["stability"])
    return Text(lead, f"On resampled members the overlap is {scores}, below the usual floor of {STABLE}.")


@section.text("are-they-real")
def are_they_real(results: ArchetypeResults, view: Shown) -> list[Text]:
    return [structure(view), stability(view)]


@section.text("distances")
def distances(results: ArchetypeResults, view: Shown) -> list[Text]:
    times = results.contrast.set_index(["points", "features"])["contrast"] + 1
    tell_apart = times["book", len(results.features)] >= 2
    return [Text(f"Distances {'still' if tell_apart else 'barely'} tell members apart.")]


@section.facts("distances")
def contrast(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    times, width = results.contrast.set_index(["points", "features"])["contrast"] + 1, len(results.features)
    cases = {"in_the_book": ("book", width), "at_random": ("random", width), "with_100": ("random", 100)}
    return {"features": width} | {name: f"{times[case]:,.1f}" for name, case in cases.items()}


@section.table("stability")
def reliability(results: ArchetypeResults, view: Shown) -> Table:
    columns = [
        Column("Archetype", results.overlaps["archetype"]),
        Column("Overlap on resampling", results.overlaps["stability"], "ratio"),
        Column("Found by its rules", results.rule_fit["rule_agreement"], "whole percent"),
        Column("Its rules are right", results.rule_fit["rule_precision"], "whole percent"),
    ]
    return Table("Reliability", columns, withheld=results.rule_fit["withheld"])


@section.figure("components")
def components(results: ArchetypeResults, view: Shown) -> p9.ggplot | None:
    answer, tiles = results.projection, results.component_density.dropna()
    marks: list
    if view.individuals:
        marks = [p9.geom_point(data=answer.components, size=1.1, stroke=0, alpha=0.55, raster=True)]
    elif len(tiles) >= FEWEST_TILES:
        shades = p9.scale_alpha_continuous(range=(0.25, 1), trans="sqrt")
        marks = [p9.geom_tile(p9.aes(alpha="members", width="width", height="height"), tiles), shades]
        marks.append(p9.guides(alpha="none"))
    else:
        return None
    plot = (
        p9.ggplot(answer.component_centres.dropna(), p9.aes("first", "second", fill="archetype"))
        + marks
        + p9.geom_point(size=5.5, stroke=0.6, color="white", show_legend=False)
        + p9.geom_point(shape="x", size=2.8, stroke=1, color=INK, fill=INK)
        + colours(view, "fill", 3.5 if view.individuals else 0)
        + p9.xlab(f"First component ({answer.first_share:.0%} of variance)")
        + p9.ylab(f"Second component ({answer.second_share:.0%})")
        + look(2.8 + legend_height(view))
    )
    note = (
        "A tile takes the colour of its commonest archetype, and is darker with more members. "
        f"Tiles with under {view.min_cell} are left out."
    )
    return plot + footnote(when(not view.individuals, note))


@section.text("answer-key")
def answer_key(results: ArchetypeResults, view: Shown) -> list[Text]:
    key = results.answer_key
    return [Text(f"Agreement with the answer key is {key.ari:.2f}.")] if key else []


@section.table("confusion")
def confusion(results: ArchetypeResults, view: Shown) -> Table | None:
    if not results.answer_key:
        return None
    counts = grid(results.confusion, "truth", "archetype")
    diagonal = list(enumerate((counts.fillna(0).to_numpy().argmax(axis=1) + 1).tolist()))
    return Table("Against the answer key", grid_columns("Answer key", counts), marked=diagonal, withheld=True)
