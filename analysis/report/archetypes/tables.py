"""The archetype report's tables."""

import numpy as np
import pandas as pd

from analysis.report.archetypes.view import ReportView
from analysis.report.disclosure import withhold
from analysis.report.table import Column, Table
from analysis.report.text import when


def _names(view: ReportView) -> Column:
    return Column("Archetype", view.names)


def _counts(counts: pd.DataFrame, hidden: np.ndarray) -> list[Column]:
    return [
        Column(label, counts.iloc[:, at], "whole", hidden[:, at]) for at, label in enumerate(counts.columns)
    ]


def cost_share(view: ReportView) -> Table:
    clusters, hidden = view.clusters, view.hidden
    columns = [
        _names(view),
        Column("Members", clusters["members"], "whole", hidden),
        Column("Share of members", clusters["member_share"], "percent", hidden),
        Column("Share of cost", clusters["cost_share"], "percent", hidden),
        Column(f"Mean cost, {view.year}", clusters["mean_allowed"], "whole", hidden),
    ]
    if view.has_next and not view.summary["missing_months"][1]:
        columns.append(Column(f"Mean cost, {view.year + 1}", clusters["next_mean"], "whole", hidden))
    if not view.whole_years:
        return Table("Members and cost", columns)
    columns.append(
        Column(
            f"Relativity, {view.year + 1}",
            view.on_basis(view.results.pricing)["relativity"],
            "ratio",
            view.priced_hidden,
        )
    )
    return Table(
        "Members and cost",
        columns,
        when(view.by_cover, "Means count every listed member. Relativities allow for months of cover."),
    )


def history(view: ReportView) -> Table | None:
    if not view.has_cover:
        return None
    clusters, covered, bare = (
        view.clusters,
        view.resting_on("covered_members"),
        view.resting_on("uncovered_members"),
    )
    counts, hidden = view.counts(view.results.history, "history")
    return Table(
        f"Cover in {view.year}",
        [
            _names(view),
            *_counts(counts, hidden),
            Column("Member months", clusters["member_months"], "whole", covered),
            Column("Cost a member month", clusters["cost_per_member_month"], "whole", covered),
            Column("Cost with no cover", clusters["uncovered_cost"], "whole", bare),
            Column(
                "A member month, without it",
                clusters["covered_cost_per_member_month"],
                "whole",
                covered | bare,
            ),
        ],
        "A short history is 1 to 11 months of cover.",
    )


def movement(view: ReportView) -> Table | None:
    if not view.has_cover:
        return None
    table = view.results.movement
    hidden, years = (
        withhold(table["members"], view.min_cell),
        {"": view.year} | ({"next_": view.year + 1} if view.whole_years else {}),
    )
    columns = [
        Column(f"{label}, {year}", table[prefix + name], "whole", hidden)
        for prefix, year in years.items()
        for name, label in (("member_months", "Member months"), ("total_allowed", "Cost"))
    ]
    period = f"{view.year} and {view.year + 1}" if view.summary["next_year_claimants"] else str(view.year)
    note = (
        f"Over {period}. Each member counts once: a death comes before leaving, and leaving before joining."
    )
    return Table(
        "Joiners, leavers and deaths",
        [Column("", table["movement"]), Column("Members", table["members"], "whole", hidden), *columns],
        note,
    )


def features(view: ReportView) -> Table:
    table, percentile = view.results.features, view.summary["high_percentile"]
    services = np.arange(len(table)) < len(table) - 2
    hidden = view.small(table["users"]) & services
    # Exact means would give back a cell that the profile table withholds, so they are rounded past that.
    places = int(np.clip(np.log10(view.summary["members"] / (2 * max(view.min_cell, 1))), 0, 2))
    blurred = services & _thin_profiles(view).any(axis=1)
    formats = [["whole", "tenth", "ratio"][places if blur else 2] for blur in blurred[:-2]] + [
        "whole",
        "ratio",
    ]
    ending = "th" if percentile % 10 not in (1, 2, 3) else ["st", "nd", "rd"][percentile % 10 - 1]
    high = Column(f"{percentile}{ending} percentile", table["high"], "whole", hidden)
    columns = [
        Column("Per member", table["feature"]),
        Column("Mean", table["mean"].round(2).mask(blurred, table["mean"].round(places)), formats, hidden),
        Column("Median", table["median"], "whole", hidden),
        high if view.min_cell > 1 else Column("Maximum", table["maximum"], "whole"),
    ]
    note = when(view.min_cell > 1, " A high percentile stands in for the maximum, which is one person’s.")
    return Table("Features", columns, f"Services are counted in encounters.{note}", page_rows=62)


def _thin_profiles(view: ReportView) -> np.ndarray:
    """By feature and archetype: the services that only a few of the archetype's members used."""
    users = view.grid(view.results.profiles, "feature", "archetype", "users").to_numpy()
    return np.asarray(view.small(users) & (np.arange(len(users)) < len(users) - 2)[:, None])


def profiles(view: ReportView) -> Table:
    means = view.grid(view.results.profiles, "feature", "archetype", "mean").round(2)
    hidden, formats = _thin_profiles(view) | view.hidden, ["ratio"] * (len(means) - 2) + ["whole", "tenth"]
    columns = [Column(name, means[name], formats, hidden[:, at]) for at, name in enumerate(view.names)]
    return Table("Profiles", [Column("Mean per member", list(means.index)), *columns], page_rows=62)


def k_selection(view: ReportView) -> Table:
    table = view.results.k_selection
    columns = [
        Column("Groups", table["k"], "whole"),
        Column("Inertia", table["inertia"], "whole"),
        Column("Silhouette", table["silhouette"], "fine"),
    ]
    return Table(
        "Number of groups",
        columns,
        marked=[(list(table["k"]).index(view.summary["k"]), at) for at in range(3)],
    )


def stability(view: ReportView) -> Table:
    columns = [
        _names(view),
        Column("Overlap on resampling", view.clusters["stability"], "ratio", view.hidden),
        Column(
            "Agreement with the rules", view.clusters["rule_agreement"].round(2), "whole percent", view.hidden
        ),
    ]
    note = (
        f"Overlap is the mean Jaccard index over {view.summary['limits']['resamples']} bootstrap resamples. "
        "Agreement is on held-out members."
    )
    return Table("Reliability", columns, note)


def confusion(view: ReportView) -> Table | None:
    if view.results.confusion.empty:
        return None
    counts = view.grid(view.results.confusion, "archetype", "truth")
    hidden = withhold(counts, view.min_cell, view.hidden)
    diagonal = [
        (row, int(column) + 1)
        for row, column in enumerate(counts.to_numpy().argmax(axis=0))
        if not hidden[column, row]
    ]
    return Table(
        "Against the answer key",
        [Column("Answer key", list(counts.columns)), *_counts(counts.T, hidden.T)],
        "Columns are the archetypes found.",
        diagonal,
    )


def scalings(view: ReportView) -> Table:
    sizes = view.grid(view.results.scalings, "preparation", "rank")
    hidden = np.array([withhold(row, view.min_cell) for row in sizes.to_numpy()])
    hidden[-1] = view.hidden[np.argsort(-view.clusters["members"].to_numpy(), kind="stable")]
    pairs = view.results.agreement.set_index(["first", "second"])["ari"]
    rows = [f"Group {rank} by size" for rank in sizes.columns]
    others = [*sizes.index, *["Answer key"] * ("ari" in view.summary)]
    formats = ["whole"] * len(rows) + ["fine"] * len(others)
    columns = [
        Column(
            name,
            [*sizes.loc[name], *(pairs.get((name, other), pairs.get((other, name))) for other in others)],
            formats,
            [*hidden[at], *[False] * len(others)],
        )
        for at, name in enumerate(sizes.index)
    ]
    labels = Column("", rows + [f"Agreement with {other.lower()}" for other in others])
    return Table(
        "Three scalings",
        [labels, *columns],
        "Agreement is the adjusted Rand index: 1 is identical and 0 is chance. "
        "This report uses the last scaling.",
    )


def choices(view: ReportView) -> Table:
    table = view.results.choices
    hidden = view.small(table["moved"])
    columns = [
        Column("Members who move", table["moved"], "whole", hidden),
        Column("Share", table["share_moved"], "percent", hidden),
    ]
    return Table("Other choices", [Column("Clustered instead on", table["choice"]), *columns])


def next_year(view: ReportView) -> Table | None:
    if not view.has_next:
        return None
    clusters, following = view.clusters, view.year + 1
    columns = [_names(view), Column(f"Mean, {view.year}", clusters["mean_allowed"], "whole", view.hidden)]
    if view.summary["missing_months"][1]:
        columns.append(
            Column(f"Mean, {following} so far", clusters["next_mean_so_far"], "whole", view.hidden)
        )
        return Table(
            "Next year’s cost", columns, f"{following} is incomplete, so the two columns are not comparable."
        )
    columns += [
        Column(f"{name.title()}, {following}", clusters[f"next_{name}"], "whole", view.hidden)
        for name in ("mean", "median")
    ]
    if view.by_cover:
        columns.append(
            Column(
                f"A covered year, {following}",
                12 * clusters["next_cost_per_member_month"],
                "whole",
                view.priced_hidden,
            )
        )
    return Table(
        "Next year’s cost",
        columns,
        "Means and medians count every listed member, and one with no encounters as zero.",
    )


def relativities(view: ReportView) -> Table | None:
    if not view.has_next:
        return None
    table, hidden, following = view.on_basis(view.results.pricing), view.priced_hidden, view.year + 1
    labels = {
        "this_relativity": str(view.year),
        "relativity": str(following),
        "lower": "Low",
        "upper": "High",
        "capped_relativity": f"{following}, capped",
        "capped_lower": "Capped low",
        "capped_upper": "Capped high",
    }
    columns = [Column(label, table[name], "ratio", hidden) for name, label in labels.items()]
    if view.whole_years:
        columns.append(Column("Excess that persists", table["persists"], "whole percent", hidden))
    if view.by_cover:
        columns.append(
            Column(
                f"{following}, a head",
                view.on_basis(view.results.pricing, "member")["relativity"],
                "ratio",
                view.hidden,
            )
        )
    note = (
        f"Cost {'under cover, a covered year,' if view.by_cover else 'a head'} over the book’s in the "
        "same year, so net of trend. "
        f"Low and high bound a 95% interval. The cap is {view.summary['cap']:,.0f} a member."
    )
    return Table("Relativities", [_names(view), *columns], note, [(row, 2) for row in range(len(table))])


def transitions(view: ReportView) -> Table | None:
    if not view.whole_years:
        return None
    columns = [
        Column(f"In {view.year}", view.names),
        *_counts(*view.counts(view.results.transitions, "next_archetype")),
    ]
    return Table(
        "Where members move",
        columns,
        f"Columns are the archetype in {view.year + 1}, from the {view.year} model.",
        [(at, at + 1) for at in range(len(view.names))],
    )


def prediction(view: ReportView) -> Table | None:
    if not view.has_next:
        return None
    table = view.on_basis(view.results.prediction)
    columns = [
        Column("Predictor", table["model"]),
        Column("R²", table["r2"], "fine"),
        Column("R² with archetypes added", table["r2_with_archetypes"], "fine"),
    ]
    if view.by_cover:
        heads = view.on_basis(view.results.prediction, "member")
        columns += [
            Column("R², a head", heads["r2"], "fine"),
            Column("With archetypes, a head", heads["r2_with_archetypes"], "fine"),
        ]
    note = "Ten-fold cross-validation." + when(
        view.by_cover,
        " The first two columns allow for months of cover; the last two count every listed member.",
    )
    return Table("Prediction", columns, note)


def predictive_ratios(view: ReportView) -> Table | None:
    if not view.has_next:
        return None
    ratios = view.grid(view.on_basis(view.results.predictive_ratios), "archetype", "model", "ratio")
    columns = [Column(model, ratios[model], "ratio", view.priced_hidden) for model in ratios]
    return Table(
        "Predictive ratios",
        [_names(view), *columns],
        "Predicted over actual cost on held-out members. Below 1, the predictor underprices the group.",
    )


def rules(view: ReportView) -> Table | None:
    table = view.results.rules
    table = table[table["archetype"].isin(view.shown["archetype"])]
    columns = [
        Column("Archetype", table["archetype"]),
        Column("When all of these hold in the year", table["rule"]),
    ]
    return Table("Rules", columns, "Services are counted in encounters.") if len(table) else None
