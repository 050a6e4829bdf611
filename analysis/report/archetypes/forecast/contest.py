"""Archetypes against the predictors that an actuary has already."""

from analysis.archetypes.forecast.contest import FOLDS, WORTHWHILE
from analysis.archetypes.forecast.next_year import on_basis
from analysis.archetypes.forecast.questions import ForecastResults
from analysis.archetypes.forecast.relativities import A_HEAD, BY_COVER
from analysis.report.archetypes.forecast.years import ForecastView, years
from analysis.report.archetypes.shared import grid, grid_columns
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, spelled, when

section = Section()


def verdict(view: ForecastView) -> Text | None:
    if not (answer := view.results.contest):
        return None
    scores = on_basis(answer.prediction).set_index("model")
    own, best = scores["r2"].iloc[0], scores.loc[answer.best_existing]
    figures = (
        f"On held-out members, R² for next year’s cost is {own:z.2f} from archetypes, {best.r2:z.2f} from "
        f"{answer.best_existing.lower()}, and {best.r2_with_archetypes:z.2f} from both."
    )
    if answer.adds_prediction:
        return Text("The archetypes add to what is known already.", figures)
    return Text("The archetypes are descriptive only: they add nothing to a forecast.", figures)


@section.text("better-than-now")
def better_than_now(results: ForecastResults, view: ForecastView) -> list[Text]:
    if not (found := verdict(view)):
        return [Text(f"That cannot be told without {years(view)[1]} data.")]
    rule = f"A gain on the best rival counts only when it is {WORTHWHILE} or more, and beyond chance."
    return [found, Text(body=rule)]


@section.table("prediction")
def prediction(results: ForecastResults, view: ForecastView) -> Table | None:
    if (rows := on_basis(results.prediction)).empty:
        return None
    by_cover = rows["basis"][0] == BY_COVER
    columns = [
        Column("Predictor", rows["model"]),
        Column("R²", rows["r2"], "fine"),
        Column("R² with archetypes added", rows["r2_with_archetypes"], "fine"),
        *[Column("R², a head", on_basis(results.prediction, A_HEAD)["r2"], "fine")] * by_cover,
    ]
    cover = when(by_cover, " All but the last column allow for months of cover.")
    return Table("Prediction", columns, f"Cross-validation in {spelled(FOLDS, 'fold')}.{cover}")


@section.table("predictive-ratios")
def predictive_ratios(results: ForecastResults, view: ForecastView) -> Table | None:
    ratios = grid(on_basis(results.predictive_ratios), "archetype", "model", "ratio")
    note = "Predicted over actual cost on held-out members. Below 1, the predictor underprices the group."
    return Table("Predictive ratios", grid_columns("Archetype", ratios, "ratio"), note, withheld=True) or None
