"""The archetype report's tables on the next year."""

from analysis.report.archetypes.columns import count_columns, name_column
from analysis.report.archetypes.view import ReportView
from analysis.report.table import Column, Table
from analysis.report.text import when


def next_year(view: ReportView) -> Table | None:
    if not view.has_next:
        return None
    clusters, following = view.clusters, view.year + 1
    columns = [
        name_column(view),
        Column(f"Mean, {view.year}", clusters["mean_allowed"], "whole", view.hidden),
    ]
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
    return Table("Relativities", [name_column(view), *columns], note, [(row, 2) for row in range(len(table))])


def transitions(view: ReportView) -> Table | None:
    if not view.whole_years:
        return None
    columns = [
        Column(f"In {view.year}", view.names),
        *count_columns(*view.counts(view.results.transitions, "next_archetype")),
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
        [name_column(view), *columns],
        "Predicted over actual cost on held-out members. Below 1, the predictor underprices the group.",
    )
