"""The sentences that open each section of the archetype report."""

from analysis.report.archetypes import verdicts
from analysis.report.archetypes.view import ReportView
from analysis.report.text import Text, listing, percent, sentences, spelled


def _present(*texts: Text | None) -> list[Text]:
    return [text for text in texts if text]


def who_is_counted(view: ReportView) -> list[Text]:
    summary, idle = view.summary, view.summary["members_without_encounters"]
    counted = Text(
        f"All {summary['members']:,} listed members are counted, "
        f"with {view.count(summary['encounters'], 'encounter')} in {view.year}.",
        sentences(
            idle > 0 and f"That includes {view.count(idle, 'member')} with no encounters, kept as zeros.",
            (refunded := summary["members_with_negative_total"]) > 0
            and (
                f"Refunds exceed costs for {view.count(refunded, 'member')}; "
                "their profiles count that as no cost."
            ),
        ),
    )
    assumed = {
        "assumed": "The member list has no enrolment or death dates, so everyone is assumed to be covered "
        "throughout. "
        "A member who joined late or left therefore looks healthy.",
        "deaths": (
            "The member list has death dates but no enrolment, "
            "so everyone is assumed to be covered until the month of death."
        ),
        "years": (
            "Cover is given by year. Fewer months than the year before counts as leaving, "
            "and more as joining."
        ),
        "spans": "A month counts as covered when an enrolment span touches it.",
    }[summary["cover_from"]]
    bare = view.clusters["uncovered_cost"].sum()
    return _present(
        verdicts.cover(view),
        counted,
        Text(
            body=sentences(
                assumed,
                bare > 0
                and not view.small(view.clusters["uncovered_members"].sum())
                and (
                    f"Of the {view.year} cost, {percent(bare / summary['total_allowed'])} fell outside any "
                    "cover."
                ),
                summary["next_cover_assumed"]
                and view.has_next
                and (
                    f"Enrolment stops at {view.year}, so those covered at its end are assumed to have stayed."
                ),
            )
        ),
    )


def groups(view: ReportView) -> list[Text]:
    texts = [verdicts.concentration(view)]
    by_feature = view.grid(view.centres, "archetype", "feature", "z").iloc[:, :-2]
    for row in view.shown.itertuples():
        z = by_feature.loc[row.archetype].sort_values(ascending=False, kind="stable")
        if len(high := z[z > 0.4][:3]):
            use = f"Use is well above average for {listing(high.index)}."
        else:
            use = (
                "Use is below average for every service."
                if z.max() < 0
                else "No service stands far above average."
            )
        months = view.grid(view.results.profiles, "archetype", "feature", "mean").loc[row.archetype].iloc[-1]
        body = (
            f"{row.members:,} members, at {row.mean_allowed:,.0f} a head, "
            f"active in {months:.1f} months of the year. {use}"
        )
        texts.append(Text(f"{row.archetype}:", body, "bullet"))
    if view.hidden.any():
        hidden = listing(view.clusters["archetype"][view.hidden])
        texts.append(
            Text(
                body=(
                    f"Figures for {hidden} are withheld, because they rest on fewer than {view.min_cell} "
                    "members or would reveal figures that do."
                )
            )
        )
    return texts


def how_many(view: ReportView) -> list[Text]:
    k, elbow, best = (view.summary[key] for key in ("k", "elbow_k", "silhouette_k"))
    scores = view.results.k_selection.set_index("k")["silhouette"]
    lead = (
        f"The study sets {spelled(k, 'group')}, and the elbow is at {spelled(elbow)}."
        if view.summary["k_is_set"]
        else f"The elbow gives {spelled(k, 'group')}."
    )
    rule = (
        "The rule draws a straight line between the ends of the inertia curve, which starts at one group, "
        "and takes the number at which the curve lies furthest below it."
    )
    if best == elbow:
        return [
            Text(lead, f"{rule} The silhouette agrees with the elbow: it peaks there, at {scores[best]:.3f}.")
        ]
    return [
        Text(lead, rule),
        Text(
            "The two measures disagree.",
            f"The silhouette peaks at {spelled(best, 'group')} ({scores[best]:.3f}), "
            f"against {scores[elbow]:.3f} at the elbow. "
            "The silhouette rewards clean gaps between groups, and the elbow rewards variation explained. "
            "Neither knows what the business needs, so the study can set the number.",
        ),
    ]


def are_they_real(view: ReportView) -> list[Text]:
    contrast = view.results.contrast.set_index(["points", "features"])["contrast"]
    features = len(view.results.features)
    own = contrast["book", features]
    distances = Text(
        f"Distances {'still tell members apart' if own >= 1 else 'barely tell members apart'} with "
        f"{features} features.",
        f"A member’s farthest neighbour is {own + 1:,.1f} times as far away as the nearest. "
        "For random points the figure is "
        f"{contrast['random', features] + 1:,.1f} with {features} features, "
        f"and {contrast['random', 100] + 1:.1f} with 100.",
    )
    return _present(verdicts.structure(view), verdicts.stability(view), distances)


def answer_key(view: ReportView) -> list[Text]:
    if "ari" not in view.summary:
        return []
    lead = f"Agreement with the answer key is {view.summary['ari']:.3f}."
    return [Text(lead, "That is the adjusted Rand index, on which 1 is a perfect match and 0 is chance.")]


def choices(view: ReportView) -> list[Text]:
    raw = view.results.choices.iloc[0]
    moved = view.count(raw.moved, "member") if view.small(raw.moved) else percent(raw.share_moved)
    return [
        verdicts.choices(view),
        Text(body=f"Clustering raw values, which lets cost drown out the counts, would move {moved}."),
    ]


def next_year(view: ReportView) -> list[Text]:
    if not view.whole_years or len(view.priced_twice) < 2:
        return [verdicts.outlook(view)]
    low, high = view.priced_twice.iloc[0], view.priced_twice.iloc[-1]
    closer = high.relativity - low.relativity < high.this_relativity - low.this_relativity
    range_ = (
        f"Relativities ran from {low.this_relativity:.2f} to {high.this_relativity:.2f} in {view.year}, "
        f"and from {low.relativity:.2f} to {high.relativity:.2f} in {view.year + 1}."
    )
    meaning = (
        "Some heavy users recover and some light users fall ill. "
        "A price set on the first year would overcharge "
        "the costliest group and undercharge the cheapest."
        if closer
        else "That is unusual, so check the data before relying on it."
    )
    return [
        verdicts.outlook(view),
        Text(
            "The groups drift toward the middle."
            if closer
            else "The groups did not drift toward the middle.",
            f"{range_} {meaning}",
        ),
    ]


def moves(view: ReportView) -> list[Text]:
    if not view.whole_years:
        return []
    counts, hidden = view.counts(view.results.transitions, "next_archetype")
    stayed = [
        f"{percent(counts.iloc[at, at] / counts.iloc[at].sum())} of {name}"
        for at, name in enumerate(view.names)
        if not hidden[at, at]
    ]
    return [Text(f"A year later, {listing(stayed)} were in the same archetype.")] if stayed else []


def better_than_now(view: ReportView) -> list[Text]:
    verdict = verdicts.prediction(view)
    if verdict is None:
        return [Text(f"That cannot be told without {view.year + 1} data.")]
    note = (
        "A gain counts only when it is at least 0.005 and beyond chance. "
        "The comparison is with the best of the existing predictors."
    )
    return [verdict, Text(body=note)]


def rules(view: ReportView) -> list[Text]:
    return [verdicts.rules(view)]


def care_management(view: ReportView) -> list[Text]:
    caution = (
        "Judge a programme against a control group: the cost of a group picked for a bad year tends to fall "
        "without any help."
    )
    return [verdicts.target(view), Text(body=caution)]


def samples(view: ReportView) -> list[Text]:
    uses = {
        "starts": "the k-means starts, which are then refined on all members",
        "silhouette": "the silhouettes",
        "structure": "the tests of stability and of real groups",
        "choices": "the effect of the choices",
        "rules": "the rules",
        "prediction": "the comparison of predictors",
    }
    sampled = [
        f"{uses[use]} ({size:,})"
        for use, size in view.summary["samples"].items()
        if size < view.summary["members"]
    ]
    if not sampled:
        return [
            Text(
                "Samples.", "Every figure uses all members. A picture of single members draws 4,000 at most."
            )
        ]
    return [
        Text(
            "Samples.",
            "Every member is labelled and counted. These use a random sample of members: "
            f"{'; '.join(sampled)}.",
        )
    ]
