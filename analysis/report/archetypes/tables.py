"""The archetype report's tables on the profile year."""

import numpy as np

from analysis.report.archetypes.columns import count_columns, name_column
from analysis.report.archetypes.view import ReportView
from analysis.report.disclosure import withhold
from analysis.report.table import Column, Table
from analysis.report.text import when


def cost_share(view: ReportView) -> Table:
    clusters, hidden = view.clusters, view.hidden
    columns = [
        name_column(view),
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
            name_column(view),
            *count_columns(counts, hidden),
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
    means = view.grid(view.results.profiles, "feature", "archetype", "mean")
    # Exact means of the services would give back one that is withheld.
    means.iloc[:-2] = means.iloc[:-2].round(2)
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
        name_column(view),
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
        [Column("Answer key", list(counts.columns)), *count_columns(counts.T, hidden.T)],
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


def rules(view: ReportView) -> Table | None:
    table = view.results.rules
    table = table[table["archetype"].isin(view.shown["archetype"])]
    columns = [
        Column("Archetype", table["archetype"]),
        Column("When all of these hold in the year", table["rule"]),
    ]
    return Table("Rules", columns, "Services are counted in encounters.") if len(table) else None
