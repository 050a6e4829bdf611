"""The binning report's conclusions, each stated once for page one and its own section to share."""

from typing import Any

from analysis.report.binning.view import FACTOR_NAMES, ReportView
from analysis.report.text import Text, listing, opening, percent, rate, sentences, span, spelled, when


def overall(view: ReportView) -> Text:
    summary = view.summary
    return Text(
        f"The overall rate is {rate(summary['rate'])} a year.",
        sentences(
            f"That is {summary['claims']:,} claims on {summary['exposure']:,.0f} years of exposure, "
            f"with a 95% interval of {rate(summary['lower'])} to {rate(summary['upper'])}.",
            summary["amount_rate"] and f"By amount it is {rate(summary['amount_rate'])}.",
        ),
    )


def feature(view: ReportView, row: Any) -> Text:
    kind = "spike" if row.direction == "high" else "dip"
    lead = f"A {kind} at {view.region(row)}."
    if view.small(row.claims):
        return Text(lead, f"It holds fewer than {view.min_cell} claims, so its figures are withheld.")
    return Text(
        lead,
        sentences(
            f"The rate is {rate(row.rate)} where its surroundings imply {rate(row.surrounding_rate)}: "
            f"{abs(row.excess_claims):,.0f} {'more' if row.excess_claims > 0 else 'fewer'} claims.",
            not view.small(row.unit_claims) and f"Unit bins show {rate(row.unit_rate)} there.",
        ),
    )


def no_features(view: ReportView) -> Text:
    return Text(
        "No spike or dip holds up.",
        "Nothing stands out from its surroundings by more than chance and the trend explain.",
    )


def trends(view: ReportView) -> Text:
    table = view.results.trends.set_index("factor").loc[view.factors]
    clauses = []
    for factor, row in table[table["shape"] != "level"].iterrows():
        name, ends = (
            FACTOR_NAMES[str(factor)],
            [f"{row[end]:.{0 if factor == 'age' else 1}f}" for end in ("from", "to")],
        )
        if row["shape"] == "varies":
            clauses.append(
                f"It rises and falls with {name}, between {rate(row.lowest)} and {rate(row.highest)}."
            )
        else:
            manner = "smoothly" if row.smooth else "with a step"
            clauses.append(
                f"It {row['shape']} {manner} from {rate(row.rate_from)} at {name} {ends[0]} to "
                f"{rate(row.rate_to)} at {ends[1]}."
            )
    sloping, level = (
        [FACTOR_NAMES[f] for f in table.index[(table["shape"] == "level") == flat]] for flat in (False, True)
    )
    aside = ["The", "That aside, the", "Those aside, the"][min(len(view.results.features), 2)]
    if not sloping:
        return Text(f"{aside} rate shows no trend with {listing(level, 'or')}.")
    net = when(len(sloping) > 1, ", each net of the rest")
    return Text(
        f"{aside} rate has a trend with {listing(sloping)}{net}.",
        sentences(*clauses, bool(level) and f"It shows none with {listing(level, 'or')}."),
    )


def winner(view: ReportView) -> str:
    """The best method, unless a plainer one is as good to within chance."""
    league = view.results.league.set_index("method")
    best = league["deviance_saved"].idxmax()
    gap = league.loc["tuned", "deviance_saved"] - league["deviance_saved"]
    return str(
        best
        if best != "tuned"
        else next(
            (
                m
                for m in ("flat", "expert", "unit")
                if m in gap and gap[m] <= max(league["gap_error"][m], 1e-9)
            ),
            best,
        )
    )


def league(view: ReportView) -> Text:
    saved, best, names = view.results.league.set_index("method")["deviance_saved"], winner(view), view.methods
    scores = listing(
        f"{saved[method]:z,.0f} for {names[method].lower()}" for method in ("tuned", "article", "unit")
    )
    body = f"On held-out policies, the deviance saved against one flat rate is {scores}.".replace(
        " -", " \N{MINUS SIGN}"
    )
    if best == "tuned":
        return Text(f"{names[best]} predict best.", body)
    verb = "predicts" if best == "flat" else "predict"
    return Text(
        f"The plainer method wins: {names[best].lower()} {verb} at least as well as "
        f"{names['tuned'].lower()}.",
        body,
    )


def misfits(view: ReportView) -> list[str]:
    """Where the basis misses, in words, the largest miss first."""
    results, level, found = view.results, view.summary["basis"]["ratio"], []
    bins = results.basis_bins.merge(results.bins.drop(columns=["claims", "lower", "upper"]))
    for table, place in ((results.basis_bands, band), (bins, ReportView.region), (results.basis_cells, cell)):
        rows = table[table["misfit"] & ~view.small(table["claims"])]
        found += [
            (
                -abs(row["claims"] - level * row["expected"]),
                f"{place(view, row)} ({percent(row['ratio'])} of expected)",
            )
            for _, row in rows.iterrows()
            if row["expected"] > 0
        ]
    return list(dict.fromkeys(words for _, words in sorted(found)))


def _band(factor: str, low: float, high: float) -> str:
    return (
        f"{FACTOR_NAMES[factor]} {f'{low:g} and over' if high == float('inf') else span(low, high, factor)}"
    )


def band(view: ReportView, row: Any) -> str:
    return (
        _band(row["factor"], row["from"], row["to"])
        if row["factor"] in FACTOR_NAMES
        else f"{row['factor']} {row['level']}"
    )


def cell(view: ReportView, row: Any) -> str:
    factors = [_band(factor, row[factor], row[f"{factor}_to"]) for factor in FACTOR_NAMES if factor in row]
    return listing(factors + [f"{name} {row[name]}" for name in view.settings.by if name in row])


def basis(view: ReportView, most: int = 2) -> Text | None:
    if not (fit := view.summary["basis"]):
        return None
    if view.small(fit["claims"]):
        return Text("Too few claims fall within the basis to test it.")
    level = (
        f"Overall, claims are {percent(fit['ratio'])} of expected (95% interval {percent(fit['lower'])} to "
        f"{percent(fit['upper'])})."
    )
    if fit["shape_fits"]:
        return Text("The shape of the basis still fits.", level)
    where = listing(misfits(view)[:most])
    return Text(
        "The shape of the basis no longer fits.",
        sentences(level, where and f"It is furthest from that level at {where}."),
    )


def label(name: str) -> str:
    return opening(name.replace("_", " "))


def stationary(view: ReportView) -> Text | None:
    ranking, levels = view.results.by_ranking, view.results.by_levels
    if ranking.empty:
        return None
    useful, idle = (ranking[ranking["matters"] == flag]["by"] for flag in (True, False))
    rest = len(idle) > 0 and (
        f"{listing(map(label, idle))} {'adds' if len(idle) == 1 else 'add'} nothing to the bins on "
        "held-out policies."
    )
    if useful.empty:
        return Text(str(rest))
    own = levels[levels["by"] == useful.iloc[0]]
    own = own[~view.hidden_rows(own)].dropna(subset="relativity").sort_values("relativity")
    ends = [f"{row.relativity:.2f} ({row.level})" for row in own.itertuples()]
    return Text(
        f"{label(useful.iloc[0])} matters{when(len(useful) > 1, ' most')}.",
        sentences(
            len(ends) > 1 and f"Its relativities run from {ends[0]} to {ends[-1]}.",
            len(useful) > 1
            and f"{listing(map(label, useful[1:]))} also {'helps' if len(useful) == 2 else 'help'}.",
            rest,
        ),
    )


def testing(view: ReportView) -> Text:
    held, tried = len(view.results.features), len(view.results.candidates)
    if not held:
        return Text(
            "The search turned up "
            f"{spelled(tried, 'candidate')}{when(tried, ', and none passed the tests')}.",
            "A small feature can still hide in thin data.",
        )
    dated = (view.results.features["periods"] > 1).any()
    return Text(
        f"{'The feature' if held == 1 else 'Each feature'} was confirmed on policies that took no part "
        "in finding it.",
        f"It also holds at three bin counts{when(dated, ' and across calendar periods')}."
        + when(tried > held, f" {opening(spelled(tried - held, 'other candidate'))} failed these tests."),
    )
