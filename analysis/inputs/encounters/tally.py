"""The three steps from files to totals, and the default engine, which streams them on this machine.

Lines are read; each claim's lines are rolled up to an encounter; each member's encounters are added up.
An engine only brings the right rows together between the steps.
"""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.errors import StudyError
from analysis.inputs.encounters.lines import REVERSED, as_encounters, changes, own_id_reversals
from analysis.inputs.encounters.members import FILTERED_OUT, UNKNOWN_MEMBER, Members
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import MAX_CATEGORIES, Totals, YearTally, add_up_year
from analysis.inputs.files.formats import coalesced
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import OUTSIDE, Ledger, to_units
from analysis.inputs.rows import all_batches, clean, reject_rows, with_columns
from analysis.inputs.values import flat, hash_ids, matcher, refuse_lost_zeros
from analysis.parallel import ordered_map
from analysis.progress import advance
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold

LABEL = pa.dictionary(pa.int32(), pa.large_string())
PAYMENT_KEYS = ["category", "service_month", "paid_date"]
PAID_LATER = "Paid after paid_through"
# Systems write dates outside these for "not yet paid".
_REAL_DATES = pd.Timestamp("1901-01-01"), pd.Timestamp("2199-12-31")
# In an earlier year, a code that matches no category still adds to cost, under this label.
_UNMAPPED = ""
_UNMAPPED_CODE = 'matches none of the categories. Add it, or end them with Other: "*".'
# The days after the next year in which encounters are still counted, to see where the data ends.
_LATER_DAYS = 366
# Rows that wait are split into this many groups, and a thread holds one at a time.
_GROUPS = 64
# With more scattered claims than this, in the first batch or in all, every line waits.
_MOST_AT_FIRST, _MOST_IN_ALL = 100, 2_000_000


@dataclass
class Tally:
    """What the steps have found, in one batch or in the whole book."""

    ledger: Ledger = field(default_factory=Ledger)
    # Encounters by category as it is spelt, in the profile year and the next.
    spellings: Counter[str] = field(default_factory=Counter)
    later_daily: np.ndarray = field(default_factory=lambda: np.zeros(_LATER_DAYS, np.int64))
    # Units by PAYMENT_KEYS.
    payments: list[pd.DataFrame] = field(default_factory=list)
    # A batch has totals. In the book they are merged into years.
    totals: list[Totals] = field(default_factory=list)
    years: dict[Period, YearTally] = field(default_factory=dict)

    def merge(self, other: "Tally") -> None:
        self.ledger.merge(other.ledger)
        self.spellings += other.spellings
        self.later_daily += other.later_daily
        for totals in other.totals:
            self.years[totals.period].add(totals)
        self.payments += other.payments
        if len(self.payments) > 16:
            self.payments = [total_payments(pd.concat(self.payments))]
        if len({fold(label) for label in self.spellings}) > MAX_CATEGORIES:
            raise StudyError(
                f"encounters: service_category has more than {MAX_CATEGORIES} values, such as "
                f"{', '.join(sorted(self.spellings)[:4])}. Distances mean little over so many. Group the "
                'codes with categories in study.yml, such as  categories: {Inpatient: ["11*"], Other: "*"}'
            )


def total_payments(payments: pd.DataFrame) -> pd.DataFrame:
    return payments.groupby(PAYMENT_KEYS, dropna=False, sort=False, as_index=False)["units"].sum()


class Lookup:
    """The position of a hash in a list, or -1. Threads may share one."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes, self.index = hashes, pd.Index(hashes)
        # pandas builds its table at the first look, with no lock.
        self.index.get_indexer_for(hashes[:1])
        # A guess from a hash's last bits is right nine times in ten, and is quicker than asking pandas.
        self.mask = 2 ** (4 * len(hashes)).bit_length() - 1
        self.guesses = np.zeros(self.mask + 1, np.int32)
        self.guesses[hashes & self.mask] = np.arange(len(hashes))

    def find(self, hashes: np.ndarray) -> np.ndarray:
        found = self.guesses.take(hashes & self.mask)
        wrong = np.flatnonzero(self.hashes.take(found) != hashes)
        found[wrong] = self.index.get_indexer(hashes[wrong])
        return found


class Steps:
    """`years` run from the earliest to the one after the profile year. Threads and Spark tasks share one."""

    def __init__(
        self, parts: list[Part], members: Members, years: list[Period], settings: ArchetypeSettings
    ) -> None:
        self.parts = [replace(part, files=[]) for part in parts]
        self.years, self.whole = years, Period(years[0].start, 12 * len(years))
        self.paid_through, self.listed = settings.paid_through, len(members.table)
        self.ids = Lookup(np.append(members.listed, members.filtered_out))
        if not self.ids.index.is_unique:
            raise StudyError("members: by a rare chance, two ids have one hash. Add a prefix to the ids.")
        self.mappings = [
            {}
            if "service_category" in part.source.constants
            else part.source.categories or settings.categories
            for part in parts
        ]
        self.names: dict[tuple[int, str], str] = {}
        optional = {"version": pa.float64(), "line_number": pa.float64(), "paid_date": pa.timestamp("s")}
        fields = {name: kind for name, kind in optional.items() if any(name in p.positions for p in parts)}
        if any(part.source.line_amounts for part in parts):
            fields["blank"] = pa.bool_()
        fields |= dict.fromkeys(["encounter_id", "member_id"], pa.large_string())
        fields |= {"service_category": LABEL, "service_date": pa.timestamp("s"), "part": pa.int32()}
        # `key` is a hash of the id, which is quicker to sort by.
        self.lines = pa.schema(fields | dict.fromkeys(["units", "row", "key"], pa.int64()))
        # `member` is a position in the list, and `day` counts from the start of the first year.
        placed = {"member": pa.int32(), "day": pa.int16(), "category": LABEL, "units": pa.int64()}
        self.encounters = pa.schema(placed | {name: fields[name] for name in fields.keys() & {"paid_date"}})

    def new_book(self) -> Tally:
        return Tally(years={period: YearTally(period, self.listed) for period in self.years})

    def read(self, part: int, cells: pa.Table, tally: Tally) -> pd.DataFrame:
        """The valid lines of one batch of a file."""
        lines = clean(self.parts[part], cells, tally.ledger, lambda frame: to_units(frame["allowed"]))
        keys = hash_ids(lines["encounter_id"])
        lines = with_columns(lines, part=np.full(len(lines), part, np.int32), key=keys)
        if "blank" in self.lines.names:
            lines["blank"] = lines["allowed"].isna()
        for name in {"version", "line_number"} & set(self.lines.names):
            lines[name] = lines[name].fillna(-np.inf) if name in lines else -np.inf
        if "paid_date" in self.lines.names:
            paid = lines.get("paid_date", pd.Series(pd.NaT, lines.index, "datetime64[s]"))
            lines["paid_date"] = paid = paid.where(paid.between(*_REAL_DATES))
            if self.paid_through and (later := paid > pd.Timestamp(self.paid_through)).any():
                tally.ledger.count(PAID_LATER, lines[later])
                lines = lines[~later]
        return lines[self.lines.names]

    def roll_up(self, lines: pd.DataFrame, tally: Tally) -> pd.DataFrame:
        """The encounters that the study uses. The lines of one key must all be here, and stand together."""
        ledger, start, days = tally.ledger, self.whole.start, len(self.whole.month_of_day)
        table, payments = as_encounters(lines, self.parts, ledger)
        seconds = table["service_date"].to_numpy("datetime64[s]").view(np.int64)
        day = (seconds // 86_400).astype(np.int32) - (start - date(1970, 1, 1)).days
        member, category = self.ids.find(hash_ids(table["member_id"])), self._categories(table)
        listed, unmapped = (member >= 0) & (member < self.listed), np.asarray(category == _UNMAPPED)
        studied = (day >= (self.years[-2].start - start).days) & (day < days)
        kept = listed & (day >= 0) & (day < days) & ~(unmapped & studied)
        codes, times = pc.value_counts(category.codes[kept & studied]).flatten()
        tally.spellings.update(dict(zip(category.categories[codes.to_numpy()], times.to_pylist())))
        later = day[(day >= days) & (day < days + _LATER_DAYS)]
        tally.later_daily += np.bincount(later - days, minlength=_LATER_DAYS)
        if payments is not None:
            payments = payments[kept[payments["encounter"]]]
            own = payments["encounter"].to_numpy()
            month = self.whole.month_starts[self.whole.month_of_day[day[own]]]
            tally.payments.append(
                total_payments(payments.assign(category=category[own], service_month=month))
            )
        placed = with_columns(table.filter(["units", "paid_date"]), member=member, day=day, category=category)
        if kept.all():
            return placed
        ledger.count(OUTSIDE, table[~kept & ~studied])
        ledger.count(FILTERED_OUT, table[studied & (member >= self.listed)])
        reject_rows(ledger, self.parts, table[studied & (member < 0)], "member_id", UNKNOWN_MEMBER)
        reject_rows(
            ledger, self.parts, table[studied & unmapped & listed], "service_category", _UNMAPPED_CODE
        )
        return placed[kept]

    def _categories(self, table: pd.DataFrame) -> pd.Categorical:
        codes = table["service_category"].array
        if not any(self.mappings):
            return codes
        which, pairs = pd.factorize(codes.codes.astype(int) * len(self.parts) + table["part"].to_numpy())
        code, part = np.divmod(pairs, len(self.parts))
        return pd.Categorical(list(map(self._category, part.tolist(), codes.categories[code]))).take(which)

    def _category(self, part: int, code: str) -> str:
        if (mapping := self.mappings[part]) and (part, code) not in self.names:
            named = [each for name, codes in mapping.items() for each in (name, *codes)]
            refuse_lost_zeros(f"{self.parts[part].name}, column service_category", [code], named)
            fits = (name for name, codes in mapping.items() if matcher([name, *codes])(code))
            self.names[part, code] = next(fits, _UNMAPPED)
        return self.names.get((part, code), code)

    def add_up(self, encounters: pd.DataFrame, tally: Tally) -> None:
        """These must be all the encounters of a stretch of the member list."""
        labels = encounters["category"].array
        folded = pd.Categorical([fold(label) for label in labels.categories]).take(labels.codes)
        encounters = encounters.assign(category=folded)
        if len(cancelled := own_id_reversals(encounters)):
            tally.ledger.add(REVERSED, len(cancelled), 0, self.ids.hashes[cancelled["member"]])
            encounters = encounters.drop(cancelled.index)
        day = encounters["day"].to_numpy()
        for period in self.years:
            start, end = ((edge - self.whole.start).days for edge in (period.start, period.end))
            if len(rows := np.flatnonzero((day >= start) & (day < end))):
                tally.totals.append(add_up_year(period, encounters.take(rows).assign(day=day[rows] - start)))


def as_batch(rows: pd.DataFrame, schema: pa.Schema) -> pa.RecordBatch:
    """Rows in the form in which they wait on disk, or travel between executors."""
    return pa.record_batch([flat(pa.array(rows[each.name])).cast(each.type) for each in schema], schema)


def as_frame(rows: pa.Table) -> pd.DataFrame:
    return rows.to_pandas(split_blocks=True, use_threads=False)


class Scratch(ExitStack):
    """Rows that wait on disk. The file has no name, so it is not left behind however the run ends."""

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__()
        self.schema, self.lock = schema, threading.Lock()
        self.file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # Where each batch starts, and its length. A batch is an Arrow stream with a piece for every group.
        self.places: list[tuple[int, int]] = []

    def add(self, rows: pd.DataFrame, key: pd.Series | np.ndarray) -> None:
        """Rows with one `key` come back together."""
        group = pa.array(np.asarray(key).astype(np.uint8) & _GROUPS - 1)
        batch = as_batch(rows, self.schema).take(order := pc.sort_indices(group))
        edges = np.searchsorted(group.take(order), np.arange(_GROUPS + 1, dtype=np.uint8))
        with self.lock:
            place = self.file.tell()
            with pa.ipc.new_stream(self.file, self.schema) as writer:
                for start, end in pairwise(edges):
                    writer.write(batch[start:end])
            self.places.append((place, self.file.tell() - place))

    def tables(self) -> Iterator[pa.Table]:
        """A group at a time, or several if they are small."""
        file = pa.PythonFile(self.file, "r")
        streams = [pa.ipc.open_stream(file.get_stream(*place)) for place in self.places]
        return coalesced(map(pa.Table.from_batches, zip(*streams)))


class _Scattered(Exception):
    """Some claims' lines do not stand together. Its argument is their keys, or None if there are many."""


def _repeated(keys: pd.Series | pa.ChunkedArray) -> np.ndarray:
    ordered = np.sort(keys)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def _one_pass(parts: list[Part], steps: Steps, scattered: Lookup | None) -> Tally:
    """Claims are rolled up as they pass, but those with `scattered` keys wait on disk. With None, all do."""
    is_first = scattered is not None and not len(scattered.hashes)

    def roll_up(lines: pd.DataFrame, tally: Tally) -> Tally:
        if is_first:
            starts = changes(lines["key"])
            claims = lines[["key"]] if starts.all() else lines[["key"]][starts]
            # A file in no order shows it in its first batch.
            if not seen.places and len(_repeated(claims["key"])) > _MOST_AT_FIRST:
                raise _Scattered(None)
            seen.add(claims, claims["key"])
        placed = steps.roll_up(lines, tally)
        encounters.add(placed, placed["member"].to_numpy() // (steps.listed // _GROUPS + 1))
        return tally

    def read(job: tuple[int, pa.Table]) -> Tally:
        lines = steps.read(*job, tally := Tally())
        starts = np.flatnonzero(changes(lines["key"]))
        if scattered is None or len(starts) < 3:
            waiting.add(lines, lines["key"])
            return tally
        # The first and last claims may go on in other batches, so they wait in any case.
        ready, rest = lines[starts[1] : starts[-1]], [lines[: starts[1]], lines[starts[-1] :]]
        if not is_first:
            waits = scattered.find(ready["key"].to_numpy()) >= 0
            ready, rest = ready[~waits], [*rest, ready[waits]]
        waiting.add(held := pd.concat(rest), held["key"])
        return roll_up(ready, tally)

    def roll_up_waiting(lines: pa.Table) -> Tally:
        return roll_up(as_frame(lines.take(np.argsort(lines["key"]))), Tally())

    def add_up(rows: pa.Table) -> Tally:
        steps.add_up(as_frame(rows), tally := Tally())
        return tally

    book, keys = steps.new_book(), pa.schema({"key": pa.int64()})
    with Scratch(steps.lines) as waiting, Scratch(steps.encounters) as encounters, Scratch(keys) as seen:
        for tally in ordered_map(read, all_batches(parts)):
            book.merge(tally)
            advance(f"{book.ledger.seen.total():,} rows")
        for tally in ordered_map(roll_up_waiting, waiting.tables()):
            book.merge(tally)
        if twice := list(filter(len, ordered_map(_repeated, (each["key"] for each in seen.tables())))):
            is_few = sum(map(len, twice)) <= _MOST_IN_ALL
            raise _Scattered(Lookup(np.unique(np.concatenate(twice))) if is_few else None)
        for tally in ordered_map(add_up, encounters.tables()):
            book.merge(tally)
    return book


def tally_locally(parts: list[Part], steps: Steps) -> Tally:
    """One pass if each claim's lines stand together, and otherwise two."""
    try:
        try:
            return _one_pass(parts, steps, Lookup(np.empty(0, np.int64)))
        except _Scattered as found:
            (scattered,) = found.args
        return _one_pass(parts, steps, scattered)
    except OSError as error:
        # The inputs' own failures are StudyErrors by now.
        raise StudyError(
            f"encounters: scratch files could not be written ({error.strerror or error}). "
            "Free some space, or set the environment variable TMPDIR to a folder that has more."
        ) from None
