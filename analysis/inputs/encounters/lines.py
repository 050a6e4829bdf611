"""From a file's cells to claim lines, and from lines to one row an encounter."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.encounters.adjustments import Claims, is_numbered, settle
from analysis.inputs.files.formats import flat
from analysis.inputs.ledger import Ledger, exact_sum
from analysis.inputs.values.cells import clean, money, with_columns
from analysis.inputs.values.plan import Plan
from analysis.inputs.values.text import hash_ids

FURTHER_LINES = "Further lines of a claim, whose amounts are in its total below"
REPEATED_TOTALS = "Lines that only repeat their claim's total, which counts once"
PAID_LATER = "Paid after paid_through"
LABEL = pa.dictionary(pa.int32(), pa.large_string())
# Money added by summing an amount that every line of its claim repeats.
SUMMED_REPEATS = "summed repeats"
# Systems write dates outside these for "not yet paid".
_REAL_DATES = pd.Timestamp("1901-01-01"), pd.Timestamp("2199-12-31")
_ROW_BITS = 40
# Of a month's claims whose lines differ in amount: the share, and the number, that may have every line twice.
_DOUBLED_SHARE, _DOUBLED_CLAIMS = 0.25, 10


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
        fields = dict.fromkeys(["encounter_id", "member_id"], pa.large_string())
        fields |= {"service_category": LABEL, "service_date": pa.timestamp("s"), "part": pa.int32()}
        fields |= dict.fromkeys(["units", "row", "key"], pa.int64())
        optional = {"version": pa.float64(), "line_number": pa.float64(), "paid_date": pa.timestamp("s")}
        for name, kind in optional.items():
            if any(name in plan.positions for plan in self.plans):
                fields[name] = kind
        if any(plan.source.line_amounts for plan in self.plans):
            fields["blank"] = pa.bool_()
        return pa.schema(fields)

    def read(self, part: int, cells: pa.Table, ledger: Ledger) -> pd.DataFrame:
        """The valid lines of one batch of a file."""
        frame = clean(self.plans[part], cells, ledger, money)
        frame = with_columns(
            frame, part=np.full(len(frame), part, np.int32), key=hash_ids(frame["encounter_id"])
        )
        if "blank" in self.schema.names:
            frame["blank"] = frame["allowed"].isna()
        for name in {"version", "line_number"} & set(self.schema.names):
            frame[name] = frame[name].fillna(-np.inf) if name in frame else -np.inf
        if "paid_date" in self.schema.names:
            paid = frame.get("paid_date", pd.Series(pd.NaT, frame.index, "datetime64[s]"))
            frame["paid_date"] = paid = paid.where(paid.between(*_REAL_DATES))
            if self.paid_through and (later := paid > pd.Timestamp(self.paid_through)).any():
                ledger.count(PAID_LATER, frame[later])
                frame = frame[~later]
        return frame[self.schema.names]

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


def as_batch(rows: pd.DataFrame, schema: pa.Schema) -> pa.RecordBatch:
    """Rows in the form in which they wait on disk, or travel between executors."""
    return pa.record_batch([flat(pa.array(rows[field.name])).cast(field.type) for field in schema], schema)


def as_frame(rows: pa.Table) -> pd.DataFrame:
    return rows.to_pandas(split_blocks=True, use_threads=False)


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
    sizes, repeated = np.bincount(claim), total != net
    members = lines["member_id"].array.take(line)
    people = hash_ids(members)
    for fate, chosen in ((REPEATED_TOTALS, repeated), (FURTHER_LINES, ~repeated & (sizes > 1))):
        ledger.add(fate, int((sizes - 1) @ chosen), exact_sum((total - net)[chosen]), people[chosen])
    ledger.flags[SUMMED_REPEATS] += exact_sum((net - high) * (low == high))
    first_day = each(np.minimum, lines["service_date"].to_numpy().view(np.int64)).view("M8[s]")
    itemised = (low != high) & ~once[line] & ~is_numbered(lines)[line]
    # Equal amounts cancel in pairs under "exclusive or".
    doubled = itemised & (each(np.bitwise_xor, units) == 0)
    ledger.itemised += _by_month(first_day[itemised])
    ledger.doubled += _by_month(first_day[doubled])
    labels = lines["service_category"].array
    labels = labels.reorder_categories(sorted(labels.categories))
    # A reversal under its own id must come to the same category as its bill.
    largest = units == np.where(high > 0, high, low)[claim]
    # Messages point to the last line.
    place = each(np.maximum, lines["part"].to_numpy(int) << _ROW_BITS | lines["row"].to_numpy())
    table = {
        "member_id": members,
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
        # As a number, a blank date is the lowest.
        table["paid_date"] = each(np.maximum, lines["paid_date"].to_numpy().view(np.int64)).view("M8[s]")
        payments = lines[["paid_date"]].assign(units=paid, encounter=claim)
    return Encounters(pd.DataFrame(table, copy=False), payments)


def _first_payments(claims: Claims, once: np.ndarray) -> pd.Series:
    """A claim that was billed again dates from its first payment, or it would look slow to arrive."""
    paid = claims.lines["paid_date"]
    rows = (once | claims.any(claims.undone)) & (claims.standing | claims.undone)
    return paid.mask(rows, paid[rows].groupby(claims.claim[rows]).transform("min")) if rows.any() else paid


def _by_month(dates: np.ndarray) -> Counter[str]:
    days = pd.Series(dates).value_counts()
    return Counter(days.groupby(days.index.to_numpy("datetime64[M]").astype(str)).sum().to_dict())


def refuse_double_loads(ledger: Ledger) -> None:
    """One claim can have each of its lines twice, as a return trip does. Much of a month's claims cannot."""
    months = [
        month
        for month, count in sorted(ledger.doubled.items())
        if count > max(_DOUBLED_CLAIMS, _DOUBLED_SHARE * ledger.itemised[month])
    ]
    if months:
        raise StudyError(
            f"encounters: {sum(ledger.doubled[month] for month in months):,} claims dated in "
            f"{' to '.join(sorted({months[0], months[-1]}))} have every line twice, so they look loaded "
            "twice. Remove the second load from the file, leave it out with where, or map line_number."
        )
