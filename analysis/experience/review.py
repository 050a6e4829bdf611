"""What should be done with the basis? The model's terms decide: keep it, rescale it or reshape it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Annotated

import numpy as np
from scipy.special import chdtrc, chdtri

from analysis.bins.columns import binomial_share, deviance
from analysis.bins.scope import Scope
from analysis.experience.averaging import Averaging, Weighed
from analysis.experience.cells import ISSUE_YEAR, Cells, combinations
from analysis.experience.events import PASSING_YEARS
from analysis.experience.model import Family, Fit, Model, Term, shared_out
from analysis.experience.screening import OLD_AGE, Screening
from analysis.experience.shapes import BEND, CELL, LEVEL, LINKED, SMOOTH, SPIKE, STEP, TREND, Shapes
from analysis.inputs.policies.rate_table import RateTable
from analysis.results import Answer
from schemas.roles import Public

KEEP, RESCALE, RESHAPE, NEW = "keep", "rescale", "reshape", "new"
# Before the claims are seen, the level of a basis is taken to be typically this far out. So the level
# has a credibility of one half with 100 claims.
TYPICAL_MISS = 0.1
VARIES, INTERACTION = "varies", "interaction"
# How the false-alarm rate is shared out. Plain explanations have most, so they enter most easily.
SHARES = {TREND: 0.55, STEP: 0.1, BEND: 0.05, SPIKE: 0.05, CELL: 0.05, VARIES: 0.15, INTERACTION: 0.05}
# Only so many `by` factors may interact with each other direction, which bounds the work.
_MOST_INTERACTING = 4
_LONGEST_SPIKE = 8


@dataclass(frozen=True)
class Advice(Answer):
    advice: Annotated[str, Public(f"{KEEP}, {RESCALE} or {RESHAPE}")]
    scale: Annotated[float, Public("The factor to adopt for all policies, to two decimals")]
    credibility: Annotated[float, Public("The weight that the level of the experience is given, from 0 to 1")]
    blended_ratio: Annotated[float, Public("Actual over expected by lives, blended with 1 by that weight")]
    beyond_chance: Annotated[bool, Public("Whether the level differs from the basis’s by more than chance")]


@dataclass(frozen=True)
class Review:
    """`cells` are those that are judged. With no current basis, `basis` is the graduated base table."""

    scope: Scope
    basis: RateTable
    cells: Cells
    screening: Screening

    @cached_property
    def model(self) -> Model:
        fewest = max(self.scope.min_cell, 5) * self.scope.life_share.mean()
        return Model(self.cells, fewest)

    @cached_property
    def shapes(self) -> dict[str, Shapes]:
        """Of each direction that a table could go by. Amounts are numbers, unless the basis has labels."""
        labelled = "amount" in self.basis.keys and self.basis.cells["amount"].dtype.kind != "f"
        return {
            name: Shapes.of(self.cells, name)
            for name, each in self.cells.directions.items()
            if len(each) > 1 and (each.key != "amount" or bool(each.labels) == labelled)
        }

    def latest(self, name: str) -> int:
        """The last band that has experience."""
        return int(self.cells.bands[name].max())

    @cached_property
    def _one_way(self) -> dict[str, dict[str, np.ndarray]]:
        """By direction and kind."""
        found = {}
        for name, shapes in self.shapes.items():
            edges = shapes.direction.edges
            if shapes.direction.labels:
                found[name] = {LEVEL: shapes.levels()}
            elif name == "calendar":
                # What passes, and what is too recent to trust, was for the screening to find.
                settled = shapes.edges[edges[shapes.edges] <= edges[self.latest(name)] - PASSING_YEARS]
                changed = np.flatnonzero(np.isin(edges, np.round(self.screening.changes, 9)))
                steps = np.union1d(settled, changed)
                found[name] = {TREND: shapes.trends(), STEP: shapes.steps(steps), BEND: shapes.bends(settled)}
            else:
                is_old = (edges >= OLD_AGE) & (name == "age" and self.screening.is_mortality)
                spikes = shapes.spikes(min(_LONGEST_SPIKE, len(edges) // 3), int(np.count_nonzero(~is_old)))
                bends = np.vstack([shapes.bends(), shapes.bells()])
                found[name] = {TREND: shapes.trends(), STEP: shapes.steps(), BEND: bends, SPIKE: spikes}
        return found

    def _families(self, fit: Fit) -> Iterator[Family]:
        one_way, used = self._one_way, {name for term in fit.terms for name in term.parts}
        for name, kinds in one_way.items():
            # New terms of sale start on a date, so by year of issue it is the step that is plain.
            groups = {LEVEL: TREND} | ({STEP: TREND, TREND: STEP} if name == ISSUE_YEAR else {})
            yield from (Family(groups.get(kind, kind), kind, name, kinds[kind]) for kind in kinds)
        labelled = sorted((name for name in one_way if LEVEL in one_way[name]), key=lambda n: n not in used)
        for name, partner in permutations([n for n in one_way if n not in labelled[_MOST_INTERACTING:]], 2):
            # Such a pair is duration and year of issue over again, and could not be carried forward.
            if "calendar" in (name, partner) and {name, partner} < LINKED:
                continue
            # An effect that has been found is far likelier to vary than two unknown ones are to interact.
            known = np.array([term.parts[partner] for term in fit.terms if [*term.parts] == [partner]])
            for kind, shapes in one_way[name].items():
                if kind != BEND:
                    yield Family(INTERACTION, kind, name, shapes, partner, self._broad[partner])
                if kind != SPIKE:
                    yield Family(VARIES, kind, name, shapes, partner, known)

    def _offers(self, fit: Fit) -> tuple[list[Family], list[Term]]:
        smooth = {name for term in fit.terms if term.kind in SMOOTH for name in term.parts}
        offered = [
            each
            for each in self._families(fit)
            if each.kind not in SMOOTH or not {*smooth, each.direction, each.partner} >= LINKED
        ]
        return shared_out(self.scope.settings.false_alarm, SHARES, offered), self._worst_cell(fit)

    @cached_property
    def _broad(self) -> dict[str, np.ndarray]:
        return {name: shapes.broad() for name, shapes in self.shapes.items()}

    @cached_property
    def _basis_bands(self) -> dict[str, np.ndarray]:
        """For each direction that the basis goes by, the basis's band that each of its bands lies in."""
        found, cells = {}, self.basis.cells
        for name, shapes in self.shapes.items():
            each = shapes.direction
            if each.key in cells and not each.labels and not self.basis.has_ultimate:
                found[name] = np.searchsorted(np.unique(cells[each.key]), each.edges + 1e-6)
            elif each.key in cells:
                found[name] = np.arange(len(each))
        return found

    @cached_property
    def _basis_cells(self) -> tuple[np.ndarray, np.ndarray]:
        codes = [band[self.cells.bands[name]] for name, band in self._basis_bands.items()]
        return combinations(
            codes, [band.max() + 1 for band in self._basis_bands.values()], len(self.cells.sums)
        )

    def _worst_cell(self, fit: Fit) -> list[Term]:
        """The one rate of the basis that misses most, as a mistyped one does, if it is beyond chance."""
        if not self._basis_bands:
            return []
        (cell, example), model = self._basis_cells, self.model
        claims = np.bincount(cell, model.claims)
        fitted = np.bincount(cell, model.expected * fit.of_cells())
        tested = np.maximum(claims, fitted) >= model.fewest_claims
        gain = deviance(claims, fitted) * tested
        penalty = chdtri(1, self.scope.settings.false_alarm * SHARES[CELL] / len(fitted))
        worst = example[gain.argmax()]
        parts = {n: 1.0 * (band == band[self.cells.bands[n][worst]]) for n, band in self._basis_bands.items()}
        return [Term(CELL, parts, penalty)] if gain.max() > penalty / 2 else []

    @cached_property
    def found(self) -> Fit:
        """The terms that are beyond chance. A new table's own slope needs no evidence, so it has no penalty.

        It was graduated before any factor was known. Left out, it would pass for drift and year of issue.
        """
        own = [] if self.scope.experience.basis else [key for key in self.basis.keys if key in self.shapes]
        slopes = [Term(TREND, {key: line}) for key in own for line in self.shapes[key].trends()[:1]]
        return self.model.search(self._offers, slopes)

    @cached_property
    def _averaging(self) -> Averaging:
        rivals = [each for each in self._offers(self.found)[0] if not each.partner and each.kind != SPIKE]
        return Averaging(self.model, self.found, rivals, bool(self.scope.experience.basis))

    def weighed(self, most: int) -> list[Weighed]:
        """The level, then the terms of up to `most` drivers. There are none unless the shape is wrong."""
        settings, has_entered = self.scope.settings, any(term.penalty for term in self.found.terms)
        is_wrong = has_entered or self._averaging.p_value() < settings.false_alarm
        return self._averaging.weighed(settings.materiality, most if is_wrong else 0)

    def level(self) -> Advice:
        """The advice if the shape fits."""
        settings, claims, expected = self.scope.settings, self.model.claims.sum(), self.model.expected.sum()
        volume, sums = max(claims, expected), self.cells.sums
        # Where claims swing, a few years tell little of the usual level, however many claims they have.
        credibility = volume / (volume + (1 + volume * self.screening.swing_variance) / TYPICAL_MISS**2)
        binomial = binomial_share(sums["variance"].sum(), sums["expected"].sum())
        blended = max(round(1 + credibility * (claims / expected - 1), 2), 0.01)

        def differs_from(level: float) -> bool:
            p_value = chdtrc(1, abs(deviance(claims, level * expected)) / binomial)
            return bool(volume >= self.model.fewest_claims and p_value < settings.false_alarm)

        # Faults in the data that are too small to be found can move the level by half the materiality.
        is_clear = differs_from(1 + np.sign(claims - expected) * settings.materiality / 2)
        changes = is_clear and abs(blended - 1) > settings.materiality + 1e-9
        advice, scale = (RESCALE, blended) if changes else (KEEP, 1.0)
        return Advice(advice, scale, round(credibility, 2), blended, differs_from(1))
