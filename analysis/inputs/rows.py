"""Checks across rows: a whole input in memory, its invalid rows and its spellings."""

import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.formats import ROW
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import PERSON_COLUMNS, Ledger
from analysis.inputs.values.cells import (
    Plan,
    Quantity,
    clean,
    failed_checks,
    needs_whole_table,
    no_quantity,
    parse,
)
from analysis.inputs.values.text import unpadded
from analysis.parallel import ordered_map
from schemas.fields import fold


class Rows:
    """A whole input in memory. Whole-table checks drop rows from it."""

    def __init__(self, parts: list[Part], quantity: Quantity = no_quantity, keep: bool = True) -> None:
        parts = with_table_checks(parts)
        self.plans, self.ledger = [part.plan for part in parts], Ledger()

        def read(job: tuple[int, pa.Table]) -> tuple[pd.DataFrame, Ledger]:
            ledger = Ledger()
            return clean(self.plans[job[0]], job[1], ledger, quantity).assign(part=np.int32(job[0])), ledger

        frames = []
        for frame, ledger in ordered_map(read, ((at, c) for at, p in enumerate(parts) for c in p.cells())):
            frames.append(frame if keep else frame[:0].copy())
            self.ledger.merge(ledger)
        for plan in self.plans[1:]:
            if odd := set(plan.positions) ^ set(self.plans[0].positions):
                raise StudyError(
                    f"Only one of {self.plans[0].name} and {plan.name} has {', '.join(sorted(odd))}. "
                    "Map it under columns, or give it under constants."
                )
        self.frame = pd.concat(frames, ignore_index=True)
        for column in self.plans[0].positions:
            if self.plans[0].kind(column) == "label":
                self.frame[column] = merge_spellings(self.frame[column].astype("category"))

    def sort(self, id_column: str, then: list[str]) -> None:
        self.frame = self.frame.sort_values(id_column, ignore_index=True)
        if self.repeats([id_column]).any():
            rank = np.cumsum(~self.repeats([id_column]))
            ranked = self.frame.assign(**{id_column: rank}).sort_values([id_column, *then])
            self.frame = self.frame.take(ranked.index).reset_index(drop=True)

    def repeats(self, columns: list[str]) -> np.ndarray:
        """Which rows equal the row above."""
        keys = self.frame[columns]
        return (keys == keys.shift()).all(axis=1).to_numpy()

    def drop(self, invalid: pd.Series | np.ndarray, column: str, reason: str) -> None:
        if np.any(invalid):
            reject_rows(self.ledger, self.plans, self.frame[invalid], column, reason)
            self.frame = self.frame[~invalid].reset_index(drop=True)


def with_table_checks(parts: list[Part]) -> list[Part]:
    """Where a check compares rows, as `unique` does, all the parts are first checked as one frame."""
    if not parts or not needs_whole_table(schema := parts[0].plan.schema):
        return parts
    frames, places = [], []
    for at, part in enumerate(parts):
        if part.plan.source.table:
            raise StudyError(
                f"schemas, {schema.name}: a check that compares rows cannot run on the Spark table "
                f"{part.plan.name}. Give a path, or use row_check if it judges each row alone."
            )
        for cells in map(part.plan.selected, part.cells()):
            frames.append(parse(part.plan, cells)[0])
            places.append(pd.DataFrame({"part": at, "row": cells[ROW].to_numpy()}))
    whole, place = (pd.concat(each, ignore_index=True) for each in (frames, places))
    whole = whole.astype({name: "category" for name in whole if parts[0].plan.kind(name) == "label"})
    found = [
        place.take(rows).assign(column=column, reason=why)
        for column, why, rows in failed_checks(schema, whole)
    ]
    failures, checked = pd.concat([place[:0].assign(column="", reason=""), *found]), []
    for at, part in enumerate(parts):
        own = (failures["part"] == at) & failures["column"].isin(["", *part.plan.positions])
        checked.append(replace(part, plan=replace(part.plan, failures=failures[own])))
    return checked


def reject_rows(ledger: Ledger, plans: list[Plan], rows: pd.DataFrame, column: str, reason: str) -> None:
    """Records rows that fail a check across rows or files."""
    if len(rows):
        part = rows["part"].to_numpy()
        files = pd.Categorical([plan.name for plan in plans])[part]
        exclude = np.array([plan.source.on_invalid == "exclude" for plan in plans])[part]
        # A file loaded twice fails on millions of rows, so the long texts are held once.
        reasons = pd.Categorical([reason]).repeat(len(rows))
        invalid = rows.filter(["row", "units", *PERSON_COLUMNS]).assign(file=files, exclude=exclude)
        ledger.reject(
            invalid.assign(column=column, reason=reasons, value=rows[column].astype("str").fillna(""))
        )


def usual_spellings(counts: dict[str, int], name: str) -> dict[str, str]:
    """Labels that differ only in case or spacing all take the commonest spelling."""
    usual: dict[str, str] = {}
    numbers: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(fold(label), label)
        if (twin := numbers.setdefault(unpadded(label), label)) != label:
            raise StudyError(
                f'{name} has both "{twin}" and "{label}", which differ only by a leading zero. A spreadsheet '
                "may have dropped it. Write each code one way, or give different codes different names."
            )
    return {label: unicodedata.normalize("NFC", usual[fold(label)]) for label in counts}


def merge_spellings(labels: pd.Series) -> pd.Series:
    counts = labels.value_counts()
    usual = usual_spellings(counts[counts > 0].to_dict(), str(labels.name))
    return labels.map(usual).astype("category").cat.set_categories(sorted(set(usual.values())))
