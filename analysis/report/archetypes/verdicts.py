"""The archetype report's conclusions, each stated once for page one and its own section to share."""

from analysis.report.archetypes.view import ReportView
from analysis.report.text import Text, listing, opening, percent, sentences, spelled, when

# The agreement below which rules are not fit for use, and the share of movers that makes a choice matter.
USABLE_RULES, MATERIAL_MOVE = 0.8, 0.1


def concentration(view: ReportView) -> Text:
    groups = opening(
        spelled(view.summary["k"], "archetype" if view.summary["structure_found"] else "segment")
    )
    lead = f"{groups} describe the {view.summary['members']:,} members."
    if (top := view.costliest) is None:
        return Text(lead, "The costliest is too small to report on.")
    return Text(
        lead,
        f"{top.archetype} has {percent(top.member_share)} of the members and {percent(top.cost_share)} "
        f"of the {view.year} cost.",
    )


def structure(view: ReportView) -> Text:
    ratio, needed = view.summary["inertia_ratio"], view.summary["ratio_needed"]
    gap = f"{percent(abs(1 - ratio))} {'tighter' if ratio < 1 else 'looser'}"
    compared = (
        "than the clusters of a book with the same shape and no groups; "
        f"{percent(1 - needed)} tighter is needed."
    )
    if view.summary["structure_found"]:
        return Text("The groups are real.", f"They are {gap} {compared}")
    return Text(
        "No real groups were found.",
        f"The segments below are slices of one population. They are {gap} {compared}",
    )


def stability(view: ReportView) -> Text | None:
    floor, shown = view.summary["limits"]["stable"], view.shown
    if shown.empty:
        return None
    if (weak := shown[shown["stability"] < floor]).empty:
        every = "Every archetype" + when(view.hidden.any(), " shown")
        return Text(
            f"{every} is stable.",
            f"On resampled members the lowest overlap is {shown['stability'].min():.2f}, "
            f"against a usual floor of {floor}.",
        )
    scores = listing(f"{score:.2f}" for score in weak["stability"])
    return Text(
        f"{listing(weak['archetype'])} {'is' if len(weak) == 1 else 'are'} not stable.",
        f"On resampled members the overlap is {scores}, below the usual floor of {floor}.",
    )


def cover(view: ReportView) -> Text | None:
    if not view.has_cover:
        return None
    counts, hidden = view.counts(view.results.history, "history")
    partial = counts[["Short history", "No cover"]].where(~hidden[:, 1:])
    shares = partial.sum(axis=1) / counts.sum(axis=1)
    months = view.clusters["member_months"].sum()
    overall = (
        f"The book cost {view.summary['total_allowed'] / months:,.0f} a member month, "
        f"over {months:,.0f} member months."
    )
    if shares.iloc[0] < 0.1 or view.resting_on("covered_members")[0]:
        return Text(overall)
    first = view.clusters.iloc[0]
    parts = [
        f"{n:,.0f} had {what}"
        for n, what in zip(partial.iloc[0][::-1], ("no cover", "only part of a year"))
        if n > 0
    ]
    later = view.by_cover and not view.priced_hidden[0] and first.next_member_months > 0
    return Text(
        f"Of the {first.members:,} {first.archetype} members, {listing(parts)} in {view.year}.",
        sentences(
            "So low use need not mean good health.",
            later
            and (
                f"Their {view.year + 1} cost is {12 * first.next_cost_per_member_month:,.0f} a covered year, "
                f"against {first.next_mean:,.0f} a head."
            ),
            overall,
        ),
    )


def outlook(view: ReportView) -> Text:
    following = view.year + 1
    if not view.has_next:
        amount = "too little" if view.summary["next_year_claimants"] else "no"
        return Text(
            f"There is {amount} {following} data, so the archetypes have not been tested against the "
            "next year’s cost."
        )
    if view.priced.empty:
        return Text(f"Too few members remain in each archetype to show its {following} cost.")
    top, unit = (
        view.priced.loc[view.clusters["median"][view.priced.index][::-1].idxmax()],
        when(view.by_cover, " a covered year"),
    )
    lead = (
        f"In {following}{when(view.summary['missing_months'][1], ' so far')}, "
        f"{top.archetype} cost {top.relativity:.2f} times the average{unit}."
    )
    interval = f"The 95% interval is {top.lower:.2f} to {top.upper:.2f}."
    if not view.whole_years:
        return Text(
            lead, f"{interval} With a year incomplete, how much of its excess persists cannot be measured."
        )
    if top.name not in view.priced_twice.index:
        return Text(lead, interval)
    now = f"In {view.year} it was {top.this_relativity:.2f} times"
    if not top.persists > 0:
        return Text(lead, f"{interval} {now}.")
    if top.persists > 1:
        return Text(lead, f"{interval} {now}, so the gap widened.")
    return Text(lead, f"{interval} {now}, so {percent(top.persists)} of its gap to the average persisted.")


def prediction(view: ReportView) -> Text | None:
    if not view.has_next:
        return None
    scores = view.on_basis(view.results.prediction).set_index("model")
    own, best = scores["r2"].iloc[0], scores.loc[view.summary["best_existing"]]
    figures = (
        f"On held-out members, R² for next year’s cost is {own:z.2f} from archetypes, {best.r2:z.2f} from "
        f"{view.summary['best_existing'].lower()}, and {best.r2_with_archetypes:z.2f} from both."
    )
    if view.summary["adds_prediction"]:
        return Text("The archetypes add to what is known already.", figures)
    return Text("The archetypes are descriptive only: they add nothing to a forecast.", figures)


def choices(view: ReportView) -> Text:
    table = view.results.choices.iloc[1:]
    worst = table.loc[table["share_moved"].idxmax()]
    moved = (
        f"fewer than {view.min_cell} members"
        if view.small(worst.moved)
        else f"{percent(worst.share_moved)} of the members"
    )
    if worst.share_moved < MATERIAL_MOVE:
        return Text(
            "The choices matter little.",
            f"No reasonable change of method moves more than {moved.removeprefix('fewer than ')}.",
        )
    return Text(
        "The choices matter.", f"One reasonable change of method ({worst.choice.lower()}) moves {moved}."
    )


def rules(view: ReportView) -> Text:
    weak = view.shown[view.shown["rule_agreement"] < USABLE_RULES]
    count = opening(spelled(len(view.results.rules), "plain rule"))
    lead = (
        f"{count} {'gives' if len(view.results.rules) == 1 else 'give'} the same archetype for "
        f"{view.summary['rule_agreement']:.0%} of held-out members."
    )
    if view.summary["rule_agreement"] >= USABLE_RULES and weak.empty:
        return Text(lead, "An underwriter can apply them by hand.")
    return Text(
        lead,
        f"They are not reliable{when(len(weak[:1]), f' for {listing(weak.archetype)}')}, "
        "so score with the stored model instead.",
    )


def target(view: ReportView) -> Text:
    if (top := view.costliest) is None:
        return Text(
            "The costliest archetype is too small to report on.",
            "The analyst’s own results name its members.",
        )
    return Text(
        f"Point care management at {top.archetype}: {top.members:,} members.",
        f"They cost {top.mean_allowed:,.0f} a head in {view.year}"
        + when(view.whole_years, f" and {top.next_mean:,.0f} in {view.year + 1}")
        + ".",
    )
