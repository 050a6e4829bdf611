"""Do the groups match the answer key?"""

from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from analysis.archetypes.clustering import count_pairs
from analysis.archetypes.grouping import ARCHETYPE, Grouping
from analysis.results import Answer
from schemas.roles import Count, Estimate, Label, Table

CONFUSION = {"truth": Label("The answer key's group"), "archetype": ARCHETYPE, "members": Count("Members")}


@dataclass(frozen=True)
class AnswerKey(Answer):
    ari: Annotated[float, Estimate("The adjusted Rand index against the answer key", step=0.01)]
    confusion: Annotated[pd.DataFrame, Table("Members by key and archetype", CONFUSION, keys="archetype")]


def compare_with_key(grouping: Grouping) -> AnswerKey | None:
    if (key := grouping.book.truth) is None:
        return None
    if not (known := (key.codes >= 0) & grouping.clustered).any():
        return None
    truth, labels = key.codes[known], grouping.labels[known]
    table = count_pairs(truth=(truth, list(key.categories)), archetype=(labels, grouping.model.archetypes))
    table = table[table.groupby("truth")["members"].transform("any")]
    # Ordered so that the agreement falls on the diagonal.
    commonest = table.groupby("truth")["members"].transform(pd.Series.argmax)
    return AnswerKey(adjusted_rand_score(truth, labels), table.iloc[commonest.argsort(kind="stable")])
