"""How many groups?"""

import pandas as pd
import plotnine as p9

from analysis.archetypes.selection import Selection
from analysis.exhibits.archetypes.shared import Shown
from analysis.exhibits.section import Section
from analysis.exhibits.style import GREY, INK, RED, Figure, look, plain_numbers
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, spelled

section = Section("selection")


@section.text("how-many")
def how_many(answer: Selection, view: Shown) -> list[Text]:
    scores, elbow, best = answer.k_selection.set_index("k")["silhouette"], answer.elbow_k, answer.silhouette_k
    lead = f"The elbow gives {spelled(elbow, 'group')}."
    if answer.k_is_set:
        lead = f"The study sets {spelled(answer.k, 'group')}, and the elbow is at {spelled(elbow)}."
    rule = "The elbow is where the inertia curve lies furthest below a straight line between its ends."
    if best == elbow:
        return [Text(lead, f"{rule} The silhouette also peaks there, at {scores[best]:.3f}.")]
    disagreement = (
        f"The silhouette peaks at {spelled(best, 'group')} ({scores[best]:.3f}), against {scores[elbow]:.3f} "
        "at the elbow. It rewards clean gaps between groups, and the elbow rewards variation explained. "
        "Neither knows what the business needs, so the study can set the number."
    )
    return [Text(lead, rule), Text("The two measures disagree.", disagreement)]


@section.figure("elbow")
def curves(answer: Selection, view: Shown) -> Figure:
    panels = {"inertia": "Inertia (lower is tighter)", "silhouette": "Silhouette (higher is cleaner)"}
    rows = pd.concat([pd.DataFrame({"k": [1], "inertia": [answer.total_inertia]}), answer.k_selection])
    table = rows.rename(columns=panels).melt("k", list(panels.values())).dropna()
    plot = (
        p9.ggplot(table, p9.aes("k", "value"))
        + p9.geom_line(color=GREY)
        + p9.geom_point(color=INK, size=1.4)
        + p9.geom_point(data=table[table["k"] == answer.k], color=RED, size=3.5)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_continuous(breaks=list(rows["k"]))
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of groups", y="")
        + look(2.1)
    )
    peaks = f"The elbow is at {answer.elbow_k} and the silhouette peaks at {answer.silhouette_k}."
    return Figure(plot, f"Inertia and silhouette by number of groups. {peaks}")


@section.table("k-selection")
def scores(answer: Selection, view: Shown) -> Table:
    rows = answer.k_selection
    columns = [
        Column("Groups", rows["k"], "whole"),
        Column("Inertia", rows["inertia"], "whole"),
        Column("Silhouette", rows["silhouette"], "fine"),
    ]
    used = list(rows["k"]).index(answer.k)
    return Table("Number of groups", columns, marked=[(used, at) for at in range(3)])
