"""Which policies are one life: by life_id, or else because the records are of the same person."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.inputs.policies.policy_years import as_days, year_and_day

# Records are joined only if strangers would make up less than this share of the pairs that match.
FALSE_MATCHES = 0.1


class Likeness(NamedTuple):
    """Two records match if all three agree. Age and year are whole, and taken at one of the dates."""

    facts: np.ndarray
    age: np.ndarray
    year: np.ndarray


def number_lives(policies: pd.DataFrame, groups: pd.DataFrame) -> np.ndarray:
    """A code from 0 for each row, which is a policy as it was last seen."""
    # The rows of one life share a number.
    life = np.arange(len(policies))
    if "life_id" in policies:
        known = pd.factorize(policies["life_id"])[0]
        life = np.where(known < 0, life + len(life), known)
    elif "count" not in policies and {"birth_date", "issue_age"} & set(policies):
        # Claims may have exact dates where other exits heap, and the policies in force have none.
        claim, in_force = policies["claim"].to_numpy(), policies["in_force"].to_numpy()
        policies = policies.filter(regex="_date$|^(issue_age|exit_duration|amount|in_force)$")
        for rows in map(np.flatnonzero, (claim, in_force, ~claim & ~in_force)):
            likenesses = _likenesses(policies.iloc[rows], groups.iloc[rows]) if len(rows) else ()
            if same := next(filter(_is_telling, likenesses), None):
                life[rows] = rows[pd.factorize(_key(*same))[0]]
    return np.asarray(np.cumsum(np.bincount(life) > 0)[life] - 1)


def _is_telling(likeness: Likeness) -> bool:
    """Whether some records match, and strangers would rarely do so.

    Pairs that differ only in age, or only in year, are strangers whose dates heap as the others' do.
    They show how many strangers would agree in that too.
    """
    facts, age, year = likeness
    pairs = _pairs(_key(facts, age, year))
    varied = [
        (held, agree)
        for free, held in ((age, year), (year, age))
        if pairs and (agree := np.sum((np.bincount(free - free.min()) / len(free)) ** 2)) < 0.9
    ]
    by_chance = ((_pairs(_key(facts, held)) - pairs + 1) * agree / (1 - agree) for held, agree in varied)
    return bool(varied) and all(strangers < FALSE_MATCHES * pairs for strangers in by_chance)


def _likenesses(policies: pd.DataFrame, groups: pd.DataFrame) -> Iterator[Likeness]:
    """The same birth and exit; then the same issue and labels too; then the same amount too."""
    none = np.zeros(len(policies), int)
    issued, issue_day = (
        year_and_day(as_days(policies["issue_date"])) if "issue_date" in policies else [none] * 2
    )
    if "birth_date" in policies:
        born, birthday = year_and_day(as_days(policies["birth_date"]))
    else:
        born, birthday = issued - policies["issue_age"].to_numpy(int), np.modf(policies["issue_age"])[0]
    labels = {name: groups[name].cat.codes for name in groups}
    if policies["in_force"].all():
        lasted = none if "issue_date" in policies else policies["exit_duration"]
    elif "exit_date" in policies:
        left, exit_day = year_and_day(as_days(policies["exit_date"]))
        sex = [codes for name, codes in labels.items() if re.search("(?i)sex|gender", str(name))]
        yield Likeness(_key(birthday, exit_day, *sex), left - born, left)
        lasted = _key(exit_day, left - issued)
    else:
        lasted = policies["exit_duration"]
    facts = _key(birthday, issue_day, lasted, *labels.values())
    yield Likeness(facts, issued - born, issued)
    if "amount" in policies:
        yield Likeness(_key(facts, policies["amount"]), issued - born, issued)


def _key(*columns: np.ndarray | pd.Series) -> np.ndarray:
    """One whole number for each combination of values. It wraps round, as a hash does."""
    key = np.zeros(len(columns[0]), np.int64)
    for values in map(np.asarray, columns):
        whole = np.rint(values * 1e6).astype(np.int64) if values.dtype.kind == "f" else values
        key ^= key >> 29
        key *= 0x2545F4914F6CDD1D
        key += whole
    return key


def _pairs(keys: np.ndarray) -> int:
    """How many pairs of records have the same key."""
    sizes = np.unique(keys, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2
