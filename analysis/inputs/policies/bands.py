"""Band labels as people type them, down a table's side or across its top: 20-24, <20, Year 3, Ult 6+."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from analysis.errors import StudyError
from schemas.fields import fold

_FILLERS = (
    "policy pol py year years yr yrs y duration durations dur d t q qx x rate lapse select sel "
    "age ages aged issue issued entry at and or than to of completed"
)
# Every way of writing a comparison becomes one sign.
_SIGNS = {
    "+": "plus up upwards onward onwards from since ≥ >=",
    ">": "over above more after beyond older later greater higher thereafter subsequent renewal",
    "<": "under below less before younger earlier pre upto ≤ <=",
    "-": "– — − ‐ .. through",
}
_WORDS = {word: sign for sign, words in _SIGNS.items() for word in words.split()}
_WORDS |= {word: str(at) for at, word in enumerate(["first", "second", "third", "fourth", "fifth"], 1)}
_TOKEN = re.compile(r"(\d+(?:\.\d+)?)(k\b|m\b|st|nd|rd|th)?|([<>]=?|\.\.|[^\W\d_]+|[^\s._:&$£€()])")


class Band(NamedTuple):
    """NaN stands for an edge that the label leaves to the neighbouring bands."""

    low: float
    high: float
    # "Over 80" and "under 20" leave their own figure out.
    is_strict: bool = False
    is_ultimate: bool = False


def read_band(label: str) -> Band | None:
    """None unless every word of the label is understood."""
    with suppress(ValueError):
        return Band(float(label), float(label)) if np.isfinite(float(label)) else None
    text = re.sub(r"^\[([\d.]+), ?([\d.]+)\)$", r"\1-\2", fold(label)).replace("up to", "upto")
    text = re.sub(r"(?<=\d)[, ](?=\d{3}(?!\d))", "", text)
    if re.match(r"(q[ _]?)?ult", text):
        start = re.search(r"(\d+) ?\+", text)
        return Band(float(start[1]) if start else np.nan, np.inf, is_ultimate=True)
    shape, numbers = "", []
    for digits, unit, word in _TOKEN.findall(text):
        if (word := digits or _WORDS.get(word, word))[0].isdecimal():
            numbers.append(float(word) * {"k": 1e3, "m": 1e6}.get(unit, 1))
        shape += "N" if word[0].isdecimal() else "" if word in _FILLERS.split() else word
    if shape == "N" or (re.fullmatch(r"\+?N-?<?N", shape) and numbers[0] <= numbers[1]):
        # "1 and 2" is a range too, but "1 and 5" is none.
        return None if " and " in text and numbers[-1] > numbers[0] + 1 else Band(numbers[0], numbers[-1])
    if shape in ("N+", "N>", "N-", ">N") or (shape == "+N" and "+" not in text):
        return Band(numbers[0], np.inf, is_strict=shape == ">N")
    if shape in ("<N", "<-N", "N<"):
        return Band(np.nan, numbers[0], is_strict=shape != "N<" and not re.search("≤|<=|upto", text))
    return Band(np.nan, np.inf) if shape == ">" else None


def lower_edges(bands: dict[str, Band], lowest: float, place: str) -> dict[str, float]:
    """A band that is open below starts at `lowest`. Each range must end where another band starts."""
    closed = [band for band in bands.values() if band.high < np.inf]
    starts = {band.low for band in closed}
    # In 20-25, 25-30 a band stops short of its upper figure. In 20-24, 25-29 it includes it.
    ends = {band.high for band in closed if band.low != band.high and not band.is_strict}
    step = 0 if ends & starts and not {end + 1 for end in ends - starts} & starts else 1
    edges = {label: band.low for label, band in bands.items()}
    for label, band in bands.items():
        if np.isnan(band.low) and band.high < np.inf:
            edges[label] = lowest
        elif np.isnan(band.low):
            edges[label] = max((other.high for other in closed), default=lowest - 1) + step
        elif band.is_strict and any(other.high == band.low for other in closed):
            edges[label] += step
    for label, band in bands.items():
        is_range = band.low != band.high < np.inf
        gaps = [edge - band.high for edge in edges.values() if edge > edges[label]] if is_range else []
        if gaps and not any(0 <= gap <= 1 for gap in gaps):
            raise StudyError(f"{place}: no band starts where '{label}' ends. Mend the gap or the overlap.")
    return edges
