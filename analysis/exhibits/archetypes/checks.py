"""The lesson's checks: whether the groups are real, how many, other choices, and rules."""

from typing import Any

import pandas as pd
import plotnine as p9

from analysis.archetypes import checks, fitting, grouping, preparation, structure
from analysis.archetypes.groups import Projection
from analysis.exhibits.archetypes.shared import Shown, by_archetype, grid
from analysis.exhibits.section import Section, constants_of
from analysis.exhibits.style import GREY, INK, RED, footnote, look, plain_numbers
from analysis.exhibits.table import EVERY_ROW, Table
from analysis.exhibits.text import Said, Text, listing, opening, percent, shown, spelled, when
from analysis.rating import breaks, score, services, uses
from analysis.rating import table as rating_table
from analysis.rating.study import ArchetypeResults

section = Section()
FEWEST_TILES, MOST_NAMED = 4, 6
# Rules that failed their test get no more of the page than this.
UNUSABLE_ROWS = 6


@section.facts("method")
def method(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    modules = preparation, grouping, checks, fitting, structure, breaks, score, services, rating_table, uses
    sampled = results.membership.members > structure.RESAMPLED
    return constants_of(*modules) | {"sampled": sampled}


@section.text("are-they-real", of="structure")
def reality(answer: structure.Structure, view: Shown) -> Said:
    sound, k = answer.sound_archetypes, view.results.selection.k
    if not answer.structure_found:
        body = "Books with no groups slice up as cleanly, so take the archetypes as slices of one population."
        return Text("No real groups were found.", body)
    if not sound:
        return Text("There are real groups, but none is stable.", "Resampled members fall into other groups.")
    if len(sound) == k:
        body = "Each stands apart, and is found again on resampling."
        return Text("Every archetype is real and stable.", body)
    names = listing(sound) if len(sound) <= MOST_NAMED else opening(spelled(len(sound), "archetype"))
    body = f"Take the other{when(k - len(sound) > 1, 's')} only as a description of the book."
    return Text(f"{names} {'is' if len(sound) == 1 else 'are'} real and stable.", body)


@section.table("stability", "Real and stable", of="overlaps")
def reliability(table: Table, view: Shown) -> None:
    table.add("Archetype", "archetype")
    table.add("Borderline members", "borderline", "whole percent")
    table.add("With no groups", "smooth_borderline", "whole percent")
    table.add("Scatter against no groups", "scatter_ratio", "ratio")
    table.add("Real", "is_real")
    table.add("Overlap on resampling", "stability", "ratio")
    table.add("Stable", "is_stable")


@section.facts("checks")
def check_facts(results: ArchetypeResults, view: Shown) -> dict[str, Any]:
    chosen, scores = results.selection, results.k_selection.set_index("k")["silhouette"]
    # The farthest neighbour's distance over the nearest's.
    times, width = results.contrast.set_index(["points", "features"])["contrast"] + 1, len(results.features)
    return {
        "features": width,
        "tell_apart": bool(times["book", width] >= 2),
        "in_the_book": f"{times['book', width]:,.1f}",
        "at_random": f"{times['random', width]:,.1f}",
        "with_100": f"{times['random', 100]:,.1f}",
        "agreement_with_key": results.answer_key and f"{results.answer_key.ari:.2f}",
        "measures_agree": chosen.silhouette_k == chosen.elbow_k,
        "silhouette_groups": spelled(chosen.silhouette_k, "archetype"),
        "peak": f"{scores[chosen.silhouette_k]:.3f}",
        "at_the_elbow": f"{scores[chosen.elbow_k]:.3f}",
        "moved_by_raw_values": _movers(checks.RAW, view),
    }


@section.figure("components", of="projection")
def components(answer: Projection, view: Shown) -> p9.ggplot | None:
    plot = p9.ggplot(answer.component_centres.dropna(), p9.aes("first", "second", fill="archetype"))
    if view.individuals:
        plot += p9.geom_point(data=answer.components, size=1.1, stroke=0, alpha=0.55, raster=True)
        plot += by_archetype(view, 2.8, "fill", size=3.5)
    elif len(tiles := answer.component_density.dropna()) >= FEWEST_TILES:
        plot += p9.geom_tile(p9.aes(alpha="members", width="width", height="height"), tiles)
        plot += [p9.scale_alpha_continuous(range=(0.25, 1), trans="sqrt"), p9.guides(alpha="none")]
        plot += by_archetype(view, 2.8, "fill")
        plot += footnote(
            "A tile takes the colour of its commonest archetype, and is darker with more members.",
            f"Tiles with under {view.min_cell} are left out.",
        )
    else:
        return None
    return (
        plot
        + p9.geom_point(size=5.5, stroke=0.6, color="white", show_legend=False)
        + p9.geom_point(shape="x", size=2.8, stroke=1, color=INK, fill=INK)
        + p9.xlab(f"First component ({answer.first_share:.0%} of variance)")
        + p9.ylab(f"Second component ({answer.second_share:.0%})")
    )


@section.table("confusion", "Against the answer key", of="confusion")
def confusion(table: Table, view: Shown) -> None:
    table.rows = counts = grid(table.rows, "truth", "archetype")
    table.add("Answer key", counts.index)
    for name in counts:
        table.add(str(name), counts[name], "whole", shaded=counts.fillna(0).idxmax(axis=1) == name)


@section.text("how-many", of="selection")
def how_many(chosen: fitting.Selection, view: Shown) -> Said:
    k, elbow = spelled(chosen.k, "archetype"), spelled(chosen.elbow_k)
    further = chosen.k_selection.set_index("k")["further_groups"]
    groups = spelled(int(further.max() if chosen.k_is_set else further[chosen.k]), "further real group")
    if chosen.k_is_set:
        finer = f"At {spelled(further.idxmax())} it would have {groups}."
        lead = f"The study sets {k}, and the elbow is at {elbow}."
        return Text(lead, when(further.max() > further[chosen.k], finer))
    if chosen.k == chosen.elbow_k:
        return Text(f"The elbow gives {k}, and going finer finds no further real group that matters.")
    return Text(f"The elbow is at {elbow}, but going on to {k} finds {groups}.")


@section.figure("elbow", of="selection")
def curves(chosen: fitting.Selection, view: Shown) -> p9.ggplot:
    panels = {"inertia": "Inertia (lower is tighter)", "silhouette": "Silhouette (higher is cleaner)"}
    rows = pd.concat([pd.DataFrame({"k": [1], "inertia": [chosen.total_inertia]}), chosen.k_selection])
    points = rows.rename(columns=panels).melt("k", list(panels.values())).dropna()
    return (
        p9.ggplot(points, p9.aes("k", "value"))
        + p9.geom_line(color=GREY)
        + p9.geom_point(color=INK, size=1.4)
        + p9.geom_vline(xintercept=chosen.elbow_k, color=GREY, linetype="dashed")
        + p9.geom_point(data=points[points["k"] == chosen.k], color=RED, size=3.5)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_continuous(breaks=list(rows["k"]))
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of archetypes", y="")
        + look(2.1)
    )


@section.table("k-selection", "Number of archetypes", of="k_selection")
def scores(table: Table, view: Shown) -> None:
    rows, chosen = table.rows, view.results.selection
    table.add("Archetypes", "k", "whole")
    table.add("Inertia", "inertia", "whole")
    table.add("Silhouette", "silhouette", "fine")
    table.add("Further real groups", rows["further_groups"].where(rows["k"] > chosen.elbow_k), "whole")
    table.shaded = rows["k"] == chosen.k


def _movers(choice: str, view: Shown) -> str:
    row = view.results.choices.set_index("choice").loc[choice]
    if shown(row.moved):
        return f"{percent(row.share_moved)} of the members"
    return view.count_if_any(row.moved, "member") or "nobody"


@section.text("choices", of="sensitivity")
def whether_choices_matter(answer: checks.Sensitivity, view: Shown) -> Said:
    change = f"({answer.worst_choice.lower()}) moves {_movers(answer.worst_choice, view)}."
    if answer.choices_matter:
        return Text("The choices matter.", f"One reasonable change of method {change}")
    return Text("The choices matter little.", f"The most telling reasonable change of method {change}")


@section.table("choices", "Other choices", of="choices")
def moved(table: Table, view: Shown) -> None:
    table.add("Clustered instead on", "choice")
    table.add("Members who move", "moved", "whole")
    table.add("Share", "share_moved", "percent")


@section.table("scalings", "Three scalings", of="scalings")
def scalings(table: Table, view: Shown) -> None:
    table.rows = grid(table.rows, "rank", "preparation").rename("Archetype {} by size".format)
    forms = ["whole"] * len(table.rows)
    if len(agreement := view.results.agreement):
        table.rows.loc["Agreement with the answer key"] = agreement.set_index("preparation")["ari"]
        forms.append("ratio")
    table.add_each(forms, "")


@section.text("rules", of="plain_rules")
def whether_rules_serve(answer: checks.PlainRules, view: Shown) -> Said:
    agreement = f"They give the same archetype for {answer.rule_agreement:.0%} of held-out members."
    if answer.rules_usable:
        count = spelled(len(answer.rules), "plain rule")
        if view.results.advice.by_hand:
            return Text(f"An underwriter can apply {count} by hand.", agreement)
        caution = "But not every archetype is real and stable, so the rules only describe the book."
        return Text(f"{opening(count)} restate the archetypes.", f"{agreement} {caution}")
    failed = listing(answer.rule_fit["archetype"][~answer.rule_fit["passes"].isin([True])], "or")
    body = f"Held-out members do not confirm them for {failed}. Score members with the stored model instead."
    return Text("Plain rules are not reliable enough to use.", body)


@section.table("rules", "Rules", of="rules")
def rule_table(table: Table, view: Shown) -> None:
    table.rows = table.rows.dropna()
    fit = view.results.rule_fit.set_index("archetype").loc[table.rows["archetype"]]
    table.add("Archetype", "archetype")
    table.add("When all of these hold", "rule")
    table.add("Found", fit["rule_agreement"], "whole percent")
    table.add("Right", fit["rule_precision"], "whole percent")
    table.page_rows = EVERY_ROW if view.results.plain_rules.rules_usable else UNUSABLE_ROWS
