"""From a file's cells to claim lines, and from lines to one row an encounter."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.inputs.encounters.adjustments import settle
from analysis.inputs.encounters.claims import Claims
from analysis.inputs.encounters.double_loads import count_doubled
from analysis.inputs.encounters.lookup import fingerprints
from analysis.inputs.files.stored_types import flat
from analysis.inputs.ledger import Ledger, exact_sum
from analysis.inputs.values.cells import clean, money, with_columns
from analysis.inputs.values.plan import Plan

FURTHER_LINES, PAID_LATER = "Further lines of an encounter", "Paid after paid_through"
# Money added by summing an amount that every line of its claim repeats.
SUMMED_REPEATS = "summed repeats"
# Systems write dates outside these for "not yet paid".
_REAL_DATES = pd.Timestamp("1901-01-01"), pd.Timestamp("2199-12-31")
_ROW_BITS = 40


@dataclass(frozen=True)
class Encounters:
    """One row an encounter. Each payment names its `encounter` by position; None without paid dates."""

    table: pd.DataFrame
    payments: pd.DataFrame | None


@dataclass(frozen=True)
class LineReader:
    plans: list[Plan]
    paid_through: date | None

    @cached_property
    def schema(self) -> pa.Schema:
        """What a line carries. `key` is a hash of the id, which is quicker to sort by."""
        fields = dict.fromkeys(["encounter_id", "member_id", "service_category"], pa.large_string())
        fields |= {"service_date": pa.timestamp("s"), "part": pa.int32()}
        fields |= dict.fromkeys(["units", "row", "key"], pa.int64())
        for name, kind in (("version", pa.float64()), ("paid_date", pa.timestamp("s"))):
            if any(name in plan.positions for plan in self.plans):
                fields[name] = kind
        if any(plan.source.line_amounts for plan in self.plans):
            fields["blank"] = pa.bool_()
        return pa.schema(fields)

    def read(self, part: int, cells: pa.Table, ledger: Ledger) -> pd.DataFrame:
        """The valid lines of one batch of a file."""
        frame = clean(self.plans[part], cells, ledger, money)
        frame = with_columns(
            frame, part=np.full(len(frame), part, np.int32), key=fingerprints(frame["encounter_id"])
        )
        if "blank" in self.schema.names:
            frame["blank"] = frame["allowed"].isna()
        if "version" in self.schema.names:
            frame["version"] = frame["version"].fillna(-np.inf) if "version" in frame else -np.inf
        if "paid_date" in self.schema.names:
            paid = frame.get("paid_date", pd.Series(pd.NaT, frame.index, "datetime64[s]"))
            frame["paid_date"] = paid = paid.where(paid.between(*_REAL_DATES))
            if self.paid_through and (later := paid > pd.Timestamp(self.paid_through)).any():
                ledger.count(PAID_LATER, frame["units"][later].to_numpy())
                frame = frame[~later]
        return frame[self.schema.names]

    def as_batch(self, lines: pd.DataFrame) -> pa.RecordBatch:
        """Lines in the form in which they wait on disk, or travel between executors."""
        columns = [flat(pa.array(lines[name])).cast(kind) for name, kind in zip(lines, self.schema.types)]
        return pa.record_batch(columns, self.schema)

    def roll_up(self, lines: pd.DataFrame, ledger: Ledger) -> Encounters:
        """The lines of one key must stand together. Invalid and merged rows go to the ledger."""
        keys = lines["key"].to_numpy()
        if (keys[1:] == keys[:-1]).any() or ("blank" in lines and lines["blank"].any()):
            claims = Claims(lines, self.plans, ledger)
            settle(claims)
            return _merge(claims)
        if "paid_date" not in lines:
            return Encounters(lines, None)
        return Encounters(lines, lines[["paid_date", "units"]].assign(encounter=np.arange(len(lines))))


def as_frame(lines: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """The reverse of `as_batch`."""
    return lines.to_pandas(categories=["service_category"], split_blocks=True, use_threads=False)


def _by_claim(how: np.ufunc, values: np.ndarray, claim: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Combines each claim's values, as by their sum or the least. `line` is any one line of each."""
    result = np.zeros(len(line), values.dtype) if how.identity == 0 else values[line]
    how.at(result, claim, values)
    return result


def _merge(claims: Claims) -> Encounters:
    """The earliest date, the category of the largest line, and the net amount."""
    lines, claim, ledger = claims.lines, claims.claim, claims.ledger
    once = claims.any(claims.under("once") & claims.standing)
    if "paid_date" in lines:
        lines = lines.assign(paid_date=_first_payments(claims, once))
    if not claims.standing.all() or claims.count > np.count_nonzero(~claims.follows):
        lines = lines.drop(columns=["encounter_id", "key"])[claims.standing]
        once, claim = once[claims.standing], claim[claims.standing]
        # Numbered afresh, with no gaps.
        claim = np.cumsum(np.bincount(claim) > 0)[claim] - 1
    line = np.empty(claim.max(initial=-1) + 1, int)
    line[claim] = np.arange(len(claim))

    def each(how: np.ufunc, values: np.ndarray) -> np.ndarray:
        return _by_claim(how, values, claim, line)

    units = lines["units"].to_numpy()
    low, high, total = each(np.minimum, units), each(np.maximum, units), each(np.add, units)
    net = np.where(once[line], np.maximum(high, 0) + np.minimum(low, 0), total)
    ledger.rows[FURTHER_LINES] += len(lines) - len(line)
    ledger.quantity[FURTHER_LINES] += exact_sum(total - net)
    ledger.flags[SUMMED_REPEATS] += exact_sum((net - high) * (low == high))
    first_day = each(np.minimum, lines["service_date"].to_numpy().view(np.int64)).view("M8[s]")
    itemised = (low != high) & ~once[line]
    # Equal amounts cancel in pairs under "exclusive or".
    count_doubled(ledger, first_day[itemised], each(np.bitwise_xor, units)[itemised] == 0)
    labels = lines["service_category"].array
    labels = labels.reorder_categories(sorted(labels.categories))
    # A reversal under its own id must come to the same category as its bill.
    largest = units == np.where(high > 0, high, low)[claim]
    # Messages point to the last line.
    place = each(np.maximum, lines["part"].to_numpy(int) << _ROW_BITS | lines["row"].to_numpy())
    table = {
        "member_id": lines["member_id"].array.take(line),
        "service_date": first_day,
        "service_category": pd.Categorical.from_codes(
            each(np.maximum, labels.codes * largest), dtype=labels.dtype
        ),
        "units": net,
        "part": place >> _ROW_BITS,
        "row": place & 2**_ROW_BITS - 1,
    }
    payments = None
    if "paid_date" in lines:
        paid = units * ~once
        paid[line] += net * once[line]
        payments = lines[["paid_date"]].assign(units=paid, encounter=claim)
    return Encounters(pd.DataFrame(table, copy=False), payments)


def _first_payments(claims: Claims, once: np.ndarray) -> pd.Series:
    """A claim that was billed again dates from its first payment, or it would look slow to arrive."""
    paid = claims.lines["paid_date"]
    rows = (once | claims.any(claims.undone)) & (claims.standing | claims.undone)
    return paid.mask(rows, paid[rows].groupby(claims.claim[rows]).transform("min")) if rows.any() else paid
