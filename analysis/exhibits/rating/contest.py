"""Archetypes against what a pricing team could use without them."""

from analysis.exhibits.archetypes.shared import grid, grid_columns
from analysis.exhibits.rating.words import why_untested
from analysis.exhibits.rating.years import ForecastView
from analysis.exhibits.section import Section
from analysis.exhibits.table import Column, Table
from analysis.exhibits.text import Text, sentences, spelled
from analysis.rating.contest import WORTHWHILE
from analysis.rating.next_year import on_basis
from analysis.rating.outcome import A_HEAD, BY_COVER
from analysis.rating.questions import ForecastResults
from analysis.rating.rating import ON_ARCHETYPES
from analysis.rating.trial import FOLDS, OWN_SCORE

section = Section()


def verdict(view: ForecastView) -> Text | None:
    if not (answer := view.results.contest):
        return None
    scores, rating = on_basis(answer.prediction).set_index("model"), view.results.table_choice
    own, best = scores["r2"].iloc[0], scores.loc[answer.best_existing]
    rival = f"their best rival ({answer.best_existing.lower()})"
    if answer.adds_prediction:
        return Text(
            "The archetypes add to the best forecast without them.",
            f"Adding them to {rival} raises its held-out R² for next year’s cost from {best.r2:z.3f} to "
            f"{best.r2_with_archetypes:z.3f}. Alone, theirs is {own:z.3f}.",
        )
    figures = (
        f"On held-out members, R² for next year’s cost is {own:z.3f} from archetypes, {best.r2:z.3f} from "
        f"{rival}, and {best.r2_with_archetypes:z.3f} from both."
    )
    if rating and rating.price_on == ON_ARCHETYPES:
        return Text(
            "The archetypes forecast about as well as their best rival, but add nothing to it.", figures
        )
    return Text("The archetypes are descriptive only: they add nothing to the best forecast.", figures)


@section.text("better-than-now")
def better_than_now(results: ForecastResults, view: ForecastView) -> list[Text]:
    if not (found := verdict(view)):
        return [Text(f"That cannot be told, as {why_untested(view)}.")]
    rule = (
        f"Archetypes add only if they raise the R² of every rival by {WORTHWHILE}, and beyond chance. "
        "The rivals are ranked with the largest claims capped, so that one cannot pick the winner."
    )
    in_use, rating = (
        on_basis(results.prediction).set_index("model")["r2"].get(OWN_SCORE),
        results.table_choice,
    )
    if in_use is not None and rating:
        rule = f"The rating table’s R² is {rating.rating_r2:z.3f}, and the risk score’s {in_use:z.3f}. {rule}"
    return [found, Text(body=rule)]


@section.table("prediction")
def prediction(results: ForecastResults, view: ForecastView) -> Table | None:
    if not (answer := results.contest) or not results.next_year:
        return None
    rows, by_cover = on_basis(answer.prediction), results.next_year.basis == BY_COVER
    columns = [
        Column("Predictor", rows["model"]),
        Column("R²", rows["r2"], "fine"),
        Column("With archetypes added", rows["r2_with_archetypes"], "fine"),
        Column("R², capped cost", rows["capped_r2"], "fine"),
    ]
    if by_cover:
        a_head = on_basis(answer.prediction, A_HEAD).set_index("model")["r2"].reindex(rows["model"])
        columns.append(Column("R², a head", a_head, "fine"))
    note = sentences(
        f"Cross-validation in {spelled(FOLDS, 'fold')}. The regression is on the profile, and on age and sex "
        "where they are given.",
        by_cover and "The last column counts a leaver as a whole year, and decides nothing.",
    )
    return Table("Prediction", columns, note, [(list(rows["model"]).index(answer.best_existing), 3)])


@section.table("predictive-ratios")
def predictive_ratios(results: ForecastResults, view: ForecastView) -> Table | None:
    ratios = grid(on_basis(results.predictive_ratios), "archetype", "model", "ratio").dropna(
        axis=1, how="all"
    )
    note = "Predicted over actual cost on held-out members. Below 1, the predictor underprices the group."
    table = Table("Predictive ratios", grid_columns("Archetype", ratios, "ratio"), note, withheld=True)
    return None if ratios.empty else table
