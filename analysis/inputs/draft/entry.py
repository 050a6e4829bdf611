"""One extract as one entry of study.yml: its columns, what its rows hold, and what is left to ask."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError
from analysis.inputs.draft.extract import SCHEMAS, Extract
from analysis.inputs.draft.lines import comment, nested, question, quoted, some
from analysis.inputs.files.header import key
from analysis.inputs.files.reader import open_parts
from analysis.inputs.ledger import Ledger
from analysis.inputs.values.cells import clean, no_quantity
from schemas.aliases import words
from schemas.source import Source

# A message that names one of these settings becomes a question about it.
_SETTLED_BY = ("two_digit_years_from", "time_zone", "date_format", "decimal")
_ASKS = {
    "encounter_id": "Which column, or list of columns, identifies an encounter?",
    "member_id": "Which column identifies the member?",
    "service_date": "Which column has the date of service?",
    "service_category": "Which column has the kind of service? With none, give it under constants.",
    "allowed": "Which column has the cost? A list of columns is summed.",
    "months_covered": "Which column has the months of cover in the year? With none, delete this line.",
    "status": "Which column says why a policy ended?",
    "issue_date": "From which date does duration run?",
    "exit_date": "Which column has the date of exit?",
    "issue_age": "Which column has the age at issue? With none, delete this line and the factor age.",
}


class Entry:
    def __init__(self, extract: Extract, role: str, is_one_service: bool) -> None:
        self.extract, self.role, self.schema = extract, role, SCHEMAS[role]
        self.columns: dict[str, str] = {}
        for ours, column in self.schema.columns.items():
            theirs = extract.match(ours, may_be_blank=column.nullable and ours != "paid_date")
            # A gap in such a column would stop the run, so it cannot be taken for granted.
            has_gaps = theirs and not column.nullable and extract.sample[theirs].isna().mean() > 0.05
            if theirs and not has_gaps and theirs not in self.columns.values():
                self.columns[ours] = theirs
        self.constants: dict[str, str] = {}
        if role == "encounters":
            self._fill_gaps(is_one_service)
        self.settings: list[str] = []
        # What the rows hold, once `survey` has read them.
        self.labels: Counter[str] = Counter()
        self.months: Counter[pd.Period] = Counter()
        self.latest: pd.Timestamp | None = None
        self.open_ended = 0

    def _fill_gaps(self, is_one_service: bool) -> None:
        amounts = self._options("allowed", hinted_only=True)
        if "allowed" not in self.columns and len(amounts) == 1:
            self.columns["allowed"] = amounts[0]
        if "service_category" not in self.columns and is_one_service:
            name = self.extract.sheet or Path(self.extract.path).name
            self.constants["service_category"] = re.sub(r"[\W\d_]+", " ", name.split(".")[0]).strip() or name

    def _options(self, ours: str, hinted_only: bool = False) -> list[str]:
        kind, extract = self.schema.columns[ours].metadata["kind"], self.extract
        rest = [] if hinted_only else [name for name in extract.sample if extract.could_be(name, kind)]
        return [name for name in extract.hinted(ours, kind) or rest if name not in self.columns.values()]

    @property
    def by_durations(self) -> bool:
        return "exit_duration" in self.columns and not {"issue_date", "exit_date"} <= set(self.columns)

    @property
    def unknown(self) -> list[str]:
        """Our columns that must be asked for."""
        needed = [ours for ours, column in self.schema.columns.items() if column.required]
        if self.role == "policies":
            needed += [] if self.by_durations else ["issue_date", "exit_date"]
            if "birth_date" not in self.columns and self._options("issue_age", hinted_only=True):
                needed.append("issue_age")
        if self.role == "members" and "year" in self.columns and self._options("months_covered", True):
            needed.append("months_covered")
        return [ours for ours in needed if ours not in self.columns and ours not in self.constants]

    def survey(self, folder: Path) -> None:
        """Reads every row of the known columns, as a run would."""
        if not self.columns or self.role == "basis":
            return
        schema = DataFrameSchema({ours: self.schema.columns[ours] for ours in self.columns}, name=self.role)
        source = Source.model_validate(
            {"path": self.extract.path, "sheet": self.extract.sheet, "columns": self.columns}
        )
        try:
            for part in open_parts(folder, [source], schema):
                for cells in part.cells():
                    self._note(clean(part.plan, cells, Ledger(), no_quantity))
        except StudyError as error:
            self.labels, self.months, self.latest = Counter(), Counter(), None
            asked = {
                next((s for s in _SETTLED_BY if s in text), ""): text for text in reversed(error.problems)
            }
            for setting, text in asked.items():
                self.settings += question(setting, text) if setting else comment(text.partition("\n")[0])
        if self.role == "encounters":
            self._ask_about_lines()
        if self.by_durations:
            units = words(self.columns["exit_duration"]) & {"years", "months", "days"}
            asked_unit = "Are durations in years, quarters, months or days?"
            self.settings += (
                [f"duration_unit: {min(units)}"] if units else question("duration_unit", asked_unit)
            )

    def _note(self, frame: pd.DataFrame) -> None:
        for name in {"status", "service_category"} & set(frame):
            self.labels.update(frame[name].value_counts().to_dict())
        if "service_date" in frame:
            days = frame["service_date"].value_counts()
            self.months.update(days.groupby(days.index.to_period("M")).sum().to_dict())
        if "exit_date" in frame:
            exits = frame["exit_date"][frame["exit_date"].dt.year < 2200]
            self.open_ended += len(frame) - len(exits)
            self.latest = max(exits.max(), self.latest or exits.max()) if len(exits) else self.latest

    def _ask_about_lines(self) -> None:
        sample, ids = self.extract.sample, self.columns.get("encounter_id")
        if not ids or "version" in self.columns or not sample[ids].dropna().duplicated().any():
            return
        asked = f"{ids} repeats. Has each line its own amount (sum), or does each repeat the total (once)?"
        amounts = [self.columns["allowed"]] if "allowed" in self.columns else self._options("allowed")[:3]
        evidence = [f"{amount} repeats in {self._repeats(ids, amount)}." for amount in amounts]
        advice = "If kinds of claim differ, list the file once for each, with where."
        self.settings += question("line_amounts", " ".join([asked, *evidence, advice]))

    def _repeats(self, ids: str, amount: str) -> str:
        """The share of claims of several lines that have one amount, by category where these are few."""
        sample, category = self.extract.sample, self.columns.get("service_category")
        kinds = sample[category] if category and sample[category].nunique() <= 6 else "such"
        lines = sample.assign(**{"": kinds}).dropna(subset=amount)
        claims = lines.groupby(["", ids])[amount].agg(["size", "nunique"]).query("size > 1")
        shares = (claims["nunique"] == 1).groupby(level=0).mean()
        return " and ".join(f"{share:.0%} of {kind} claims" for kind, share in shares.items()) or "none"

    def splits(self) -> list[str]:
        """Columns of few values to split by. One that merely restates the status is no factor."""
        sample, status = self.extract.sample, self.columns.get("status")
        few = [
            name for name in sample if name not in self.columns.values() and 1 < sample[name].nunique() <= 12
        ]
        return [name for name in few if status and sample.groupby(status)[name].nunique().max() > 1]

    def found_labels(self) -> str:
        """Statuses or categories, with their counts if every row was read."""
        if self.labels:
            return some((f"{label} ({count:,})" for label, count in self.labels.most_common()), 30)
        name = self.columns.get("status") or self.columns.get("service_category")
        return some(self.extract.filled(name).unique(), 30) if name else ""

    def _described(self, name: str, kind: str) -> str:
        """Labels are shown with their values, where these are few."""
        values = self.extract.filled(name)
        if kind == "label" and values.nunique() <= 6:
            return f"{name} ({', '.join(values.unique())})"
        blank = 1 - len(values) / len(self.extract.sample)
        return f"{name} ({blank:.0%} blank)" if blank > 0.05 else name

    def lines(self) -> list[str]:
        extract = self.extract
        mapping = [
            f"{ours}: {quoted(theirs)}" for ours, theirs in self.columns.items() if key(ours) != key(theirs)
        ]
        for ours in self.unknown:
            kind = self.schema.columns[ours].metadata["kind"]
            options = some((self._described(name, kind) for name in self._options(ours)), 30)
            mapping += question(
                ours, _ASKS.get(ours, "Which column?") + (f" It may be: {options}." if options else "")
            )
        unwanted = [ours for ours in self.schema.columns if ours not in [*self.columns, *self.unknown]]
        ignored = [ours for ours in unwanted if extract.named(ours) and ours not in self.constants]
        found = self.found_labels() if self.role == "encounters" else ""
        return [
            f"path: {quoted(extract.path)}",
            *([f"sheet: {quoted(extract.sheet)}"] if extract.sheet else []),
            *nested("columns", mapping),
            *nested("constants", [f"{ours}: {quoted(value)}" for ours, value in self.constants.items()]),
            *([f"ignore: [{', '.join(ignored)}]"] if ignored else []),
            *self.settings,
            *comment(f"Categories found: {found}." if found else ""),
        ]
