"""The exact place and shape of one term, with the rest of the model held as it is."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, xlogy

from analysis.binning.graduation.axes import Axis
from analysis.binning.graduation.terms import BELL, BOX, COMB, DECAY, Shape, outline

# Minus the log chance of each kind of term, before seeing the claims.
KIND_PRICE = {BOX: 1.2, BELL: 1.4, DECAY: 2.0, COMB: 2.3}
RIVALS = 24
# Widths are tried on a ladder of this ratio, and all are as likely across this many powers of e.
_RUNG, _WIDTHS = 1.14, 3.5
_LEAST_RATIO = 0.025


class Options(NamedTuple):
    """Shapes of one kind, without their ratios."""

    kind: str
    first: np.ndarray
    second: np.ndarray
    price: np.ndarray


def _options(
    kind: str, first: np.ndarray, second: np.ndarray, price: np.ndarray, kept: np.ndarray
) -> Options:
    first, second, price, kept = np.broadcast_arrays(first, second, price + KIND_PRICE[kind], kept)
    return Options(kind, first[kept], second[kept], price[kept])


def combs(axis: Axis) -> Options:
    """Stretches of up to half a year, with the same edges in every year."""
    start = np.ceil(axis.edges[0])
    # The year with the fewest cells has only edges that every year has.
    years = [axis.edges[(axis.edges > at) & (axis.edges <= at + 1)] - at for at in start + np.arange(2)]
    phases = min(years, key=len) if axis.factor != "age" and axis.span >= 3 else np.empty(0)
    phases = np.union1d(phases[:: len(phases) // 24 + 1], phases[[0, -2, -1]] if len(phases) > 3 else [])
    first, second = phases[:, None] - 1, phases[:, None] - 1 + (phases - phases[:, None]) % 1
    # Most such patterns begin or end at the turn of the year.
    turn = (np.abs(first) < 0.02) | (np.abs(second) < 0.02)
    price = np.log(max(len(phases), 1)) * np.where(turn, 1, 2)
    return _options(
        COMB, first, second, price, (second > first) & (second - first < 0.51) & (len(phases) > 3)
    )


def _near(axis: Axis, at: float, reach: float) -> np.ndarray:
    """The numbers of the edges round `at`: the closest few, then a sample of those within reach."""
    edge = axis.nearest_edge(at)
    further = np.flatnonzero(np.abs(axis.edges - axis.edges[edge]) <= reach)
    closest = np.arange(edge - 5, edge + 6).clip(0, len(axis))
    sample = further[:: len(further) // 12 + 1]
    return np.unique(np.concatenate([closest, sample, further[axis.multiples(1)[further]]]))


def _neighbours(axis: Axis, shape: Shape) -> list[Options]:
    """Boxes, bells and decays that cover about the same stretch as `shape`."""
    if shape.kind == COMB:
        return [combs(axis)]
    low, high = np.clip(stretch(shape), axis.edges[0], axis.edges[-1])
    length = max(high - low, axis.widths[axis.cell(low)] / 2)
    first, last = (_near(axis, at, min(length / 2, axis.span / 8)) for at in (low, high))
    price = axis.box_price[first[:, None], last]
    found = [_options(BOX, axis.open_edges[first, None], axis.open_edges[last], price, price < 100)]

    ladder, rung_price = _RUNG ** np.arange(-6, 7), np.log(_WIDTHS / np.log(_RUNG))
    cell = axis.widths[axis.cell((low + high) / 2)]
    widths = length / 1.665 * ladder
    gap = length / 20
    centres = (low + high) / 2 + gap * np.arange(-7, 8)[:, None]
    inside = (
        (centres > axis.edges[0]) & (centres < axis.edges[-1]) & (widths > cell) & (widths < axis.span / 4)
    )
    found.append(_options(BELL, centres, widths, np.log(axis.span / gap) + rung_price, inside))

    times, starts = length / 0.693 * _RUNG**-2 * ladder, first[first < len(axis), None]
    # What wears off mostly starts at the very beginning, as selection does.
    price = rung_price - np.log(np.where(starts == 0, 0.5, axis.edge_chance[starts] / 2))
    found.append(_options(DECAY, axis.edges[starts], times, price, (times > cell) & (times < axis.span / 3)))
    return found


def stretch(shape: Shape) -> tuple[float, float]:
    """Where it is above half its height."""
    if shape.kind == BELL:
        return shape.first - 0.8326 * shape.second, shape.first + 0.8326 * shape.second
    return shape.first, shape.first + 0.693 * shape.second if shape.kind == DECAY else shape.second


def _fitted(options: Options, axis: Axis, claims: np.ndarray, expected: np.ndarray) -> list[np.ndarray]:
    """Each option's best ratio, and the log likelihood that it gains."""
    if options.kind == BOX:
        first, last = (np.searchsorted(axis.middle, at) for at in (options.first, options.second))
        actual, wanted = (np.append(0, values.cumsum()) for values in (claims, expected))
        actual, wanted = actual[last] - actual[first], wanted[last] - wanted[first]
        ratio = np.maximum((actual + 0.5) / (wanted + 0.5), _LEAST_RATIO)
        return [ratio, xlogy(actual, ratio) - (ratio - 1) * wanted]
    outlines = outline(options.kind, options.first[:, None], options.second[:, None], axis.middle)
    wanted = outlines @ expected
    used = (claims > 0) & (outlines.max(axis=0, initial=0) > 1e-5)
    outlines, claims = outlines[:, used], claims[used]
    # Half a claim, both seen and expected at the peak, keeps the ratio off zero and infinity.
    ratio = np.maximum((outlines @ claims + 0.5) / (wanted + 0.5), _LEAST_RATIO)
    for _ in range(0 if options.kind == COMB else 4):
        share = outlines / (1 + (ratio[:, None] - 1) * outlines)
        seen, bend = share @ claims + 0.5 / ratio, share**2 @ claims + 0.5 / ratio**2
        # Newton's method on 1 / seen, which is nearly a straight line in the ratio.
        ratio = np.maximum(
            ratio + seen / bend * (seen / (wanted + 0.5) - 1), np.maximum(ratio / 5, _LEAST_RATIO)
        )
    return [ratio, np.log1p((ratio[:, None] - 1) * outlines) @ claims - (ratio - 1) * wanted]


class Placed(NamedTuple):
    shape: Shape
    price: float
    rivals: tuple[tuple[float, Shape], ...]


def place(
    axis: Axis, shape: Shape, claims: np.ndarray, expected: np.ndarray, only_boxes: bool = False
) -> Placed:
    """The likeliest shape near `shape`, given claims by cell and those expected without the term."""
    kinds = [each for each in _neighbours(axis, shape)[: 1 if only_boxes else None] if len(each.price)]
    ratio, gain = (np.concatenate(each) for each in zip(*(_fitted(k, axis, claims, expected) for k in kinds)))
    first, second, price = (np.concatenate(each) for each in list(zip(*kinds))[1:])
    kind = np.repeat(np.arange(len(kinds)), [len(each.price) for each in kinds])
    # A spike stays a spike.
    support = np.where((ratio - 1) * (shape.ratio - 1) > 0, gain, -1e3) - price
    total = logsumexp(support)
    chance = np.exp(support - total)

    def numbered(n: int) -> Shape:
        height = float(ratio[n]) if abs(ratio[n] - 1) > 1e-3 else 1.001
        return Shape(kinds[kind[n]].kind, float(first[n]), float(second[n]), height)

    best = int(np.where(kind == np.bincount(kind, chance).argmax(), support, -np.inf).argmax())
    drawn = np.searchsorted(chance.cumsum(), (np.arange(RIVALS) + 0.5) / RIVALS)
    rivals = tuple(
        (float(times / RIVALS), numbered(n)) for n, times in zip(*np.unique(drawn, return_counts=True))
    )
    return Placed(numbered(best), float(max(gain[best] - total, 0)), rivals)


def place_band(axis: Axis, claims: np.ndarray, expected: np.ndarray, ratio: float) -> tuple[float, float]:
    """The likeliest stretch of `axis` to confine a term to, given the claims under the term, by cell."""
    actual, wanted = (np.append(0, values.cumsum()) for values in (claims, expected))
    actual, wanted = ((values - values[:, None]).clip(0) + 0.5 for values in (actual, wanted))
    gain = actual * np.log(actual / wanted) - actual + wanted
    support = np.where((actual - wanted) * (ratio - 1) > 0, gain, 0) - axis.box_price
    first, last = np.unravel_index(support.argmax(), support.shape)
    return float(axis.open_edges[first]), float(axis.open_edges[last])
