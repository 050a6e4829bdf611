"""The sentences that open each section of the binning report."""

from analysis.report.binning import verdicts
from analysis.report.binning.view import FACTOR_NAMES, ReportView
from analysis.report.text import MONTHS, Text, listing, opening, percent, rate, sentences, spelled, when


def features(view: ReportView) -> list[Text]:
    held = len(view.results.features)
    lead = (
        Text(f"{opening(spelled(held, 'region'))} {'stands' if held == 1 else 'stand'} out.")
        if held
        else verdicts.no_features(view)
    )
    heaped = listing(FACTOR_NAMES[factor] for factor in view.summary["heaped"])
    note = (
        heaped
        and f"Claims heap at one point of each month of {heaped}, so the search there used whole months."
    )
    return [Text(lead.lead, sentences(lead.body, str(verdicts.testing(view)), note)), verdicts.trends(view)]


def experience(view: ReportView) -> list[Text]:
    summary, settings = view.summary, view.settings
    window = sentences(
        *(
            f"{word} {day.day} {MONTHS[day.month - 1]} {day.year}"
            for word, day in (("from", settings.start), ("to", settings.end))
            if day
        )
    )
    others = summary["other_statuses"]
    bare, old = summary["claims_without_exposure"], summary["implausible_ages"]
    return [
        verdicts.overall(view),
        Text(
            body=sentences(
                f"The study covers {summary['policies']:,} policies{when(window, ', ')}{window}.",
                f"A claim is an exit with the status {listing(settings.claim, 'or')}.",
                0 < len(others) <= 12
                and f"The other statuses found, which are not claims: {listing(others)}.",
                summary["q"] <= 1 and f"On initial exposure, the annual probability is {rate(summary['q'])}.",
                bare > 0 and f"The totals include {view.count(bare, 'claim')} with no exposure.",
                old > 0 and f"Check the dates of birth: the age is over 110 in {view.count(old, 'record')}.",
            )
        ),
    ]


def bins(view: ReportView) -> list[Text]:
    table, weights = view.results.bins, view.summary["weights"]
    if len(table) == 1:
        return [
            Text(
                "One bin is enough.",
                "The study asks for one."
                if view.settings.bins == 1
                else "No split of the experience predicts held-out policies clearly better.",
            )
        ]
    shown = table[~view.hidden_rows(table)].sort_values("rate")
    faded = listing(FACTOR_NAMES[factor] for factor in view.factors if factor not in view.active)
    stated = listing(f"{weights[factor]:g} for {FACTOR_NAMES[factor]}" for factor in view.active)
    ends = [f"{rate(row.rate)} at {view.region(row)}" for row in shown.itertuples()]
    return [
        Text(
            f"The experience falls into {len(table):,} bins, by "
            f"{listing(FACTOR_NAMES[factor] for factor in view.active)}.",
            sentences(
                len(ends) > 1 and f"Their rates run from {ends[0]} to {ends[-1]}.",
                len(view.active) > 1 and f"Distance is weighted {stated}.",
                faded
                and view.settings.weights is None
                and (
                    f"Adding {faded} did not clearly improve the fit on held-out policies, "
                    "and was left out of the distance."
                ),
            ),
        )
    ]


def methods(view: ReportView) -> list[Text]:
    table = view.results.evenness.set_index("method")
    unit, tuned = table.loc["unit"], table.loc["tuned"]
    evenly = Text(
        f"{view.methods['tuned']} spread the claims "
        f"{'more' if tuned.claims_variation < unit.claims_variation else 'no more'} evenly than unit bins.",
        sentences(
            f"Claims per bin vary by {percent(tuned.claims_variation)} of their mean, "
            f"against {percent(unit.claims_variation)}.",
            "Every method keeps all the claims and all the exposure.",
            "expert" not in table.index and "The study gives no expert break points.",
        ),
    )
    return [verdicts.league(view), evenly]


def construction(view: ReportView) -> list[Text]:
    cells, clusters = view.results.evenness.set_index("method")["bins"][["nearest", "article"]]
    return [
        Text(
            f"The {view.summary['claims']:,} claims sit at {cells:,} distinct points.",
            sentences(
                "Each moment of exposure goes to the nearest of them, "
                "and neighbouring points are then merged.",
                "The pictures here give a year of each factor equal weight, "
                f"as the original method does, with {spelled(clusters, 'cluster')}.",
                not view.individuals and "Pictures of single claims and their cells stay with the analyst.",
            ),
        )
    ]


def bin_count(view: ReportView) -> list[Text]:
    count, experts, aids = (
        view.summary["bins"],
        len(view.results.expert_bins),
        view.results.aids.dropna(subset="spread"),
    )
    spread = aids.set_index("bins")["spread"]
    lead = (
        f"The study sets {spelled(view.settings.bins, 'bin')}."
        if view.settings.bins
        else f"Held-out policies choose {spelled(count, 'bin')}."
    )
    rule = when(
        view.settings.bins is None, "That is the fewest that predict about as well as the best count."
    )
    near = spread.iloc[abs(spread.index - count).argmin()]
    points = [
        Text(
            "The expert’s number:",
            f"the break points in the study give {spelled(experts, 'bin')}."
            if experts
            else "the study gives no break points.",
        ),
        Text(
            "Spread within bins:",
            f"the standard deviation of the log rate is {near:.2f}, "
            f"against {spread.iloc[0]:.2f} with one bin. Chance alone keeps it well above zero.",
        ),
        Text(
            "Average distance:",
            f"its elbow is at {spelled(view.summary['distance_elbow'], 'bin')}. "
            "It looks only at where claims are, so it cannot see a feature.",
        ),
        Text(
            "Sensitivity:",
            "a real feature stays in place when the count is halved or doubled, and noise does not.",
        ),
    ]
    return [
        Text(lead, f"{rule} Four other aids bear on the choice."),
        *(Text(point.lead, point.body, "bullet") for point in points),
    ]


def basis(view: ReportView) -> list[Text]:
    if not (verdict := verdicts.basis(view, most=5)):
        return []
    fit = view.summary["basis"]
    outside = fit["claims_outside"] > 0 or fit["exposure_outside"] > 1e-6 * view.summary["exposure"]
    body = sentences(
        "Shape is judged after allowing for the overall level. A miss must exceed 10%, "
        "and chance across all the cells tested.",
        outside
        and f"The basis does not reach all the experience: {view.count(fit['claims_outside'], 'claim')} and "
        f"{percent(fit['exposure_outside'] / view.summary['exposure'])} of the exposure fall outside it.",
    )
    return [Text(body="Does the basis still fit?", style="section"), verdict, Text(body=body)]


def stationary(view: ReportView) -> list[Text]:
    verdict = verdicts.stationary(view)
    return [Text(body="Do other factors matter?", style="section"), verdict] if verdict else []


def samples(view: ReportView) -> list[Text]:
    limits = view.summary["limits"]
    if not view.summary["sampled"]:
        return [
            Text(
                "Samples.",
                "Every figure uses all the policies. A picture of single claims draws 4,000 at most.",
            )
        ]
    return [
        Text(
            "Samples.",
            "The search for weights and count, the comparison of methods and the aids use at most about "
            f"{limits['sampled_claims']:,} claims "
            f"and {limits['sampled_others']:,} other policies, weighted back. "
            "Cluster centres are fitted to at most about 30,000 points. "
            "Bins, features and all totals count every claim and all exposure.",
        )
    ]
