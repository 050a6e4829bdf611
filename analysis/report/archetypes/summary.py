"""Page one of the archetype report."""

from analysis.report.archetypes import verdicts
from analysis.report.archetypes.view import ReportView
from analysis.report.common_text import data_alerts
from analysis.report.text import Text, bullets


def alerts(view: ReportView) -> list[Text]:
    found = [] if view.summary["structure_found"] else [verdicts.structure(view)]
    if view.summary["missing_months"][0]:
        found.append(
            Text(
                f"{view.year} is only partly there.",
                f"Encounters are missing for {view.missing(False)}, "
                "so costs and counts are not a full year’s.",
            )
        )
    if view.summary["missing_months"][1] and view.summary["next_year_claimants"]:
        found.append(
            Text(
                f"{view.year + 1} is only partly there.",
                f"Encounters are missing for {view.missing(True)}, "
                f"so its cost cannot be set against {view.year}.",
            )
        )
    if (share := view.summary["summed_repeats"] / max(view.results.reconciliation["quantity"][0], 1)) > 0.02:
        found.append(
            Text(
                "Cost may be overstated.",
                f"The study sums claim lines, and {share:.0%} of the amount read is one figure repeated "
                "on every line of a claim.",
            )
        )
    return [Text(text.lead, text.body, "alert") for text in found] + data_alerts(view)


def found(view: ReportView) -> list[Text]:
    return bullets(
        "What we found",
        [
            verdicts.concentration(view),
            verdicts.cover(view),
            verdicts.outlook(view),
            verdicts.prediction(view),
        ],
    )


def advice(view: ReportView) -> list[Text]:
    real, following = view.summary["structure_found"], view.year + 1
    if not view.whole_years:
        pricing = Text("Test the archetypes on two whole years before any pricing use.")
    elif view.summary["adds_prediction"]:
        pricing = Text(
            f"Where rating is allowed, start from the {following} relativities,",
            "capped if large claims are pooled.",
        )
    else:
        pricing = Text(
            f"Price on {view.summary['best_existing'].lower()},",
            "and use the archetypes to describe the book.",
        )
    return [
        *bullets(
            "How sure we are",
            [verdicts.structure(view) if real else None, verdicts.stability(view), verdicts.choices(view)],
        ),
        *bullets("What to do", [verdicts.target(view), pricing]),
        *bullets(
            "What not to do",
            [
                None if real else Text("Do not treat the segments as distinct kinds of member."),
                Text(
                    f"Do not price next year on the {view.year} averages.",
                    "A group picked for an extreme year tends to be less extreme in the next.",
                ),
                Text(
                    "Do not rate on these groups without legal advice.",
                    "Some markets forbid rating on health status or claims history.",
                ),
            ],
        ),
    ]


def in_brief(view: ReportView) -> list[Text]:
    return alerts(view) + found(view)[1:]
