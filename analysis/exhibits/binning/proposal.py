"""What should the basis be?"""

import numpy as np
import pandas as pd
import plotnine as p9

from analysis.binning.poisson import interval
from analysis.binning.proposal import Proposal
from analysis.exhibits.binning.words import AXIS_LABELS, FACTOR_NAMES, BinningView, factor_list
from analysis.exhibits.section import Section
from analysis.exhibits.style import BLUE, GREY, ORANGE, Figure, look, plain_numbers, plain_years
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, listing, opening, sentences, shown, when

section = Section("proposal")
# Rates that span this multiple are drawn on a log scale.
WIDE = 15
# A change in the year ahead that is this far from the change over the experience gets a reason.
DIFFERS = 0.04
_KEYS = FACTOR_NAMES | {"issue_age": "age at issue", "calendar": "calendar year"}
_MEASURES = {"q": "Annual probability", "rate": "Claims a year"}
_LEADS = {
    "keep": "We propose no change.",
    "rescale": "We propose the current basis, with every rate scaled alike.",
    "reshape": "We propose a basis with a new shape.",
    "new": "We propose the graduated rates as a basis.",
}


def _money(amount: float, view: BinningView) -> str:
    currency = getattr(view.study, "currency", None) or ""
    size, word = next(
        (s, w) for s, w in ((1e9, " billion"), (1e6, " million"), (1, "")) if amount >= s or s == 1
    )
    number = f"{amount / size:,.3g}" if word else f"{amount:,.0f}"
    return f"{currency}{when(currency.isalpha(), ' ')}{number}{word}"


def _claims(number: float) -> str:
    return f"{number:,.0f}" if number >= 20 else f"{number:.1f}"


def _signed(share: float) -> str:
    return "under 1%" if abs(share) < 0.01 else f"{share:+.0%}".replace("-", "\N{MINUS SIGN}")


def _change(current: float, proposed: float) -> str:
    return f" ({_signed(proposed / current - 1)})" if shown(current) else ""


def _why_it_differs(proposal: Proposal, proposed: float, current: float) -> str:
    """From the change over the experience, which is what actual against expected leads a reader to expect."""
    bands = proposal.proposed_bands
    past = bands[bands["view"] == bands["view"].iloc[0]][["proposed_expected", "current_expected"]].sum()
    if not (shown(current) and shown(past["current_expected"])):
        return ""
    change = past["proposed_expected"] / past["current_expected"] - 1
    return when(
        abs(proposed / current - 1 - change) > DIFFERS,
        f"Over the years studied the change is {_signed(change)}, but the year ahead holds other "
        f"{'ages and durations' if {'age', 'issue_age'} & set(proposal.keys) else 'durations'}"
        f"{when('calendar' in proposal.keys, ', at the latest level')}.",
    )


def _with_stated(rows: pd.DataFrame) -> pd.DataFrame:
    """A rate that is worked from rounded figures can miss the basis's own in its last place."""
    return (
        rows.assign(current=rows["current_stated"].fillna(rows["current"]))
        if "current_stated" in rows
        else rows
    )


def impact(proposal: Proposal, view: BinningView) -> Text | None:
    """For page one."""
    rows = proposal.proposed_impact.reindex(
        columns=["policies", *(f"{s}_{m}" for s in ("current", "proposed") for m in ("claims", "amount"))]
    )
    if rows.empty or np.isnan((year := rows.astype(float).iloc[0]).proposed_claims) or not year.policies:
        return None
    whom = f"the {year.policies:,.0f} policies in force"
    if proposal.action in ("keep", "new"):
        amount = when(year.proposed_amount > 0, f", or {_money(year.proposed_amount, view)} by amount")
        basis = "The basis" if proposal.action == "keep" else "The proposed basis"
        return Text(
            body=f"{basis} expects {_claims(year.proposed_claims)} claims in a year on {whom}{amount}."
        )
    by_amount = year.current_amount > 0 and (
        f"By amount, they go from {_money(year.current_amount, view)} to "
        f"{_money(year.proposed_amount, view)}{_change(year.current_amount, year.proposed_amount)}."
    )
    return Text(
        body=sentences(
            f"The proposed basis takes a year’s expected claims on {whom} "
            f"from {_claims(year.current_claims)} to "
            f"{_claims(year.proposed_claims)}{_change(year.current_claims, year.proposed_claims)}.",
            by_amount,
            _why_it_differs(proposal, year.proposed_claims, year.current_claims),
        )
    )


def _splits(proposal: Proposal) -> str:
    def split(key: str, edges: list[float]) -> str:
        form = "g" if key == "calendar" else ",.10g"
        at = listing(format(edge, form) for edge in edges)
        return _KEYS.get(key, key) + (
            when(at, f" at {at}") if len(edges) <= 8 else f" at {len(edges)} points"
        )

    places = ("; " if proposal.action == "new" else "; by ").join(
        split(key, edges) for key, edges in proposal.splits.items()
    )
    if proposal.action == "new":
        keys = listing(_KEYS.get(key, key.replace("_", " ")) for key in proposal.keys)
        bands = when(places, f", and a band for each feature: {places}")
        return f"It goes by {keys}, with time in whole years{bands}."
    if not places:
        return "It keeps the current basis’s own cells."
    return (
        f"It keeps the current basis’s cells, and splits them where the experience calls for it: by {places}."
    )


@section.text("proposal")
def finding(proposal: Proposal, view: BinningView) -> list[Text]:
    effect = impact(proposal, view)
    improvement = view.settings.improvement
    method = sentences(
        _splits(proposal),
        proposal.action == "reshape"
        and "Each rate is the current one times the graduated ratio of actual to expected. "
        "Where the data is thin, it leans on the current basis.",
        proposal.at_recent_level
        and "The rate has moved with time, so it is set at the level of the last twelve months. "
        "The crude rates beside it are for all the years studied.",
        improvement and f"Like that basis, it is stated for {improvement.base_year}, before improvement.",
        "These are best estimates, with no margin.",
        "The full table is proposed_basis.csv, among the study’s results.",
    )
    return [
        Text(body="What should the basis be?", style="section"),
        Text(_LEADS[proposal.action], effect.body if effect else ""),
        *([Text(body=method)] if proposal.action != "keep" else []),
    ]


def _where(row: pd.Series) -> str:
    name = opening(_KEYS.get(row["view"], row["view"].replace("_", " ")))
    if row["view"] not in FACTOR_NAMES:
        return f"{name}: {row['level']}"
    if np.isinf(row["from"]):
        return f"{name} under {row['to']:g}" if np.isfinite(row["to"]) else f"{name}: all"
    return f"{name} {row['from']:g} {'and over' if np.isinf(row['to']) else 'to ' + format(row['to'], 'g')}"


@section.table("proposal")
def rates(proposal: Proposal, view: BinningView) -> Table | None:
    if proposal.action == "keep" or (rows := _with_stated(proposal.proposed_bands)).empty:
        return None
    has_basis = proposal.action != "new"
    columns = [
        Column("Where", [_where(row) for _, row in rows.iterrows()], only="page"),
        Column("Factor", rows["view"], only="workbook"),
        Column("Level", rows["level"], only="workbook"),
        *(Column(opening(end), rows[end], "fine", only="workbook") for end in ("from", "to")),
        Column("Claims", rows["claims"], "whole"),
        Column("Actual", rows["actual"], "rate"),
        *([Column("Current", rows["current"], "rate")] if has_basis else []),
        Column("Proposed", rows["proposed"], "rate"),
        *([Column("Change", rows["change"], "whole percent")] if proposal.action == "reshape" else []),
    ]
    note = f"{_MEASURES[proposal.measure]}, averaged over the experience that was judged."
    return Table(
        "Current against proposed" if has_basis else "The proposed basis",
        columns,
        note,
        page_rows=30,
        withheld=rows["withheld"],
    )


@section.table("impact")
def a_year_of_claims(proposal: Proposal, view: BinningView) -> Table | None:
    if proposal.action in ("keep", "new") or impact(proposal, view) is None:
        return None
    year = proposal.proposed_impact.iloc[0]
    names = {"claims": "By count", "amount": "By amount"}
    names = {key: name for key, name in names.items() if f"current_{key}" in year}
    current, proposed = (
        np.array([year[f"{side}_{key}"] for key in names], float) for side in ("current", "proposed")
    )
    formats = ["tenth" if value < 20 else "whole" for value in current]
    columns = [
        Column("Expected claims", list(names.values())),
        Column("Current", current, formats),
        Column("Proposed", proposed, formats),
        Column("Change", proposed / np.where(current > 0, current, np.nan) - 1, "whole percent"),
    ]
    note = "Over the year after the study ends, with no other decrement and no new business."
    return Table("A year’s expected claims on the policies in force", columns, note, withheld=True)


@section.figure("proposal")
def picture(proposal: Proposal, view: BinningView) -> Figure | None:
    rows = _with_stated(proposal.proposed_curves)
    rows = rows[np.isfinite(rows["from"]) & np.isfinite(rows["to"]) & (rows["proposed"] > 0)]
    for factor, (low, high) in view.results.standouts.graduated_ranges.items():
        rows = rows[(rows["view"] != factor) | ((rows["to"] > low) & (rows["from"] < high))]
    if proposal.action == "keep" or len(rows) < 2:
        return None
    factors = list(dict.fromkeys(rows["view"]))
    rows = rows.assign(
        factor=pd.Categorical(rows["view"].map(AXIS_LABELS), [AXIS_LABELS[f] for f in factors])
    )
    rows["low"], rows["high"] = interval(rows["claims"].to_numpy(), rows["exposure"].to_numpy())
    colours = {"current": ORANGE, "proposed": BLUE} if "current" in rows else {"proposed": BLUE}
    lines = rows.melt(["factor", "from", "to"], list(colours), "basis", "rate").query("rate > 0")
    lines = pd.concat([lines.assign(x=lines["from"]), lines.assign(x=lines["to"])]).sort_index(kind="stable")
    is_wide = lines["rate"].max() > WIDE * lines["rate"].min()
    actual = rows[rows["actual"] > 0].assign(x=(rows["from"] + rows["to"]) / 2)
    plot = (
        p9.ggplot(lines, p9.aes("x"))
        + p9.geom_linerange(p9.aes(ymin="low", ymax="high"), actual, color=GREY, size=0.3)
        + p9.geom_point(p9.aes(y="actual"), actual, color=GREY, size=0.8)
        + p9.geom_path(p9.aes(y="rate", color="basis"), size=0.7)
        + p9.scale_color_manual(
            values=colours, labels=[f"{opening(side)} basis" for side in colours], name=" "
        )
        + p9.scale_x_continuous(labels=plain_years)
        + (
            p9.scale_y_log10(labels=plain_numbers)
            if is_wide
            else p9.scale_y_continuous(labels=plain_numbers, limits=lambda ends: (0, ends[1]))
        )
        + p9.labs(
            x=when(len(factors) == 1, AXIS_LABELS[factors[0]]),
            y=_MEASURES[proposal.measure] + when(is_wide, " (log scale)"),
        )
        + (p9.facet_wrap("factor", scales="free", nrow=1) if len(factors) > 1 else None)
        + look(2.6, legend_position="top")
    )
    alt = f"The {listing(colours)} rates by {factor_list(factors)}, through the crude rates."
    return Figure(plot, alt, "Grey points are the crude rates, with 95% intervals.")
