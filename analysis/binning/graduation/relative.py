"""For a graduation against a basis: is actual over expected one flat level, or does it have a shape?"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from analysis.binning.graduation.book import Book
from analysis.binning.graduation.cells import Part
from analysis.binning.graduation.describe import Along
from analysis.binning.graduation.fitting import Fit, regress
from analysis.binning.graduation.smooth import FIRST_WAVE, SLOPE, Block

_GENTLE = [SLOPE, FIRST_WAVE, FIRST_WAVE + 1, FIRST_WAVE + 2]


def _factors_of(part: Part) -> set[str]:
    return set(part.functions) if isinstance(part, Block) else {part.factor, *part.scope}  # type: ignore[attr-defined]


def _score_chance(null: Fit, functions: dict[str, list[int]]) -> float:
    """The score test of some columns that `null` lacks."""
    block = Block("test", functions, np.ones(len(next(iter(functions.values())))))
    design, size = null.cells.design([block, *null.variances, *null.terms]), len(block.sizes)
    information = design.information(null.expected)
    mimicked = null.whitened(information[:size, size:])
    values, vectors = np.linalg.eigh(information[:size, :size] - mimicked @ mimicked.T)
    score = vectors.T @ design.loads(null.cells.claims - null.expected).sum(axis=0)[:size]
    seen = values > 1e-3
    return float(chdtrc(seen.sum(), (score[seen] ** 2 / values[seen]).sum())) if seen.any() else 1.0


def _spread(log_rate: np.ndarray, claims: np.ndarray) -> float:
    weights = claims + 1e-300
    return float(
        np.sqrt(np.average((log_rate - np.average(log_rate, weights=weights)) ** 2, weights=weights))
    )


def _relativity_spread(book: Book, name: str) -> float:
    if name not in book.by:
        return 0.0
    levels = book.groups[name].cat.codes.to_numpy()[book.spells.claim]
    return float(np.log(book.by[name].relativities)[levels].std())


def departure(book: Book, fit: Fit) -> float:
    """The standard deviation of the log rate over the claims, leaving out what depends on the date."""
    parts = [part for part in [*fit.variances, *fit.terms] if "calendar" not in _factors_of(part)]
    spreads = [
        _spread(fit.effect(parts), fit.expected),
        *(_relativity_spread(book, name) for name in book.by),
    ]
    return float(np.linalg.norm(spreads))


def shape_table(book: Book, fit: Fit, along: list[Along]) -> pd.DataFrame:
    """A row for each factor and `by` factor: the chance of such a shape if it were flat, and its size."""
    dated = {block: v for block, v in fit.variances.items() if _factors_of(block) <= {"calendar"}}
    events = [term for term in fit.terms if "calendar" in _factors_of(term)]
    flat = {"calendar": regress(fit.cells, {b: v for b, v in dated.items() if not b.functions}, [], {})}
    chances = {}
    for each in along:
        null = flat.get(each.factor) or regress(fit.cells, dated, events, fit.coefficients)
        tests = [{each.factor: [SLOPE]}, {each.factor: _GENTLE}]
        if each.factor == "age" and "duration" in book.axes:
            tests.append({"age": _GENTLE[:2] * 2, "duration": sorted(_GENTLE[:2] * 2)})
        sharp = [c for f, c in each.chances.items() if each.factor == "calendar" or "calendar" not in f.scope]
        found = [*(_score_chance(null, test) for test in tests), min(sharp, default=1.0)]
        chances[each.factor] = min(min(found) * len(tests), 1)
    rows = []
    for name, chance in (chances | book.by_chances).items():
        own = [p for p in [*fit.variances, *fit.terms] if name in _factors_of(p)]
        own = [p for p in own if name == "calendar" or "calendar" not in _factors_of(p)]
        rows.append(
            (name, chance, np.hypot(_spread(fit.effect(own), fit.expected), _relativity_spread(book, name)))
        )
    return pd.DataFrame(rows, columns=["part", "chance", "spread"])
