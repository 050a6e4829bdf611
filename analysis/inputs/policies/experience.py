"""Policies as spells: the stretch of duration over which each row is observed."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import Problems, StudyError
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import OUTSIDE, USED, Ledger
from analysis.inputs.policies.basis import read_basis
from analysis.inputs.policies.levels import as_levels
from analysis.inputs.policies.policy_years import LAST_DAY, as_days, calendar_time, years_between
from analysis.inputs.rows import Rows
from schemas.binning import BinningSettings
from schemas.fields import fold
from schemas.policy_tables import BASIS, POLICIES
from schemas.tables import column

_PER_YEAR = {"years": 1, "quarters": 4, "months": 12, "days": 365.25}
_WORKING_COLUMNS = {"row", "units", "part", "start", "stop", "opens", "closes", "exit", "claim", "policy"}
AFTER_END = "Claim after the study ends; exposure used"


@dataclass(frozen=True)
class Experience:
    """`spells` has start, stop, claim and policy; age, calendar (both at issue) and amount where known.

    Its order depends on the values alone, never on the order of the file.
    """

    spells: pd.DataFrame
    groups: pd.DataFrame
    basis: pd.DataFrame | None
    ledgers: dict[str, Ledger]
    other_statuses: list[str]


def _needs(settings: BinningSettings, factors: set[str], present: set[str]) -> tuple[set[str], set[str]]:
    by_durations = "exit_duration" in present and not {"exit_date", "issue_date"} <= present
    required = {"exit_duration"} if by_durations else {"issue_date", "exit_date"}
    unused = {"entry_date", "exit_date"} if by_durations else {"entry_duration", "exit_duration"}
    # An entry given the other way must not be passed over: it would add exposure that was never seen.
    entry = {"entry_date", "entry_duration"}
    unused -= entry if len(entry & present) == 1 else set()
    if "age" in factors:
        exact = "birth_date" in present and ("issue_date" in present or "issue_age" not in present)
        required |= {"birth_date", "issue_date"} if exact else {"issue_age"}
    if "calendar" in factors or settings.start or settings.end or "entry_date" in present - unused:
        required.add("issue_date")
    return required, (present - unused - {"birth_date", "issue_age"}) | required


def _schema(settings: BinningSettings) -> DataFrameSchema:
    if taken := set(settings.by) & (set(POLICIES.columns) - {"amount"} | {*BASIS.columns, *_WORKING_COLUMNS}):
        raise StudyError(
            f"study.yml, binning.by: '{min(taken)}' cannot be a stationary factor. "
            "Map it to another name under columns."
        )
    extra = {name: column("number" if edges else "label", blank=True) for name, edges in settings.by.items()}
    extra.pop("amount", None)
    schema = POLICIES.add_columns(extra)
    return schema.update_column("amount", required=True) if "amount" in settings.by else schema


def read_experience(folder: Path, settings: BinningSettings) -> Experience:
    problems, ledgers, basis = Problems(), {}, None
    claims = {fold(status) for status in settings.claim}

    def is_claim(frame: pd.DataFrame) -> np.ndarray:
        status = frame["status"].array
        claimed = [fold(name) in claims for name in status.categories]
        return np.array([*claimed, False], np.int64)[status.codes]

    with problems:
        if settings.basis:
            basis, ledgers["basis"] = read_basis(folder, settings.basis, list(settings.by))
    with problems:
        factors = {*settings.factors, *([] if basis is None else basis.columns)}
        needs = partial(_needs, settings, factors)
        rows = Rows(open_parts(folder, settings.policies, _schema(settings), needs), is_claim)
        ledgers["policies"] = rows.ledger
        statuses = [name for name in rows.frame["status"].cat.categories if fold(name) not in claims]
        with problems:
            _check_statuses(settings.claim, rows.frame["status"])
        _add_durations(rows, settings)
        _check_policy_ids(rows)
    problems.stop(*(message for ledger in ledgers.values() for message in ledger.messages()))
    frame = _within_study(rows)
    spells = frame.filter(["age", "calendar", "start", "stop", "claim", "amount"])
    groups = pd.DataFrame(
        {by: as_levels(by, frame[by], cuts) for by, cuts in settings.by.items()}, frame.index
    )
    if "policy" in frame:
        order, policy = np.arange(len(frame)), pd.factorize(frame["policy"])[0]
    else:
        content = pd.util.hash_pandas_object(pd.concat([spells, groups], axis=1), index=False)
        order, policy = np.argsort(content.to_numpy()), np.arange(len(frame))
    spells, groups = (table.iloc[order].reset_index(drop=True) for table in (spells, groups))
    return Experience(spells.assign(policy=policy), groups, basis, ledgers, statuses)


def _check_statuses(wanted: list[str], status: pd.Series) -> None:
    found = status.value_counts()
    unmatched = [name for name in wanted if fold(name) not in {fold(seen) for seen in found.index}]
    if unmatched and len(status):
        listed = ", ".join(f"{name} ({count:,})" for name, count in found[:30].items())
        raise StudyError(
            f"study.yml, binning.claim: no policy has the status {' or '.join(unmatched)}. "
            f"The statuses found are: {listed}."
        )


def _add_durations(rows: Rows, settings: BinningSettings) -> None:
    """Adds `start` and `stop` as the file has them, and `opens` and `closes` for the study window."""
    if "exit_date" in rows.frame:
        in_force = as_days(rows.frame["exit_date"]) == LAST_DAY
        if not settings.end and in_force.any():
            raise StudyError(
                f"study.yml, binning.end: this setting is needed, because {in_force.sum():,} policies have "
                "no exit date. Give the last day that the data covers."
            )
        rows.drop(in_force & (rows.frame["units"] == 1), "exit_date", "is blank for a claim")
    frame = rows.frame
    per_year = np.array([_PER_YEAR[plan.source.duration_unit] for plan in rows.plans])[frame["part"]]
    issue = as_days(frame["issue_date"]) if "issue_date" in frame else np.empty(0, int)
    frame["start"], frame["opens"], frame["closes"] = 0.0, -np.inf, np.inf
    if "entry_duration" in frame:
        frame["start"] = frame["entry_duration"].fillna(0) / per_year
    if "entry_date" in frame:
        frame["start"] = years_between(issue, as_days(frame["entry_date"].fillna(frame["issue_date"])))
    if "exit_date" in frame:
        leaves = as_days(frame["exit_date"])
        frame["exit"] = years_between(issue, leaves + 1)
        frame["stop"] = frame["exit"] if settings.exit_day == "exposed" else years_between(issue, leaves)
    else:
        frame["exit"] = frame["stop"] = frame["exit_duration"] / per_year
    for name, day, shift in (("opens", settings.start, 0), ("closes", settings.end, 1)):
        if day:
            number = np.clip((day - date(1970, 1, 1)).days + shift, -135_000, LAST_DAY)
            frame[name] = years_between(issue, np.full_like(issue, number))
    if "birth_date" in frame:
        frame["age"] = years_between(as_days(frame["birth_date"]), issue)
    elif "issue_age" in frame:
        frame["age"] = frame["issue_age"]
    if "issue_date" in frame:
        frame["calendar"] = calendar_time(issue)
    last = "exit_date" if "exit_date" in frame else "exit_duration"
    rows.drop(frame["stop"] < frame["start"], last, "is before the entry")
    too_long = np.minimum(rows.frame["stop"], rows.frame["closes"]) > 150
    rows.drop(too_long, last, "is more than 150 years after issue. Set duration_unit if it is not in years.")


def _check_policy_ids(rows: Rows) -> None:
    if "policy_id" not in rows.frame:
        return
    others = [name for name in rows.plans[0].positions if name != "policy_id"]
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
            "if one ends on the day that the next begins, set exit_day: not-exposed.",
        )
        claims = rows.frame.groupby("policy")["units"]
        rows.drop(
            (claims.transform("min") == 1) & (claims.transform("size") > 1),
            "status",
            "is a claim on every row of one policy. Give a final status on its last row only; "
            "if each row is a claim of its own, set ignore: [policy_id].",
        )


def _within_study(rows: Rows) -> pd.DataFrame:
    frame, ledger = rows.frame, rows.ledger
    inside = (frame["exit"] > frame["opens"]) & (frame["start"] < frame["closes"])
    late = inside & (frame["exit"] > frame["closes"]) & (frame["units"] == 1)
    for line, chosen in ((OUTSIDE, ~inside), (AFTER_END, late), (USED, inside & ~late)):
        ledger.count(line, frame["units"].to_numpy()[chosen])
    start, stop = np.maximum(frame["start"], frame["opens"]), np.minimum(frame["stop"], frame["closes"])
    frame = frame.assign(claim=(frame["units"] == 1) & ~late, start=start, stop=stop)[inside]
    if not (frame["stop"] > frame["start"]).any():
        raise StudyError("policies: no valid row has exposure in the study period. Check start and end.")
    if not frame["claim"].any():
        raise StudyError(
            "policies: no claim falls in the study period, so there is nothing to bin. Check claim, "
            "start and end."
        )
    return frame
