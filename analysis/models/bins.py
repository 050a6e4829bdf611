"""Cluster binning as a model."""

import re
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter

from analysis.bins.nearest import Sites
from analysis.bins.scope import Scope
from analysis.bins.spells import TOLERANCE
from analysis.errors import StudyError
from analysis.experience.graduation.rate_model import RateModel
from analysis.experience.study import BinningResults, bin_experience, refuse_early
from analysis.inputs.files.formats import ROW
from analysis.inputs.files.reader import Part, open_parts
from analysis.inputs.policies.experience import BLANK, Experience, lower_edge, read_experience
from analysis.inputs.rows import Rows
from analysis.models.model import Assignment, Data, Model
from analysis.progress import step
from schemas.fields import fold
from schemas.policy_tables import POINTS
from schemas.source import Sources
from schemas.tables import column


class ClusterBins(Model[BinningResults]):
    """Bottom-up bins of claims and exposure, the graduated rate, and the review of a basis.

    Parameters
    ----------
    **settings
        The `binning` settings of study.yml, such as `claim`, `factors`, `by` and `end`; and `min_cell`.

    Examples
    --------
    >>> bins = analysis.ClusterBins(claim="Lapsed", bins=4).fit("policies.csv")
    >>> len(bins.results.bins)
    4
    """

    kind, needs = "binning", ("policies",)

    def fit(self, policies: Data, basis: Data | None = None) -> Self:
        """Bins and graduates the experience, and proposes a basis.

        Parameters
        ----------
        policies
            A frame, a path, a long form as in study.yml, or a list of these.
        basis
            The current table of rates, in the same forms. Without one, a new table is proposed.

        Examples
        --------
        >>> flat = pd.DataFrame({"duration": [0], "rate": [0.15]})
        >>> bins = analysis.ClusterBins(claim="Lapsed", bins=4).fit("policies.csv", basis=flat)
        >>> bins.results.basis.measure
        'rate'
        """
        return self._fit(policies=policies, basis=basis)

    def read(self) -> Experience:
        step("Reading policies")
        experience = read_experience(self.folder, self.settings)
        refuse_early(Scope(experience, self.settings, self.study.min_cell))
        return experience

    def _analyse(self, inputs: Experience) -> BinningResults:
        return bin_experience(Scope(inputs, self.settings, self.study.min_cell))

    def predict(self, points: Data) -> pd.DataFrame:
        """`points`, with the nearest claim’s bin and crude rate, and the graduated rate and its interval.

        Parameters
        ----------
        points
            A row a point, with the study’s `factors`. `calendar` and the `by` columns are optional.
            A frame keeps its index.

        Examples
        --------
        >>> bins = analysis.ClusterBins(claim="Lapsed", bins=4).fit("policies.csv")
        >>> list(bins.predict(pd.DataFrame({"age": [40], "duration": [5.3]})))[2:5]
        ['bin', 'rate', 'graduated']
        """
        return self.assign(points).table

    def assign(self, points: Data) -> Assignment:
        """As `predict`, with notes on the points that lie outside the experience.

        Parameters
        ----------
        points
            As for `predict`.

        Examples
        --------
        >>> bins = analysis.ClusterBins(claim="Lapsed", bins=4, weights="equal").fit("policies.csv")
        >>> len(bins.assign(pd.DataFrame({"age": [40], "duration": [30]})).notes)
        1
        """
        model, sites = self.results.model, self.results.sites
        graduation = RateModel.from_json(model["graduation"]) if "graduation" in model else None
        factors, by = list(model["weights"]), list(graduation.by if graduation else [])
        read = {*model["factors"], "duration", *(graduation.functions if graduation else []), *by}
        schema = POINTS.add_columns({name: column("label", required=False, blank=True) for name in by})
        sources = TypeAdapter(Sources).validate_python(points)
        parts = open_parts(Path(), sources, schema, lambda present: (set(factors), present & read))
        rows = Rows(parts)
        rows.ledger.stop_on_problems()
        site = Sites(model["weights"], sites[factors].to_numpy()).nearest(rows.frame[factors].to_numpy())
        bins = sites["bin"].to_numpy()[site]
        added = pd.DataFrame({"bin": bins, "rate": np.array(model["rates"])[bins - 1]})
        notes = [
            f"Points outside the experience in {factor} take the nearest bin: {count:,} of {len(added):,}."
            for factor, (low, high) in model["extent"].items()
            if factor in rows.frame
            and (count := (~rows.frame[factor].between(low - TOLERANCE, high + TOLERANCE)).sum())
        ]
        lacking = [factor for factor in model["factors"] if factor not in (*rows.frame, "calendar")]
        if graduation and lacking:
            notes.append(f"The graduated rate is left out, since the points have no {lacking[0]}.")
        elif graduation:
            levels = {n: _as_level(rows.frame[n], graduation.by[n].levels) for n in by if n in rows.frame}
            notes += [
                f"Points with a {name} that the study lacked take its average: {count:,} of {len(added):,}."
                for name, labels in levels.items()
                if (count := labels.isna().sum())
            ]
            added = added.join(graduation.predict(rows.frame.assign(**levels).reset_index(drop=True)))
        table = points if isinstance(points, pd.DataFrame) else _as_written(parts, rows)
        if taken := " and ".join(name for name in added if name in table):
            raise StudyError(f"The points already have a column {taken}. Rename it, so that it is not lost.")
        return Assignment(table.assign(**added.set_axis(table.index)), notes)


def _as_level(values: pd.Series, levels: list[str]) -> pd.Series:
    """The study's name for each value, or for the band that a number falls in."""
    known = {fold(level): level for level in levels}
    names = values.astype(object).map(lambda label: known.get(fold(label)), na_action="ignore")
    bands = [level for level in levels if level != BLANK]
    if all(re.fullmatch(r"Under [-\d,.]+|[-\d,.]+ (to under [-\d,.]+|and over)", level) for level in bands):
        bands.sort(key=lower_edge)
        edges = [-np.inf, *map(lower_edge, bands[1:]), np.inf]
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        names = names.astype(object).fillna(pd.cut(numbers, edges, right=False, labels=bands).astype(object))
    return names.mask(values.isna(), known.get(fold(BLANK)))


def _as_written(parts: list[Part], valid: Rows) -> pd.DataFrame:
    """Every column of the valid rows."""
    frames = []
    for at, part in enumerate(parts):
        named = [spot for spot, name in enumerate(part.header) if name.strip()]
        cells = pa.concat_tables(part.batches(dict.fromkeys(named, "label"))).to_pandas().set_index(ROW)
        kept = cells.loc[valid.frame["row"][valid.frame["part"] == at], list(map(str, named))]
        frames.append(kept.set_axis([part.header[spot].strip() for spot in named], axis=1))
    return pd.concat(frames, ignore_index=True)
