"""Archetypes against the predictors that an actuary has already."""

from analysis.archetypes.forecast.contest import FOLDS, WORTHWHILE, Contest
from analysis.archetypes.forecast.next_year import on_basis
from analysis.archetypes.forecast.outcome import A_HEAD, BY_COVER
from analysis.archetypes.forecast.questions import ForecastResults
from analysis.report.archetypes.forecast.years import ForecastView, years
from analysis.report.section import Section
from analysis.report.table import Column, Table
from analysis.report.text import Text, spelled, when

section = Section()


def _leading(results: ForecastResults) -> tuple[Contest, str] | None:
    return (results.contest, results.next_year.basis) if results.contest and results.next_year else None


def verdict(view: ForecastView) -> Text | None:
    if not (found := _leading(view.results)):
        return None
    answer, basis = found
    scores = on_basis(answer.prediction, basis).set_index("model")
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
    if not (found := _leading(results)):
        return None
    answer, basis = found
    rows = on_basis(answer.prediction, basis)
    columns = [
        Column("Predictor", rows["model"]),
        Column("R²", rows["r2"], "fine"),
        Column("R² with archetypes added", rows["r2_with_archetypes"], "fine"),
        *[Column("R², a head", on_basis(answer.prediction, A_HEAD)["r2"], "fine")] * (basis == BY_COVER),
    ]
    cover = when(basis == BY_COVER, " All but the last column allow for months of cover.")
    return Table("Prediction", columns, f"Cross-validation in {spelled(FOLDS, 'fold')}.{cover}")


@section.table("predictive-ratios")
def predictive_ratios(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (found := _leading(results)):
        return None
    rows = on_basis(found[0].predictive_ratios, found[1])
    columns = [Column(model, part["ratio"], "ratio") for model, part in rows.groupby("model", sort=False)]
    note = "Predicted over actual cost on held-out members. Below 1, the predictor underprices the group."
    names = Column("Archetype", rows["archetype"].unique())
    return Table("Predictive ratios", [names, *columns], note, withheld=True)
