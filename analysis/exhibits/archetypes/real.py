"""Is each archetype real, and stable?"""

from typing import Any

import plotnine as p9

from analysis.exhibits.archetypes.shared import Shown, colours, grid, grid_columns, legend_height
from analysis.exhibits.section import Section
from analysis.exhibits.style import INK, footnote, look
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, spelled, when
from analysis.rating.study import ArchetypeResults

section = Section()
FEWEST_TILES, MOST_NAMED = 4, 6


def structure(view: Shown) -> Text:
    answer, k = view.results.structure, view.results.selection.k
    if not answer.structure_found:
        meaning = (
            "Books with no groups slice up as cleanly, so take the archetypes as slices of one population."
        )
        return Text("No real groups were found.", meaning)
    if not (sound := answer.sound_archetypes):
        return Text("There are real groups, but none is stable.", "Resampled members fall into other groups.")
    if len(sound) == k:
        return Text(
            "Every archetype is real and stable.", "Each stands apart, and is found again on resampling."
        )
    names = listing(sound) if len(sound) <= MOST_NAMED else opening(spelled(len(sound), "archetype"))
    lead = f"{names} {'is' if len(sound) == 1 else 'are'} real and stable."
    return Text(
        lead, f"Take the {'other' if k - len(sound) == 1 else 'others'} only as a description of the book."
    )


@section.text("are-they-real")
def are_they_real(results: ArchetypeResults, view: Shown) -> list[Text]:
    return [structure(view)]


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
    rows, words = results.overlaps, {True: "Yes", False: "No"}
    columns = [
        Column("Archetype", rows["archetype"]),
        Column("Borderline members", rows["borderline"], "whole percent"),
        Column("With no groups", rows["smooth_borderline"], "whole percent"),
        Column("Scatter against no groups", rows["scatter_ratio"], "ratio"),
        Column("Real", rows["is_real"].map(words)),
        Column("Overlap on resampling", rows["stability"], "ratio"),
        Column("Stable", rows["is_stable"].map(words)),
    ]
    return Table("Real and stable", columns, withheld=rows["withheld"])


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
