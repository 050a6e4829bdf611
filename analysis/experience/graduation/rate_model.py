"""The graduated rate as plain numbers, and its value at any point."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.experience.graduation.terms import (
    Block,
    ByFactor,
    Classes,
    Curves,
    Functions,
    Shape,
    SharpTerm,
    Vintages,
)
from schemas.fields import fold

Points: TypeAlias = pd.DataFrame | Mapping[str, Any]
# JSON has no infinity.
_FAR = 1e9


@dataclass(frozen=True)
class Mix:
    """How the exposure divides between dates and segments, at each of some values of the first factor."""

    at: list[float]
    # The date and classes of each part, and its share at each value.
    places: dict[str, list[float]]
    shares: list[list[float]]


@dataclass(frozen=True)
class RateModel:
    """The log rate is the sum of the blocks' and the terms' columns, each times its coefficient."""

    functions: Functions
    by: dict[str, ByFactor]
    blocks: list[Block]
    terms: list[SharpTerm]
    coefficients: np.ndarray
    covariance: np.ndarray
    mix: Mix
    vintages: Vintages | None

    def rate(self, points: Points) -> np.ndarray:
        return self._evaluate(points, with_variance=False)[0]

    def predict(self, points: Points) -> pd.DataFrame:
        """With a 95% interval. A date or `by` factor that the points lack is averaged over the book."""
        rate, variance = self._evaluate(points, with_variance=True)
        margin = np.exp(1.96 * np.sqrt(variance))
        columns = {"graduated": rate, "graduated_lower": rate / margin, "graduated_upper": rate * margin}
        return pd.DataFrame(columns, index=points.index if isinstance(points, pd.DataFrame) else None)

    def _level_numbers(self, name: str, labels: Any) -> np.ndarray:
        codes, distinct = pd.factorize(pd.Series(labels, dtype=object).fillna("(blank)"))
        levels = self.by[name].levels
        known = {fold(level): n for n, level in enumerate(levels)} | {
            level: n for n, level in enumerate(levels)
        }
        numbers = [known.get(str(label), known.get(fold(str(label)), -1)) for label in distinct]
        if -1 in numbers:
            raise StudyError(
                f"The study has no {name} of '{distinct[numbers.index(-1)]}'. "
                f"Its levels are: {', '.join(levels[:30])}."
            )
        return np.array(numbers, int)[codes]

    def _evaluate(self, points: Points, with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
        factors = [name for name, each in self.functions.items() if isinstance(each, Curves)]
        needed = [name for name in factors if name not in self.mix.places or name in points]
        places = {name: np.asarray(points[name], float) for name in needed}
        relativity, variance = np.ones(len(places[factors[0]])), np.zeros(len(places[factors[0]]))
        for name in (name for name in self.by if name in points):
            factor, level = self.by[name], self._level_numbers(name, points[name])
            relativity *= np.array(factor.relativities)[level]
            variance += np.array(factor.variances)[level]
            if name in self.functions:
                places[name] = np.array(factor.classes, float)[level]
        if self.vintages and {"calendar", "duration"} <= {*points}:
            own, doubt = self.vintages.at(np.asarray(points["calendar"], float) - points["duration"])
            relativity, variance = relativity * own, variance + doubt
        rate = np.empty(len(relativity))
        for rows in (slice(at, at + 20_000) for at in range(0, len(rate), 20_000)):
            rate[rows], more = self._averaged({name: at[rows] for name, at in places.items()}, with_variance)
            variance[rows] += more
        return rate * relativity, variance

    def _columns(self, places: dict[str, np.ndarray], size: int) -> np.ndarray:
        """The part of each column that depends on these factors."""
        values = {name: self.functions[name].at(at) for name, at in places.items()}
        columns = [np.ones((size, len(block.sizes))) for block in self.blocks]
        for block, column in zip(self.blocks, columns):
            for name in (name for name in block.functions if name in places):
                column *= values[name][:, block.functions[name]]
        for term in self.terms:
            columns.append(np.prod([np.ones(size), *(term.along(*each) for each in places.items())], axis=0))
        return np.column_stack(columns)

    def _averaged(self, places: dict[str, np.ndarray], with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rate, averaged over whatever `places` lacks, and the variance of its log."""
        held = {
            n: np.clip(places[n], c.low + 1e-8, c.high)
            for n, c in self.functions.items()
            if n in places and isinstance(c, Curves)
        }
        places, lead = places | held, next(iter(held.values()))
        own = self._columns(places, len(lead))
        lacking = {name: np.array(at) for name, at in self.mix.places.items() if name not in places}
        shares = np.ones((len(lead), 1))
        if lacking:
            shares = np.column_stack([np.interp(lead, self.mix.at, each) for each in self.mix.shares])
        others = self._columns(lacking, shares.shape[1])
        parts = shares * np.exp((own * self.coefficients) @ others.T)
        rate = parts.sum(axis=1)
        if not with_variance:
            return rate, np.zeros(len(rate))
        slopes = own * (parts / rate[:, None] @ others)
        variance = ((slopes @ self.covariance) * slopes).sum(axis=1).clip(0)
        for term in (term for term in self.terms if term.factor in places):
            inside = [term.along(name, places[name]) for name in term.scope if name in places]
            variance += np.prod([term.doubt(places[term.factor]), *inside], axis=0)
        return rate, variance

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            if isinstance(value, list | tuple | np.ndarray):
                return [plain(item) for item in value]
            return float(min(max(value, -_FAR), _FAR)) if isinstance(value, float) else value

        return dict(plain(asdict(self)))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        def term(given: dict[str, Any]) -> SharpTerm:
            rivals = tuple((chance, Shape(*shape)) for chance, shape in given["rivals"])
            return replace(SharpTerm(**given), shape=Shape(*given["shape"]), rivals=rivals)

        return cls(
            {
                n: Curves(**each) if "low" in each else Classes(**each)
                for n, each in stored["functions"].items()
            },
            {name: ByFactor(**each) for name, each in stored["by"].items()},
            [Block(**each | {"sizes": np.array(each["sizes"])}) for each in stored["blocks"]],
            [term(each) for each in stored["terms"]],
            np.array(stored["coefficients"]),
            np.array(stored["covariance"]),
            Mix(**stored["mix"]),
            stored["vintages"] and Vintages(**stored["vintages"]),
        )
