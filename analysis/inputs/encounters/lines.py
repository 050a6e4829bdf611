"""Rows that share an encounter id: duplicates, reversals and claim lines."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.inputs.encounters.lookup import fingerprints
from analysis.inputs.encounters.tally import text_array
from analysis.inputs.ledger import UNITS, Ledger, exact_sum
from analysis.inputs.rows import reject_rows
from analysis.inputs.values.cells import Plan
from schemas.fields import fold

_TEXTS = dict.fromkeys(["encounter_id", "member_id", "service_category"], pa.string())
_NUMBERS = dict.fromkeys(["units", "row", "part", "key"], pa.int64())
LINE_SCHEMA = pa.schema(_TEXTS | _NUMBERS | {"service_date": pa.date32()})
_REMEDY = (
    "If these are lines of one claim, set line_amounts: sum (each line has its own amount) "
    "or once (the claim's total is repeated on every line)."
)
LOOKS_LIKE_LINES = f"is on several rows that differ. {_REMEDY}"
_NOT_ONE_AMOUNT = (
    "differs between the lines of one encounter. line_amounts: once needs one amount a claim; "
    "use where to read the other claims with line_amounts: sum."
)
# Money added by summing an amount that every line of its claim repeats.
SUMMED_REPEATS = "summed repeats"


def as_lines(frame: pd.DataFrame, part: int) -> pd.DataFrame:
    """Clean rows, with the number of their file and a hash of their id, which is quicker to sort by."""
    key = fingerprints(text_array(frame["encounter_id"]))
    return frame.assign(part=np.int32(part), key=key)[LINE_SCHEMA.names]


def whole_encounters(sorted_frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Re-cuts a stream sorted by key so that no encounter spans two frames."""
    held = None
    for frame in sorted_frames:
        frame = frame if held is None else pd.concat([held, frame], ignore_index=True)
        if len(frame):
            cut = frame["key"].searchsorted(frame["key"].iloc[-1])
            held = frame[cut:]
            if cut:
                yield frame[:cut]
    if held is not None:
        yield held


def _split(group: np.ndarray, *columns: pd.Series | np.ndarray) -> np.ndarray:
    """Numbers the groups afresh, so that the rows of each agree in these columns."""
    for column in columns:
        codes, distinct = pd.factorize(column)
        group = pd.factorize(group * len(distinct) + codes)[0] if len(distinct) > 1 else group
    return group


def _variants(text: pd.Series, run: np.ndarray) -> np.ndarray:
    """Codes that tell texts apart within a run. Few runs hold two, and neighbours are quick to compare."""
    changes = np.append(False, (text.array[1:] != text.array[:-1]) & (run[1:] == run[:-1]))
    codes, mixed = np.zeros(len(run), int), _any(changes, run)
    codes[mixed] = pd.factorize(text[mixed])[0]
    return codes


def _any(flags: np.ndarray, group: np.ndarray) -> np.ndarray:
    return (np.bincount(group, flags) > 0)[group]


def _varies(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    one_of_them = np.empty(len(values), values.dtype)
    one_of_them[group] = values
    return _any(values != one_of_them[group], group)


def roll_up(lines: pd.DataFrame, plans: list[Plan], ledger: Ledger) -> pd.DataFrame:
    """One row an encounter, from lines sorted by key. Invalid and merged rows go to the ledger."""
    lines = lines.reset_index(drop=True).astype({"service_category": "category"})
    part, units = lines["part"].to_numpy(), lines["units"].to_numpy()
    entry = np.array([plan.entry for plan in plans])[part]
    rule = np.array([plan.source.line_amounts or "" for plan in plans])
    unset, once = (rule == "")[part], (rule == "once")[part]
    keys = lines["key"].to_numpy()
    run = np.cumsum(np.append(False, keys[1:] != keys[:-1]))
    identity, member = _split(run, _variants(lines["encounter_id"], run)), _variants(lines["member_id"], run)
    category = pd.factorize(lines["service_category"].map(fold))[0]
    claim = _split(identity, member)
    # Separate sources, such as medical and pharmacy, may number their encounters independently.
    claim = _split(claim, np.where(_varies(entry, claim) & _varies(category, claim), entry, -1))
    valid = np.ones(len(lines), bool)

    def reject(invalid: np.ndarray, column: str, reason: str) -> None:
        if (invalid & valid).any():
            rows = lines[invalid & valid]
            reject_rows(ledger, plans, rows.assign(allowed=rows["units"] / UNITS), column, reason)
            valid[invalid] = False

    reject(_varies(member, _split(identity, entry)), "encounter_id", "is used for more than one member")
    plain = unset & ~_any(units < 0, claim)
    if plain.any() or _varies(part, claim).any():
        copy = _split(claim, lines["service_date"], category, units)
        in_files = np.lexsort([lines["row"], part])
        first = in_files[np.unique(copy[in_files], return_index=True)[1]][copy]
        is_copy = (first != np.arange(len(lines))) & (plain | (part != part[first]))
        reject(is_copy, "encounter_id", f"repeats an earlier row. {_REMEDY}")
        reject(plain & (np.bincount(claim, valid)[claim] > 1), "encounter_id", LOOKS_LIKE_LINES)
    if once.any():
        signs = np.sign(units) * valid
        uneven = _any(signs > 0, claim) & _any(signs < 0, claim) & (np.bincount(claim, signs)[claim] != 0)
        differs = _any(_varies(units * valid, _split(claim, signs)), claim)
        reject(once & (uneven | differs), "allowed", _NOT_ONE_AMOUNT)
    return _merge(lines[valid], claim[valid], once[valid], ledger) if valid.any() else lines[valid]


def _merge(lines: pd.DataFrame, claim: np.ndarray, once: np.ndarray, ledger: Ledger) -> pd.DataFrame:
    """The earliest date, the category of the largest line, and the net amount."""
    order = np.argsort(claim, kind="stable")
    starts = np.flatnonzero(np.diff(claim[order], prepend=-1))
    ends = np.append(starts[1:], len(order)) - 1
    units, once = lines["units"].to_numpy()[order], once[order][ends]
    low, high, total = (each.reduceat(units, starts) for each in (np.minimum, np.maximum, np.add))
    categories = lines["service_category"].array
    categories = categories.reorder_categories(sorted(categories.categories))
    largest = np.where(units == np.repeat(high, ends - starts + 1), categories.codes[order], -1)
    category = pd.Categorical.from_codes(np.maximum.reduceat(largest, starts), categories.categories)
    net = np.where(once, np.maximum(high, 0) + np.minimum(low, 0), total)
    further = "Further lines of an encounter"
    ledger.rows[further] += len(lines) - len(starts)
    ledger.quantity[further] += exact_sum(total - net)
    ledger.flags[SUMMED_REPEATS] += exact_sum((total - high)[~once & (low == high)])
    cancelled = (net == 0) & (low < 0)
    ledger.count("Reversed in full", net[cancelled])
    dates = np.minimum.reduceat(lines["service_date"].to_numpy()[order], starts)
    merged = lines.iloc[order[ends]].assign(units=net, service_date=dates, service_category=category)
    return merged[~cancelled]
