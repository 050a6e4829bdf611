"""Which rows are one policy, as its stretches or its snapshots; and which policies are one life."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError
from analysis.inputs.policies.timing import as_days, study_days, year_and_day
from analysis.inputs.rows import Rows
from analysis.inputs.unread import MATERIAL_SHARE
from schemas.binning import BinningSettings

SUPERSEDED = "Replaced by a later snapshot"
# Without policy_id, the run stops if this share of the rows, and this many, seem to be policies seen before.
REPEATED_SHARE, FEWEST_REPEATS = 0.3, 10
# A stretch with no exits, where the rest of the book would give this many, was not observed.
UNSEEN_EXITS = 10
# Records are joined only if strangers would make up less than this share of the pairs that match.
FALSE_MATCHES = 0.1
MOST_ON_A_LIFE = 99
# Two records match if all three agree: some facts, and a whole age and a year at one of their dates.
Likeness = tuple[np.ndarray, np.ndarray, np.ndarray]


def refuse_unpadded_ids(frame: pd.DataFrame) -> None:
    """One extract may have passed through a spreadsheet, and its policies would then count twice."""
    ids = frame.get("policy_id", pd.Series(dtype="str"))
    padded = ids.str.startswith("0")
    if not padded.any():
        return
    # pandas's own `isin` takes four seconds for each million ids.
    twins = ids[padded][np.array(pc.is_in(pa.array(ids[padded].str.lstrip("0")), pa.array(ids[~padded])))]
    if len(twins) > MATERIAL_SHARE * len(ids):
        raise StudyError(
            f'policies: {len(twins):,} values of policy_id, such as "{twins.iloc[0]}", are also there '
            "without their leading zeros. Write each id one way, or join another column to it."
        )


def keep_latest_snapshots(rows: Rows, settings: BinningSettings) -> int:
    """Returns how many policies were last seen in force, before the last snapshot and the study's end."""
    frame = rows.frame
    if not {"snapshot_date", "policy_id"} <= set(frame) or frame.empty:
        return 0
    stands = frame["snapshot_date"] == frame.groupby("policy_id")["snapshot_date"].transform("max")
    rows.ledger.count(SUPERSEDED, frame[~stands])
    rows.frame = latest = frame[stands].reset_index(drop=True)
    if "exit_date" not in frame:
        return 0
    (start, end), seen = study_days(settings), as_days(latest["snapshot_date"])
    _refuse_survivors_only(latest, as_days(frame["snapshot_date"]).min(), start)
    vanished = (start <= seen) & (seen < min(seen.max(), end)) & (as_days(latest["exit_date"]) > seen)
    return int(latest["policy_id"][vanished].nunique())


def _refuse_survivors_only(frame: pd.DataFrame, first_snapshot: int, start: int) -> None:
    """Policies that left before the first snapshot are not in it, so the time before it has no claims."""
    entry = np.maximum(as_days(frame.filter(["issue_date", "entry_date"]).max(axis=1)), start)
    leaves, seen = as_days(frame["exit_date"]), as_days(frame["snapshot_date"])
    exits = leaves[leaves <= seen]
    known = exits.min(initial=first_snapshot + 1)
    before = np.maximum(known - entry, 0).sum()
    after = np.maximum(np.minimum(leaves, seen) - np.maximum(entry, known), 0).sum()
    if len(exits) * before > UNSEEN_EXITS * max(after, 1):
        raise StudyError(
            f"study.yml, binning.start: the snapshots show no exit before {np.datetime64(int(known), 'D')}, "
            "though their policies are older. They hold only the survivors of that time, so rates would "
            "be too low. Set start to the first day on which an exit would show in them."
        )


def number_policies(rows: Rows) -> None:
    """Adds `policy`, and drops the rows of one policy that cannot all be true."""
    others = [name for name in rows.parts[0].positions if name != "policy_id"]
    rows.sort("policy_id", ["start", "stop", "units", *others])
    frame, again = rows.frame, rows.repeats(["policy_id"])
    frame["policy"] = np.cumsum(~again)
    if again.any():
        reached = frame.groupby("policy")["stop"].cummax().shift()
        copies = rows.repeats(["policy", "start", "stop"])
        rows.drop(
            again & ((frame["start"] < reached - 1e-9) | copies),
            "policy_id",
            "is repeated for a period that overlaps. Rows of one policy must follow one another; "
            "if one ends on the day that the next begins, set exit_day: not-exposed. "
            "If the rows are snapshots, map the date of each to snapshot_date, or give it under constants.",
        )
        claims = rows.frame.groupby("policy")["units"]
        rows.drop(
            (claims.transform("min") > 0) & (claims.transform("size") > 1),
            "status",
            "is a claim on every row of one policy. Give a final status on its last row only; "
            "if each row is a claim of its own, set ignore: [policy_id].",
        )


def refuse_stacked_snapshots(rows: Rows) -> None:
    """For rows with no policy_id, which could be the same policies year after year."""
    if any("policy_id" in part.source.ignore for part in rows.parts):
        return
    dates = rows.frame["snapshot_date"].nunique() if "snapshot_date" in rows.frame else 0
    several = dates > 1 and f"the rows have {dates:,} values of snapshot_date, and no policy_id"
    facts = rows.frame.filter(["issue_date", "birth_date", "issue_age", "start", "amount"])
    if sign := several or _files_overlap(rows, facts) or _rows_recur(facts):
        raise StudyError(
            f"policies: {sign}. If these are snapshots, each policy would be counted once for each. Map the "
            "policy number to policy_id under columns, and each snapshot's date to snapshot_date. If every "
            "row is a policy of its own, set ignore: [policy_id]."
        )


def _is_many(repeats: float, rows: int) -> bool:
    return repeats >= max(REPEATED_SHARE * rows, FEWEST_REPEATS)


def _files_overlap(rows: Rows, facts: pd.DataFrame) -> str | None:
    """Rows of one file are alike by chance too. Snapshots have a further match for each policy they share."""
    if len(rows.parts) == 1:
        return None
    # An amount can change from one year to the next.
    looks = pd.util.hash_pandas_object(facts.drop(columns="amount", errors="ignore"), index=False)
    files = [(rows.parts[at].name, kinds.value_counts()) for at, kinds in looks.groupby(rows.frame["part"])]
    for (first, ours), (second, theirs) in pairwise(files):
        alike = [(n * (n - 1.0)).sum() / max(n.sum() * (n.sum() - 1.0), 1) for n in (ours, theirs)]
        by_chance = max(alike) * ours.sum() * theirs.sum()
        shared = ours.astype(float).mul(theirs).sum() - by_chance
        if _is_many(shared, min(ours.sum(), theirs.sum())) and shared > 0.2 * by_chance + 5 * by_chance**0.5:
            return f"{first} and {second} seem to hold the same policies"
    return None


def _rows_recur(facts: pd.DataFrame) -> str | None:
    """Against the same columns shuffled, which is how often different policies look alike."""
    if "issue_date" not in facts:
        return None
    shuffled = facts.apply(np.random.default_rng(0).permutation)
    repeats = facts.duplicated().sum()
    if _is_many(repeats - shuffled.duplicated().sum(), len(facts)):
        return f"{repeats:,} rows have the same issue date, age and amount as an earlier row"
    return None


def number_lives(policies: pd.DataFrame, groups: pd.DataFrame) -> np.ndarray:
    """A code from 0 for each row, which is a policy as it was last seen."""
    # The rows of one life share a number.
    life = np.arange(len(policies))
    if "life_id" in policies:
        known = pd.factorize(policies["life_id"])[0]
        # So many policies share only a stand-in, such as 0 or UNKNOWN.
        is_blank = (known < 0) | (np.bincount(known + 1)[known + 1] > MOST_ON_A_LIFE)
        life = np.where(is_blank, life + len(life), known)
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
    strangers = []
    for free, held in ((age, year), (year, age)):
        if pairs and (agree := np.sum((np.bincount(free - free.min()) / len(free)) ** 2)) < 0.9:
            strangers.append((_pairs(_key(facts, held)) - pairs + 1) * agree / (1 - agree))
    return bool(strangers and max(strangers) < FALSE_MATCHES * pairs)


def _likenesses(policies: pd.DataFrame, groups: pd.DataFrame) -> Iterator[Likeness]:
    """The same birth and exit; then the same issue and labels too; then the same amount too."""
    none = np.zeros(len(policies), int)
    issued, issue_day = year_and_day(as_days(policies["issue_date"]) if "issue_date" in policies else none)
    if "birth_date" in policies:
        born, birthday = year_and_day(as_days(policies["birth_date"]))
    else:
        born, birthday = issued - policies["issue_age"].to_numpy(int), (policies["issue_age"] % 1).round(6)
    labels = {name: groups[name].cat.codes for name in groups}
    if policies["in_force"].all():
        lasted = none if "issue_date" in policies else policies["exit_duration"]
    elif "exit_date" in policies:
        left, exit_day = year_and_day(as_days(policies["exit_date"]))
        sex = [codes for name, codes in labels.items() if re.search("(?i)sex|gender", str(name))]
        yield _key(birthday, exit_day, *sex), left - born, left
        lasted = _key(exit_day, left - issued)
    else:
        lasted = policies["exit_duration"]
    facts = _key(birthday, issue_day, lasted, *labels.values())
    yield facts, issued - born, issued
    if "amount" in policies:
        yield _key(facts, policies["amount"]), issued - born, issued


def _key(*columns: np.ndarray | pd.Series) -> np.ndarray:
    """One whole number for each combination of values."""
    table = pd.DataFrame(dict(enumerate(map(np.asarray, columns))))
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _pairs(keys: np.ndarray) -> int:
    """How many pairs of records have the same key."""
    sizes = np.unique(keys, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2
