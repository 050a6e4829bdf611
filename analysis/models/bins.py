"""Cluster binning as a model."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from analysis.binning.nearest import Sites
from analysis.binning.results import BinningResults
from analysis.binning.scope import Scope
from analysis.binning.spells import TOLERANCE
from analysis.binning.study import bin_experience
from analysis.errors import StudyError
from analysis.inputs.files.formats import ROW
from analysis.inputs.files.reader import Part, open_parts
from analysis.inputs.policies.experience import Experience, read_experience
from analysis.inputs.rows import Rows
from analysis.models.model import Assignment, Data, Model
from analysis.progress import step
from schemas.policy_tables import POINTS
from schemas.source import Sources


class ClusterBins(Model[BinningResults]):
    """Bottom-up bins of claims and exposure. The arguments are the `binning` settings of study.yml."""

    kind, needs = "binning", ("policies",)

    def fit(self, policies: Data, basis: Data | None = None) -> Self:
        return self._fit(policies=policies, basis=basis)

    def read(self) -> Experience:
        step("Reading policies")
        return read_experience(self.folder, self.settings)

    def _analyse(self, inputs: Experience) -> BinningResults:
        return bin_experience(Scope(inputs, self.settings, self.study.min_cell))

    def predict(self, points: Data) -> pd.DataFrame:
        """`points`, with the bin and crude rate of the claim nearest to each."""
        return self.assign(points).table

    def assign(self, points: Data) -> Assignment:
        """As `predict`, with notes on the points that lie outside the experience."""
        model, sites = self.results.model, self.results.sites
        factors, sources = list(model["weights"]), TypeAdapter(Sources).validate_python(points)
        parts = open_parts(Path(), sources, POINTS, lambda has: (set(factors), has & set(model["factors"])))
        rows = Rows(parts)
        rows.ledger.stop_on_problems()
        table = (
            points.reset_index(drop=True) if isinstance(points, pd.DataFrame) else _as_written(parts, rows)
        )
        if taken := " and ".join(sorted({"bin", "rate"} & set(table))):
            raise StudyError(f"The points already have a column {taken}. Rename it, so that it is not lost.")
        site = Sites(model["weights"], sites[factors].to_numpy()).nearest(rows.frame[factors].to_numpy())
        bins = sites["bin"].to_numpy()[site]
        notes = [
            f"{count:,} points lie outside the experience in {factor}, and take the nearest bin."
            for factor, (low, high) in model["extent"].items()
            if factor in rows.frame
            and (count := (~rows.frame[factor].between(low - TOLERANCE, high + TOLERANCE)).sum())
        ]
        return Assignment(table.assign(bin=bins, rate=np.array(model["rates"])[bins - 1]), notes)


def _as_written(parts: list[Part], valid: Rows) -> pd.DataFrame:
    """Every column of the valid rows."""
    frames = []
    for at, part in enumerate(parts):
        named = [spot for spot, name in enumerate(part.file.header) if name.strip()]
        cells = pa.concat_tables(part.file.batches(dict.fromkeys(named, "label"))).to_pandas().set_index(ROW)
        kept = cells.loc[valid.frame["row"][valid.frame["part"] == at], list(map(str, named))]
        frames.append(kept.set_axis([part.file.header[spot].strip() for spot in named], axis=1))
    return pd.concat(frames, ignore_index=True)
