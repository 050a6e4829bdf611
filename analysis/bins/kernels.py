"""The loops that NumPy cannot express, compiled once and cached."""

import numpy as np
from numba import njit

_LEAF_LINES = 24
# For each piece of a line: its nearest site, where it begins, and that site's squared distance off the line.
Pieces = tuple[np.ndarray, np.ndarray, np.ndarray]


@njit(cache=True, nogil=True)
def _envelope(sites: np.ndarray, candidates: np.ndarray, line: tuple, found: Pieces) -> int:
    """Cuts one line into pieces by nearest site, and returns their number.

    Sites are (along, u, v), sorted by `along`. Their squared distances from a point on the line are
    parabolas of equal curvature, so each takes over from the one before at a single crossing.
    """
    (low, high, u, v), (owner, begins, offset), pieces = line, found, 0
    for site in candidates:
        along, across = sites[site, 0], (sites[site, 1] - u) ** 2 + (sites[site, 2] - v) ** 2
        crossing = low
        while pieces:
            before = sites[owner[pieces - 1], 0]
            if along > before:
                crossing = 0.5 * (along + before + (across - offset[pieces - 1]) / (along - before))
            else:
                crossing = low if across < offset[pieces - 1] else high
            if crossing > begins[pieces - 1]:
                break
            pieces -= 1
            crossing = low
        if crossing < high:
            owner[pieces], begins[pieces], offset[pieces] = site, crossing, across
            pieces += 1
    begins[pieces] = high
    return pieces


@njit(cache=True, nogil=True)
def _survivors(sites: np.ndarray, candidates: np.ndarray, box: np.ndarray, found: Pieces) -> np.ndarray:
    """The sites that can be nearest somewhere in a box of lines. `box` has rows (low, high) for along, u, v.

    Moving off the box's centre line changes one site's lead over another by a known amount at most,
    so a site that trails the centre line's winner by more than that, all the way along, is out.
    """
    u, v = (box[1, 0] + box[1, 1]) / 2, (box[2, 0] + box[2, 1]) / 2
    wide_u, wide_v = box[1, 1] - box[1, 0], box[2, 1] - box[2, 0]
    pieces = _envelope(sites, candidates, (box[0, 0], box[0, 1], u, v), found)
    (owner, begins, offset), reach = found, 0.0
    for site in owner[:pieces]:
        reach = max(reach, wide_u * abs(sites[site, 1] - u) + wide_v * abs(sites[site, 2] - v))
    kept, count, closest = np.empty_like(candidates), 0, 0
    for site in candidates:
        along, own_u, own_v = sites[site, 0], sites[site, 1], sites[site, 2]
        across = (own_u - u) ** 2 + (own_v - v) ** 2
        most = reach + wide_u * abs(own_u - u) + wide_v * abs(own_v - v) + 1e-12
        while closest < pieces and sites[owner[closest], 0] < along:
            closest += 1
        survives = False
        # The site trails by least at this boundary, and by more with every piece away from it.
        for way in (1, -1):
            piece = closest if way == 1 else closest - 1
            while 0 <= piece < pieces and not survives:
                rival, at = owner[piece], begins[piece if way == 1 else piece + 1]
                trails = (at - along) ** 2 + across - (at - sites[rival, 0]) ** 2 - offset[piece]
                if trails > most:
                    break
                change = wide_u * abs(own_u - sites[rival, 1]) + wide_v * abs(own_v - sites[rival, 2])
                survives = trails <= change + 1e-12
                piece += way
        if survives:
            kept[count] = site
            count += 1
    return kept[:count]


@njit(cache=True, nogil=True)
def walk(
    sites: np.ndarray, lines: np.ndarray, first_segment: np.ndarray, order: np.ndarray,
    segments: np.ndarray, weights: np.ndarray, site_rates: np.ndarray,
    exposure: np.ndarray, expected: np.ndarray,
) -> None:  # fmt: skip
    """Adds each segment's length, times its weights, to the `exposure` of the sites nearest to it.

    `lines` has rows (from, to, u, v), and line i holds segments first_segment[i] to first_segment[i + 1].
    The lines in `order` are halved again and again, each half keeping only the sites that can matter to it.
    Given `site_rates`, it also writes each segment's integral of them to `expected`.
    """
    found = np.empty(len(sites), np.int64), np.empty(len(sites) + 1), np.empty(len(sites))
    owner, begins, _ = found
    change, integral = np.zeros((len(sites), weights.shape[1])), np.zeros(len(sites) + 1)
    box = np.empty((3, 2))
    stack = [(0, len(order), np.arange(len(sites)))]
    while stack:
        first, last, candidates = stack.pop()
        box[:, 0], box[:, 1] = np.inf, -np.inf
        for line in order[first:last]:
            for axis in range(3):
                box[axis, 0] = min(box[axis, 0], lines[line, axis + 1 if axis else 0])
                box[axis, 1] = max(box[axis, 1], lines[line, axis + 1])
        candidates = _survivors(sites, candidates, box, found)
        axis = 1 if box[1, 1] - box[1, 0] >= box[2, 1] - box[2, 0] else 2
        split = first
        if last - first > _LEAF_LINES:
            for at in range(first, last):
                if lines[order[at], axis + 1] < (box[axis, 0] + box[axis, 1]) / 2:
                    order[at], order[split] = order[split], order[at]
                    split += 1
        if first < split < last:
            stack.append((first, split, candidates))
            stack.append((split, last, candidates))
            continue
        for line in order[first:last]:
            low, high, u, v = lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3]
            pieces = _envelope(sites, candidates, (low, high, u, v), found)
            breaks = begins[1:pieces]
            for piece in range(pieces if len(site_rates) else 0):
                length = begins[piece + 1] - begins[piece]
                integral[piece + 1] = integral[piece] + site_rates[owner[piece]] * length
            # A segment counts as everything up to its end, less everything up to its start.
            for segment in range(first_segment[line], first_segment[line + 1]):
                for side in range(2):
                    sign, piece = 2.0 * side - 1, np.searchsorted(breaks, segments[segment, side], "right")
                    part = segments[segment, side] - begins[piece]
                    for channel in range(weights.shape[1]):
                        exposure[owner[piece], channel] += sign * part * weights[segment, channel]
                        change[piece, channel] -= sign * weights[segment, channel]
                    if len(site_rates):
                        expected[segment] += sign * (integral[piece] + part * site_rates[owner[piece]])
            for channel in range(weights.shape[1]):
                present = 0.0
                for piece in range(pieces):
                    present += change[piece, channel]
                    change[piece, channel] = 0
                    exposure[owner[piece], channel] += present * (begins[piece + 1] - begins[piece])


@njit(cache=True, nogil=True, inline="always")
def bands_at(first: np.ndarray, second: np.ndarray, third: np.ndarray, origin: tuple, at: float) -> tuple:
    """The band of each of three factors that a spell is in at a duration."""
    return (
        np.searchsorted(first, origin[0] + at, "right"),
        np.searchsorted(second, origin[1] + at, "right"),
        np.searchsorted(third, origin[2] + at, "right"),
    )


@njit(cache=True, nogil=True, inline="always")
def leaves_cell(ends: tuple, stop: float, tolerance: float) -> tuple:
    """Given when a spell's three bands end: when it leaves its cell, and which of them it leaves."""
    until = min(ends[0], ends[1], ends[2])
    if until > stop - tolerance:
        until = stop
    return until, (ends[0] <= until + tolerance, ends[1] <= until + tolerance, ends[2] <= until + tolerance)


@njit(cache=True, nogil=True)
def cross_grid(
    origin: np.ndarray, start: np.ndarray, stop: np.ndarray, weight: np.ndarray, group: np.ndarray,
    edges: np.ndarray, tolerance: float, table: np.ndarray,
) -> None:  # fmt: skip
    """Adds exposure, and a count of spells, to each cell that a spell crosses.

    `edges` has a row for each of three factors, from -inf and padded with inf. `table` is (group, first,
    second, third, 3). Along the third factor a spell marks only its two ends, whatever it crosses: the part
    of each end cell, and a change in the weight that crosses whole cells and in the count of spells.
    """
    first, second, third = edges[0, 1:], edges[1, 1:], edges[2, 1:]
    for spell in range(len(start)):
        now, a, b, c = start[spell], origin[spell, 0], origin[spell, 1], origin[spell, 2]
        i, j, k = bands_at(first, second, third, (a, b, c), now + tolerance)
        own, size = group[spell], weight[spell]
        while now < stop[spell]:
            until, crossed = leaves_cell((first[i] - a, second[j] - b, np.inf), stop[spell], tolerance)
            last = max(np.searchsorted(third, c + until - tolerance), k)
            if last == k:
                table[own, i, j, k, 0] += size * (until - now)
            else:
                table[own, i, j, k, 0] += size * (third[k] - c - now)
                table[own, i, j, last, 0] += size * (until - third[last - 1] + c)
                table[own, i, j, k + 1, 1] += size
                table[own, i, j, last, 1] -= size
            table[own, i, j, k, 2] += 1
            table[own, i, j, last + 1, 2] -= 1
            now, i, j, k = (
                until,
                i + crossed[0],
                j + crossed[1],
                last + (third[last] - c <= until + tolerance),
            )
