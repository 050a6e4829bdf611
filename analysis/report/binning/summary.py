"""Page one of the binning report."""

from analysis.report.binning import verdicts
from analysis.report.binning.view import ReportView
from analysis.report.common_text import data_alerts
from analysis.report.text import Text, bullets, listing, spelled

_LISTED = 4


def alerts(view: ReportView) -> list[Text]:
    return data_alerts(view)


def found(view: ReportView) -> list[Text]:
    features = view.results.features
    items = [verdicts.feature(view, row) for row in features[:_LISTED].itertuples()] or [
        verdicts.no_features(view)
    ]
    if len(rest := features[_LISTED:]):
        places = [
            f"a {'spike' if row.direction == 'high' else 'dip'} at {view.region(row)}"
            for row in rest[:6].itertuples()
        ]
        more = [f"{spelled(len(rest) - 6)} more"] * (len(rest) > 6)
        items.append(Text("Smaller features:", f"{listing(places + more)}."))
    return bullets(
        "What we found",
        [
            *items,
            verdicts.trends(view),
            verdicts.overall(view),
            verdicts.basis(view),
            verdicts.stationary(view),
        ],
    )


def advice(view: ReportView) -> list[Text]:
    features, fit, actions = view.results.features, view.summary["basis"], []
    if len(features):
        where = listing(view.region(row) for row in features[:2].itertuples())
        actions.append(
            Text(f"Find the cause at {where}.", "If it will recur, give it its own band in the basis.")
        )
    if fit and not fit["shape_fits"]:
        actions.append(Text("Reshape the basis.", "Rescaling it would leave the misses in place."))
    elif fit:
        level = fit["lower"] <= 1 <= fit["upper"]
        actions.append(
            Text("Keep the basis as it is.")
            if level
            else Text(f"Keep the shape of the basis, and rescale it by {fit['ratio']:.2f}.")
        )
    elif features.empty:
        actions.append(Text("Keep to a simple shape.", "This experience gives no reason for narrow bands."))
    caution = Text(
        "Do not use a single bin’s rate as an assumption.",
        "The rates are crude: weigh each by its interval and credibility.",
    )
    return [
        *bullets("How sure we are", [verdicts.testing(view), verdicts.league(view)]),
        *bullets("What to do", actions),
        *bullets("What not to do", [caution]),
    ]


def in_brief(view: ReportView) -> list[Text]:
    return alerts(view) + found(view)[1:]
