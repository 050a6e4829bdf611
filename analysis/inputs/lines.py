"""Rows that share an encounter id: duplicates, reversals and claim lines."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from analysis.inputs.cells import Plan
from analysis.inputs.ledger import Ledger, exact_sum
from analysis.inputs.rows import reject_rows

LINE_COLUMNS = ["encounter_id", "member_id", "service_date", "service_category", "units", "row", "part"]
_REMEDY = (
    "If these are lines of one claim, set line_amounts: sum (each line has its own amount) "
    "or once (the claim's total is repeated on every line)."
)
LOOKS_LIKE_LINES = f"is on several rows that differ. {_REMEDY}"
# Money added by summing an amount that every line of its claim repeats.
SUMMED_REPEATS = "summed repeats"


def whole_encounters(sorted_frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Re-cuts a stream sorted by encounter id so that no id spans two frames."""
    held = None
    for frame in sorted_frames:
        frame = frame if held is None else pd.concat([held, frame], ignore_index=True)
        if len(frame):
            last = frame["encounter_id"] == frame["encounter_id"].iloc[-1]
            held = frame[last]
            if not last.all():
                yield frame[~last]
    if held is not None:
        yield held


def _codes(*columns: pd.Series | np.ndarray) -> np.ndarray:
    """A number for each distinct combination."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        combined = pd.factorize(combined * len(distinct) + codes)[0]
    return combined


def _any(flags: np.ndarray, group: np.ndarray) -> np.ndarray:
    return (np.bincount(group, flags) > 0)[group]


def _varies(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    one_of_them = np.empty(len(values), values.dtype)
    one_of_them[group] = values
    return _any(values != one_of_them[group], group)


def roll_up(lines: pd.DataFrame, plans: list[Plan], ledger: Ledger) -> pd.DataFrame:
    """One row an encounter. Invalid rows and the lines merged away go to the ledger."""
    lines = lines.sort_values(["part", "row"], ignore_index=True)
    part, units = lines["part"].to_numpy(), lines["units"].to_numpy()
    entry = np.array([plan.entry for plan in plans])[part]
    rule = np.array([plan.source.line_amounts or "" for plan in plans])[part]
    identity, member = _codes(lines["encounter_id"]), _codes(lines["member_id"])
    category = _codes(lines["service_category"].astype("category").map(str.casefold))
    claim = _codes(identity, member)
    # Separate sources, such as medical and pharmacy, may number their encounters independently.
    claim = _codes(claim, np.where(_varies(entry, claim) & _varies(category, claim), entry, -1))

    valid = np.ones(len(lines), bool)

    def reject(invalid: np.ndarray, column: str, reason: str) -> None:
        rows = lines[invalid & valid]
        reject_rows(ledger, plans, rows.assign(allowed=rows["units"] / 1e6), column, reason)
        valid[invalid] = False

    reject(_varies(member, _codes(identity, entry)), "encounter_id", "is used for more than one member")
    copy = _codes(claim, lines["service_date"], category, units)
    first = np.unique(copy, return_index=True)[1][copy]
    plain = (rule == "") & ~_any(units < 0, claim)
    is_copy = first != np.arange(len(lines))
    reject(is_copy & (plain | (part != part[first])), "encounter_id", f"repeats an earlier row. {_REMEDY}")
    reject(plain & (np.bincount(claim, valid)[claim] > 1), "encounter_id", LOOKS_LIKE_LINES)
    signs = np.sign(units) * valid
    uneven = _any(signs > 0, claim) & _any(signs < 0, claim) & (np.bincount(claim, signs)[claim] != 0)
    differs = _any(_varies(units * valid, _codes(claim, signs)), claim)
    reject(
        (rule == "once") & (differs | uneven),
        "allowed",
        "differs between the lines of one encounter. line_amounts: once needs one amount a claim; "
        "use where to read the other claims with line_amounts: sum.",
    )
    return _merge(lines[valid], claim[valid], rule[valid] == "once", ledger) if valid.any() else lines[valid]


def _merge(lines: pd.DataFrame, claim: np.ndarray, once: np.ndarray, ledger: Ledger) -> pd.DataFrame:
    """The earliest date, the category of the largest line, and the net amount."""
    order = np.lexsort([pd.factorize(lines["service_category"], sort=True)[0], lines["units"], claim])
    starts = np.flatnonzero(np.diff(claim[order], prepend=-1))
    ends = np.append(starts[1:], len(order)) - 1
    units, once = lines["units"].to_numpy()[order], once[order][ends]
    low, high, total = units[starts], units[ends], np.add.reduceat(units, starts)
    net = np.where(once, np.maximum(high, 0) + np.minimum(low, 0), total)
    further = "Further lines of an encounter"
    ledger.rows[further] += len(lines) - len(starts)
    ledger.quantity[further] += exact_sum(total - net)
    ledger.flags[SUMMED_REPEATS] += exact_sum((total - high)[~once & (low == high)])
    cancelled = (net == 0) & (low < 0)
    ledger.count("Reversed in full", net[cancelled])
    dates = np.minimum.reduceat(lines["service_date"].to_numpy()[order], starts)
    return lines.iloc[order[ends]].assign(units=net, service_date=dates)[~cancelled]
