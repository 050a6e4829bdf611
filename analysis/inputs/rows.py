"""Checks across rows: a whole input in memory, its invalid rows and its spellings."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import PERSON_COLUMNS, Ledger
from analysis.inputs.values.cells import Quantity, clean, no_quantity
from analysis.inputs.values.plan import Plan
from analysis.parallel import ordered_map
from schemas.fields import fold


class Rows:
    """A whole input in memory. Whole-table checks drop rows from it."""

    def __init__(self, parts: list[Part], quantity: Quantity = no_quantity, keep: bool = True) -> None:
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


def usual_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Labels that differ only in case or spacing all take the commonest spelling."""
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual.setdefault(fold(label), label)
    return {label: unicodedata.normalize("NFC", usual[fold(label)]) for label in counts}


def merge_spellings(labels: pd.Series) -> pd.Series:
    counts = labels.value_counts()
    usual = usual_spellings(counts[counts > 0].to_dict())
    return labels.map(usual).astype("category").cat.set_categories(sorted(set(usual.values())))
