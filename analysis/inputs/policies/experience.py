"""Policies as spells: the columns that are read, their levels, and the stretch that each row is observed."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.errors import Problems, StudyError
from analysis.inputs.files.part import Part
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import Ledger
from analysis.inputs.policies import identity, timing
from analysis.inputs.policies.basis import meet_policies, read_published
from analysis.inputs.policies.rate_table import RateTable
from analysis.inputs.rows import Rows, as_levels
from analysis.inputs.unread import ask_about_unread, policy_doubts, refuse_other_counts
from schemas.binning import FACTORS, BinningSettings
from schemas.fields import fold
from schemas.policy_tables import BASIS, MAX_POLICIES, POLICIES, SCALE
from schemas.tables import column

NO_POLICIES = "A count of 0"
IN_FORCE = re.compile(r"active|in.?force|if|live|alive|open|current|censored|premium.?paying|paid.?up")
_WORKING = {"row", "units", "part", "start", "stop", "opens", "closes", "exit", "claim", "policy", "in_force"}
_RESERVED = {*POLICIES.columns, *FACTORS, "q", "rate", *_WORKING} - {"amount", "multiple"}
_GROUPED = re.compile(
    r"(?i)Its header is: .*(expos|\betr\b|(life|person|policy).?years|at.risk)"
    r"|no column status, issue_date.*Its header is: .*\b(deaths|claims|lapses|dx)\b"
)
MAX_LEVELS, MOST_UNBANDED = 200, 12
BLANK = "(blank)"


@dataclass(frozen=True, eq=False)
class Experience:
    """`spells` has start, stop, claim, in_force, policy and life; and, where they are known, age and
    calendar (both at issue), amount and multiple.

    Its order depends on the values alone, never on the order of the file.
    """

    spells: pd.DataFrame
    # Each spell's `by` labels, and the numbers that stay fixed for it: issue_age, issue_year, amount
    # and banded factors.
    groups: pd.DataFrame
    numbers: pd.DataFrame
    # Each spell's day of issue, counted from 1970, or 0 where there are no dates.
    issued: np.ndarray
    ledgers: dict[str, Ledger]
    # The rows with each status that is not a claim.
    other_statuses: dict[str, int]
    basis: RateTable | None = None
    improvement: RateTable | None = None
    # The setting leave_out, in calendar years.
    left_out: list[tuple[float, float]] | None = None
    exit_day: str = "exposed"
    # The share of claims on due dates, if that is what decided exit_day.
    due_date_share: float | None = None
    # Policies that were in force in one snapshot, and are missing from the next.
    vanished: int = 0
    # How lives were told apart: by "life_id", as "matched" records, or as "policies" of their own.
    lives_from: str = "policies"
    # Whether ages are known only to the year, which blurs any feature in age.
    whole_ages: bool = False

    def people(self) -> list[pd.DataFrame]:
        """A row a policy: what happened to it, then that and all else that the results rest on."""
        spells = self.spells
        exits = spells["stop"].mask(spells["in_force"])
        rows = spells[["start", "claim"]].assign(issued=self.issued, exit=exits)
        rows["claim_amount"] = spells["claim"] * spells.get("amount", 0.0)
        last = ~spells["policy"].duplicated(keep="last")
        outcomes = rows[last].assign(start=rows["start"].groupby(spells["policy"]).transform("min"))
        numbers = self.numbers.filter(["issue_age", "amount"]).join(spells.filter(["multiple"]))
        facts = numbers.join(self.groups.astype(str).add_prefix("by "))
        hashed = pd.util.hash_pandas_object(facts.assign(start=rows["start"]), index=False)
        everything = outcomes.assign(facts=hashed.groupby(spells["policy"]).transform("sum")[last])
        return [outcomes.reset_index(drop=True), everything.reset_index(drop=True)]


def read_experience(folder: Path, settings: BinningSettings) -> Experience:
    if settings.improvement and not settings.basis:
        raise StudyError("study.yml, binning.improvement: there is no basis for it to improve.")
    problems, ledgers, tables = Problems(), {}, {}
    for name, schema in (("basis", BASIS), ("improvement_scale", SCALE)):
        with problems:
            if sources := getattr(settings, name):
                ledgers[name] = Ledger()
                tables[name] = read_published(folder, sources, schema, list(settings.by), ledgers[name])
    with problems:
        keys = {*settings.factors, *settings.by, *(key for table in tables.values() for key in table)}
        parts = _open_policies(folder, settings, keys)
        rows = Rows(parts, partial(_claims, settings.claim))
        ledgers["policies"] = rows.ledger
        with problems:
            _check_statuses(settings.claim, rows.frame["status"])
        with problems:
            ask_about_unread(parts, policy_doubts(has_basis=bool(settings.basis)))
            refuse_other_counts(rows)
            identity.refuse_unpadded_ids(rows.frame)
        timing.centre_issue_years(rows)
        year_only = timing.centre_birth_dates(rows)
        if "count" in rows.frame:
            rows.ledger.count(NO_POLICIES, rows.frame[rows.frame["count"] == 0])
            rows.frame = rows.frame[rows.frame["count"] > 0].reset_index(drop=True)
        vanished = identity.keep_latest_snapshots(rows, settings)
        exposed, due_date_share = timing.choose_exit_day(rows.frame, settings)
        timing.add_durations(rows, settings, exposed)
        if "policy_id" in rows.frame:
            identity.number_policies(rows)
        else:
            identity.refuse_stacked_snapshots(rows)
    problems.stop(*(message for ledger in ledgers.values() for message in ledger.messages()))
    others = rows.frame["status"][rows.frame["units"] == 0].value_counts(sort=False)
    spells, groups, numbers = _as_spells(timing.within_study(rows), settings, exposed)
    matched = "matched" if spells["life"].max() < spells["policy"].max() else "policies"
    whole = "age" in spells and spells["age"].equals(np.floor(spells["age"]))
    issued = spells.pop("issued").to_numpy()
    return Experience(
        spells,
        groups,
        numbers,
        issued,
        ledgers,
        others[others > 0].to_dict(),
        *meet_policies(tables, spells, groups, numbers, settings),
        left_out=_left_out(settings, spells),
        exit_day="exposed" if exposed else "not-exposed",
        due_date_share=due_date_share,
        vanished=vanished,
        lives_from="life_id" if "life_id" in rows.frame else matched,
        whole_ages=year_only if "birth_date" in rows.frame else whole,
    )


def _claims(statuses: list[str], frame: pd.DataFrame) -> np.ndarray:
    """How many claims each row stands for."""
    names = [name for name in frame["status"].cat.categories if fold(name) in map(fold, statuses)]
    count = frame["count"].fillna(0).clip(0, MAX_POLICIES) if "count" in frame else 1
    return np.asarray(frame["status"].isin(names) * count, np.int64)


def _check_statuses(wanted: list[str], status: pd.Series) -> None:
    found = status.value_counts()
    unmatched = [name for name in wanted if fold(name) not in {fold(seen) for seen in found.index}]
    if unmatched and len(status):
        listed = ", ".join(f"{name} ({count:,})" for name, count in found[:30].items())
        raise StudyError(
            f"study.yml, binning.claim: no policy has the status {' or '.join(unmatched)}. "
            f"The statuses found are: {listed}."
        )


def _as_spells(frame: pd.DataFrame, settings: BinningSettings, exposed: bool) -> list[pd.DataFrame]:
    """The spells, their labels and their numbers."""
    frame = frame.assign(in_force=_in_force(frame, settings))
    frame = _one_row_a_policy(frame) if "count" in frame else frame
    origins = pd.DataFrame(timing.origins(frame, settings, exposed), frame.index)
    spells = origins.filter(FACTORS).join(frame.filter(["start", "stop", "claim", "amount", "multiple"]))
    groups, numbers = frame[[]], origins.filter(["issue_age"]).join(frame.filter(["amount"]))
    issued = timing.as_days(frame["issue_date"]) if "issue_date" in frame else np.zeros(len(frame), int)
    if "issue_date" in frame and "issue_year" not in settings.by:
        numbers["issue_year"] = timing.year_and_day(issued)[0].astype(float)
    for by, edges in settings.by.items():
        levels, values = frame[by], _as_numbers(frame[by])
        if values is not None and (edges or values.nunique() > MOST_UNBANDED):
            numbers[by], levels = values, _in_bands(values, edges)
        levels = levels.astype("category").cat.rename_categories(str).rename(by)
        advice = f", or for numbers give break points: by: {{{by}: [0, 1000, 5000]}}"
        groups[by] = as_levels(levels, BLANK, MAX_LEVELS, "binning", advice)
    spells = spells.fillna({"multiple": 1.0}).assign(in_force=frame["in_force"], issued=issued)
    tables = [spells, groups, numbers, frame.drop(columns="policy_id", errors="ignore")]
    if "policy" not in frame:
        content = [spells.drop(columns="amount", errors="ignore"), groups, frame.filter(["life_id"])]
        hashed = pd.util.hash_pandas_object(pd.concat(content, axis=1), index=False).to_numpy()
        # Amounts only break ties, so that a change in one moves no other policy to another fold.
        order = np.lexsort([frame["amount"], hashed]) if "amount" in frame else np.argsort(hashed)
        tables = [table.iloc[order] for table in tables]
    spells, groups, numbers, frame = (table.reset_index(drop=True) for table in tables)
    last = np.diff(frame.get("policy", frame.index), append=-1) != 0
    policy = np.cumsum(last) - last
    life = identity.number_lives(frame[last], groups[last])
    return [spells.assign(policy=policy, life=life[policy]), groups, numbers]


def _one_row_a_policy(frame: pd.DataFrame) -> pd.DataFrame:
    """Repeats each row `count` times. Each of its policies is a life of its own."""
    if (total := frame["count"].sum()) > MAX_POLICIES:
        raise StudyError(f"policies: count adds up to {total:,.0f}; the limit is {MAX_POLICIES:,}.")
    frame = frame.loc[frame.index.repeat(frame["count"].astype(int))]
    if "life_id" in frame:
        frame["life_id"] = frame["life_id"].where(frame["count"].to_numpy() == 1)
    if "policy" in frame:
        frame["policy"] = frame["policy"].to_numpy() * MAX_POLICIES + frame.groupby(level=0).cumcount()
        frame = frame.sort_values("policy", kind="stable")
    return frame.reset_index(drop=True)


def _in_force(frame: pd.DataFrame, settings: BinningSettings) -> pd.Series:
    """When the study ends: by its dates where it has them, or else by its status."""
    named = [name for name in frame["status"].cat.categories if IN_FORCE.fullmatch(fold(name))]
    reached, said = frame["exit"] >= frame["closes"], frame["status"].isin(named)
    # Durations are rounded, so a policy in force can stop a little short of the end.
    nearly = frame["exit"] > frame["closes"] - 0.1
    stays = (reached | (said & nearly if reached.any() else said)) & ~frame["claim"]
    if "snapshot_date" in frame:
        seen = timing.as_days(frame["snapshot_date"])
        stays &= seen >= min(seen.max(), timing.study_days(settings)[1])
    return stays & ~frame["policy"].duplicated(keep="last") if "policy" in frame else stays


def _left_out(settings: BinningSettings, spells: pd.DataFrame) -> list[tuple[float, float]] | None:
    if not settings.leave_out:
        return None if settings.leave_out is None else []
    days = [[timing.day_number(first), timing.day_number(last) + 1] for first, last in settings.leave_out]
    periods = [(float(low), float(high)) for low, high in timing.calendar_time(np.array(days))]
    claimed = (spells["calendar"] + spells["stop"] - 1e-9)[spells["claim"]]
    if np.any([claimed.between(low, high) for low, high in periods], axis=0).all():
        raise StudyError("study.yml, binning.leave_out: it leaves out every claim.")
    return periods


def _open_policies(folder: Path, settings: BinningSettings, keys: set[str]) -> list[Part]:
    """`keys` are the factors and the basis's keys."""
    if taken := set(settings.by) & _RESERVED:
        raise StudyError(
            f"study.yml, binning.by: '{min(taken)}' cannot be a stationary factor. "
            "Map it to another name under columns."
        )
    extra = {by: column("number" if edges else "label", blank=True) for by, edges in settings.by.items()}
    schema = POLICIES.add_columns({by: extra[by] for by in extra if by not in POLICIES.columns})
    try:
        return open_parts(folder, settings.policies, schema, partial(_needs, settings, keys))
    except StudyError as error:
        if not _GROUPED.search(str(error)):
            raise
        raise StudyError(
            "policies: the file seems to hold grouped cells of exposure and claims. Cluster bins need a row "
            "for each policy, with when it entered and left; like policies may share a row, with a count.",
            *error.problems,
        ) from None


def _needs(settings: BinningSettings, keys: set[str], present: set[str]) -> tuple[set[str], set[str]]:
    """The columns that a file must have, and those to read."""
    by_durations = "exit_duration" in present and not {"exit_date", "issue_date"} <= present
    required = {"exit_duration"} if by_durations else {"issue_date", "exit_date"}
    unused = {"entry_date", "exit_date"} if by_durations else {"entry_duration", "exit_duration"}
    # An entry given the other way must not be passed over: it would add exposure that was never seen.
    entry = {"entry_date", "entry_duration"}
    unused -= entry if len(entry & present) == 1 else set()
    if keys & {"age", "issue_age"}:
        exact = "birth_date" in present and ("issue_date" in present or "issue_age" not in present)
        required |= {"birth_date", "issue_date"} if exact else {"issue_age"}
        # The age that the office wrote the policy at is the one that its select table goes by.
        required |= {"issue_age"} & keys & present
    dated = settings.start or settings.end or settings.leave_out or settings.improvement
    if dated or "calendar" in keys or "issue_year" in keys - present or "entry_date" in present - unused:
        required.add("issue_date")
    required |= {"amount", "multiple"} & keys
    unused |= set() if settings.basis else {"multiple"}
    return required, (present - unused - {"birth_date", "issue_age"}) | required


def _as_numbers(values: pd.Series) -> pd.Series | None:
    """None if they are labels. A leading zero marks a code, not a quantity."""
    if values.dtype.kind == "f":
        return values
    names = values.cat.categories
    are_numbers = len(names) and names.str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all()
    return values.astype(float) if are_numbers else None


def _in_bands(numbers: pd.Series, edges: list[float] | None) -> pd.Series:
    """At the given edges, or else in fifths."""
    edges = edges or sorted({float(f"{edge:.2g}") for edge in numbers.quantile([0.2, 0.4, 0.6, 0.8])})
    marks = [f"{edge:,.10g}" for edge in edges]
    labels = [f"Under {marks[0]}", *map(" to under ".join, zip(marks, marks[1:])), f"{marks[-1]} and over"]
    return pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels, ordered=False)


def lower_edge(label: str) -> float:
    """Of a band that `_in_bands` named. The lowest band has none."""
    return -np.inf if label.startswith("Under ") else float(label.split()[0].replace(",", ""))
