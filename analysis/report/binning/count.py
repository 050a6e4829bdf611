"""How many bins?"""

import pandas as pd
import plotnine as p9

from analysis.binning.aids import BinCount
from analysis.binning.clusters import SAMPLE
from analysis.binning.maps import CLAIMS_DRAWN
from analysis.binning.tuning import SAMPLED_CLAIMS, SAMPLED_OTHERS
from analysis.report.binning.words import BinningView
from analysis.report.section import Section
from analysis.report.style import INK, RED, Figure, look, plain_numbers
from analysis.report.text import Text, spelled

section = Section("count")
PANELS = {
    "deviance_saved": "Held-out deviance saved",
    "spread": "Spread within bins",
    "distance": "Average distance (years)",
}


@section.text("bin-count")
def finding(count: BinCount, view: BinningView) -> list[Text]:
    experts, spread = len(view.results.expert_bins), count.aids.set_index("bins")["spread"].dropna()
    near = spread.iloc[abs(spread.index - count.bins).argmin()]
    aids = {
        "The expert’s number:": f"the break points in the study give {spelled(experts, 'bin')}."
        if experts
        else "the study gives no break points.",
        "Spread within bins:": f"the standard deviation of the log rate is {near:.2f}, "
        f"against {spread.iloc[0]:.2f} with one bin. Chance alone keeps it well above zero.",
        "Average distance:": f"its elbow is at {spelled(count.distance_elbow, 'bin')}. "
        "It looks only at where claims are, so it cannot see a feature.",
        "Sensitivity:": "a real feature stays in place when the count is halved or doubled; noise does not.",
    }
    lead, body = (
        f"Held-out policies choose {spelled(count.bins, 'bin')}.",
        "Four other aids bear on the choice.",
    )
    if view.settings.bins:
        lead = f"The study sets {spelled(view.settings.bins, 'bin')}."
    else:
        body = f"That is the fewest that predict about as well as the best count. {body}"
    return [Text(lead, body), *(Text(name, words, "bullet") for name, words in aids.items())]


@section.figure("aids")
def aids(count: BinCount, view: BinningView) -> Figure | None:
    if len(count.aids) < 3:
        return None
    table = count.aids.melt("bins", list(PANELS)).dropna()
    table["variable"] = pd.Categorical(table["variable"], list(PANELS)).rename_categories(PANELS)
    plot = (
        p9.ggplot(table, p9.aes("bins", "value"))
        + p9.geom_vline(xintercept=count.bins, color=RED, linetype="dashed")
        + p9.geom_line(color=INK)
        + p9.facet_wrap("variable", scales="free_y")
        + p9.scale_x_log10(breaks=[1, 3, 10, 30, 100, 300], labels=plain_numbers)
        + p9.scale_y_continuous(labels=plain_numbers)
        + p9.labs(x="Number of bins (log scale)", y="")
        + look(2.0)
    )
    return Figure(plot, f"Held-out fit, spread and distance by the number of bins, with {count.bins} marked.")


@section.text("samples")
def samples(count: BinCount, view: BinningView) -> list[Text]:
    body = (
        "The search for weights and count, the comparison of methods and the aids use at most about "
        f"{SAMPLED_CLAIMS:,} claims and {SAMPLED_OTHERS:,} other policies, weighted back. "
        f"Cluster centres are fitted to at most about {SAMPLE:,} points. "
        "Bins, features and all totals count every claim and all exposure."
    )
    whole = f"Every figure uses all the policies. A picture of single claims draws {CLAIMS_DRAWN:,} at most."
    return [Text("Samples.", body if count.sampled else whole)]
