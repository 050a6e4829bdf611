"""The lesson's checks: whether the groups are real, how many, other choices, and rules."""

from typing import Any

import pandas as pd
import plotnine as p9

from analysis.archetypes import capping, checks, clustering, fitting, structure
from analysis.archetypes.checks import RAW, USABLE, Sensitivity
from analysis.archetypes.grouping import STEPS_IN_MEDIAN
from analysis.exhibits.archetypes.shared import Shown, colours, grid, grid_columns, legend_height
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, INK, RED, footnote, look, plain_numbers
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, percent, sentences, shown, some, spelled, when
from analysis.rating import breaks, score, services, table
from analysis.rating.study import ArchetypeResults

section = Section()
FEWEST_TILES, MOST_NAMED = 4, 6
# Rules that failed their test get no more of the page than this.
UNUSABLE_ROWS = 6


def reality(view: Shown) -> Text:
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
    return [reality(view)]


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


@section.facts("method")
def method(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    """Every named constant of these modules, for the appendix to quote."""
    modules = capping, checks, fitting, structure, breaks, score, services, table
    constants = {
        name.lower(): value
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float)
    }
    shares = {f"{name}_percent": f"{100 * value:g}%" for name, value in constants.items()}
    sampled = results.membership.members > structure.RESAMPLED
    plain = {name: f"{value:,g}" for name, value in constants.items()}
    return (
        plain
        | shares
        | {"sampled": sampled, "cost_steps": f"{STEPS_IN_MEDIAN:,}", "starts": f"{clustering.SAMPLE:,}"}
    )


@section.text("how-many")
def how_many(results: ArchetypeResults, view: Shown) -> list[Text]:
    chosen = results.selection
    k, elbow = spelled(chosen.k, "archetype"), spelled(chosen.elbow_k)
    further = results.k_selection.set_index("k")["further_groups"]
    groups = spelled(int(further[chosen.k] if not chosen.k_is_set else further.max()), "further real group")
    if chosen.k_is_set:
        finer = (
            further.max() > further[chosen.k] and f"At {spelled(further.idxmax())} it would have {groups}."
        )
        return [Text(f"The study sets {k}, and the elbow is at {elbow}.", sentences(finer))]
    if chosen.k == chosen.elbow_k:
        return [Text(f"The elbow gives {k}, and going finer finds no further real group that matters.")]
    return [Text(f"The elbow is at {elbow}, but going on to {k} finds {groups}.")]


@section.facts("silhouette")
def silhouette(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    chosen, scores = results.selection, results.k_selection.set_index("k")["silhouette"]
    return {
        "agrees": chosen.silhouette_k == chosen.elbow_k,
        "groups": spelled(chosen.silhouette_k, "archetype"),
        "peak": f"{scores[chosen.silhouette_k]:.3f}",
        "at_the_elbow": f"{scores[chosen.elbow_k]:.3f}",
    }


@section.figure("elbow")
def curves(results: ArchetypeResults, view: Shown) -> p9.ggplot:
    answer = results.selection
    panels = {"inertia": "Inertia (lower is tighter)", "silhouette": "Silhouette (higher is cleaner)"}
    rows = pd.concat([pd.DataFrame({"k": [1], "inertia": [answer.total_inertia]}), answer.k_selection])
    points = rows.rename(columns=panels).melt("k", list(panels.values())).dropna()
    return (
        p9.ggplot(points, p9.aes("k", "value"))
        + p9.geom_line(color=GREY)
        + p9.geom_point(color=INK, size=1.4)
        + p9.geom_vline(xintercept=answer.elbow_k, color=GREY, linetype="dashed")
        + p9.geom_point(data=points[points["k"] == answer.k], color=RED, size=3.5)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_continuous(breaks=list(rows["k"]))
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of archetypes", y="")
        + look(2.1)
    )


@section.table("k-selection")
def scores(results: ArchetypeResults, view: Shown) -> Table:
    answer = results.selection
    rows = answer.k_selection
    columns = [
        Column("Archetypes", rows["k"], "whole"),
        Column("Inertia", rows["inertia"], "whole"),
        Column("Silhouette", rows["silhouette"], "fine"),
        Column("Further real groups", rows["further_groups"].where(rows["k"] > answer.elbow_k), "whole"),
    ]
    used = list(rows["k"]).index(answer.k)
    return Table("Number of archetypes", columns, marked=[(used, at) for at in range(4)])


def _movers(answer: Sensitivity, choice: str, view: Shown) -> str:
    row = answer.choices.set_index("choice").loc[choice]
    if shown(row.moved):
        return f"{percent(row.share_moved)} of the members"
    return view.count(row.moved, "member") if some(row.moved) else "nobody"


def verdict(view: Shown) -> Text:
    answer = view.results.sensitivity
    change = f"({answer.worst_choice.lower()}) moves {_movers(answer, answer.worst_choice, view)}."
    if answer.choices_matter:
        return Text("The choices matter.", f"One reasonable change of method {change}")
    return Text("The choices matter little.", f"The most telling reasonable change of method {change}")


@section.text("choices")
def whether_choices_matter(results: ArchetypeResults, view: Shown) -> list[Text]:
    return [verdict(view)]


@section.facts("choices")
def raw_values(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    return {"moved_by_raw_values": _movers(results.sensitivity, RAW, view)}


@section.table("choices")
def moved(results: ArchetypeResults, view: Shown) -> Table:
    answer = results.sensitivity
    columns = [
        Column("Clustered instead on", answer.choices["choice"]),
        Column("Members who move", answer.choices["moved"], "whole"),
        Column("Share", answer.choices["share_moved"], "percent"),
    ]
    return Table("Other choices", columns, withheld=True)


@section.table("scalings")
def scalings(results: ArchetypeResults, view: Shown) -> Table:
    answer = results.sensitivity
    sizes = grid(answer.scalings, "rank", "preparation").rename("Archetype {} by size".format)
    both_ways = [answer.agreement, answer.agreement.rename(columns={"first": "second", "second": "first"})]
    pairs = grid(pd.concat(both_ways), "first", "second", "ari")[sizes.columns].fillna(1)
    rows = pd.concat([sizes, pairs.rename(lambda name: f"Agreement with {name.lower()}")])
    columns = grid_columns("", rows, ["whole"] * len(sizes) + ["ratio"] * len(pairs))
    return Table("Three scalings", columns, withheld=True)


@section.text("rules")
def whether_rules_serve(results: ArchetypeResults, view: Shown) -> list[Text]:
    answer = results.plain_rules
    agreement = f"They give the same archetype for {answer.rule_agreement:.0%} of held-out members"
    if answer.rules_usable:
        count = spelled(len(answer.rules), "plain rule")
        if view.results.advice.by_hand:
            return [Text(f"An underwriter can apply {count} by hand.", f"{agreement}.")]
        caution = "But not every archetype is real and stable, so the rules only describe the book."
        return [Text(f"{opening(count)} restate the archetypes.", f"{agreement}. {caution}")]
    failed = answer.rule_fit[~answer.rule_fit["passes"].isin([True])].set_index("archetype")
    ruled = failed.index.isin(answer.rules["archetype"])
    wrong = failed[["rule_agreement", "rule_precision"]].astype(float).min(axis=1).round(2) < USABLE
    missing, weak, untried = (failed.index[rows] for rows in (~ruled, ruled & wrong, ruled & ~wrong))
    body = sentences(
        len(missing) > 0 and f"No rule finds {listing(missing, 'or')}.",
        len(weak) > 0 and f"For {listing(weak)} they are under {USABLE:.0%} right.",
        len(untried) > 0 and f"Too few members could be held out to confirm them for {listing(untried)}.",
        "Score members with the stored model instead.",
    )
    return [Text("Plain rules are not reliable enough to use.", body)]


@section.table("rules")
def rule_table(results: ArchetypeResults, view: Shown) -> Table:
    answer = results.plain_rules
    rows = answer.rules.dropna()
    fit = answer.rule_fit.set_index("archetype").loc[rows["archetype"]]
    columns = [
        Column("Archetype", rows["archetype"]),
        Column("When all of these hold", rows["rule"]),
        Column("Found", fit["rule_agreement"], "whole percent", only="workbook"),
        Column("Right", fit["rule_precision"], "whole percent", only="workbook"),
    ]
    return Table("Rules", columns, page_rows=len(rows) if answer.rules_usable else UNUSABLE_ROWS)
