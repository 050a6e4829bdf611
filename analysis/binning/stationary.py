"""Do other factors matter? What each, such as smoker, adds once the bins have had their say."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.binning.bins import Bins
from analysis.binning.columns import YEARLY, bounds
from analysis.binning.scope import Scope
from analysis.binning.totals import YEARS
from analysis.binning.tuning import FOLDS, fold_scores, standard_error
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Amount, Estimate, Label, Public, Table, ratio

# A factor matters if it saves this many standard errors of held-out deviance, and at least this much.
ERRORS, LEAST_SAVED = 1.5, 6
RANKING = {
    "by": Public("The factor"),
    "levels": Public("Its number of levels"),
    "deviance_saved": Estimate("Held-out deviance saved by adding it to the bins"),
    "error": Estimate("The standard error of that"),
    "matters": Public("Whether it clearly helps"),
}
_LEVEL = {"by": Public("The factor"), "level": Label("Its level")}
_RELATIVITY = {
    "expected": Amount("The claims that the bins expect"),
    "relativity": ratio("Claims over those", "claims", "expected"),
}
LEVELS = Table("Each level’s experience", _LEVEL | YEARLY | _RELATIVITY | bounds("expected"), within="by")
BY_YEARS = Table("Each level’s experience by year", _LEVEL | YEARS, within="by", band=("from", "to"))


@dataclass(frozen=True)
class Stationary(Answer):
    by_ranking: Annotated[pd.DataFrame, Table("The stationary factors, best first", RANKING, of=BOOK)]
    by_levels: Annotated[pd.DataFrame, LEVELS]
    by_years: Annotated[pd.DataFrame, BY_YEARS]


def rank_factors(scope: Scope, bins: Bins) -> Stationary | None:
    spells, groups = scope.spells, scope.experience.groups
    if groups.columns.empty:
        return None
    by_spell = bins.cells.sites.expected(spells, bins.rate[bins.of_site])
    fold, ranking, levels, years = spells.folds(FOLDS, scope.settings.seed), [], {}, {}
    for name, column in groups.items():
        group, size = column.array, len(column.cat.categories)
        actual, expected = (
            np.bincount(fold * size + group.codes, values, FOLDS * size).reshape(FOLDS, size)
            for values in (spells.claim, by_spell)
        )
        scores = fold_scores(actual, expected)
        saved, error = scores.sum(), standard_error(scores)
        ranking.append((name, size, saved, error, saved > max(ERRORS * error, LEAST_SAVED)))
        years[name] = scope.years(group)
        sums = _over_the_years(years[name]).reindex(group.categories, fill_value=0)
        sums = sums.assign(spells=np.bincount(group.codes, minlength=size), expected=expected.sum(axis=0))
        levels[name] = LEVELS.worked(sums.reset_index(names="level"))
    ranked = pd.DataFrame(ranking, columns=list(RANKING))
    return Stationary(
        ranked.sort_values("deviance_saved", ascending=False, kind="stable"),
        *(pd.concat(tables, names=["by"]).reset_index("by") for tables in (levels, years)),
    )


def _over_the_years(years: pd.DataFrame) -> pd.DataFrame:
    sums = years.groupby("level").sum().filter(YEARLY)
    if "claim_amount" in years:
        sums["largest_claim"] = years.groupby("level")["largest_claim"].max()
        sums["amount_rate"] = divide(sums["claim_amount"], sums["amount_exposure"])
    return sums
