"""A table and how to read it: which of its columns are ours, which rows are wanted, and in what formats."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pandera.pandas import DataFrameSchema

from analysis.errors import StudyError, gather
from analysis.inputs import values
from analysis.inputs.files.formats import FAULT, Kinds, NoRows, TableFile, UnusableColumn, coalesced
from analysis.inputs.files.paths import readable
from analysis.inputs.values import DateFormat, NumberFormat, as_labels, as_text, error_cells, key
from schemas.aliases import ALIASES, HINTS, listed, words
from schemas.basis import TableSource
from schemas.fields import did_you_mean
from schemas.source import Source
from schemas.tables import NEVER_THOUSANDS

MAX_COLUMNS = 2000
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_FOOTER_ROWS = 20
# Which of the optional columns a file must have, and which to read, given those that it has.
Needs = Callable[[set[str]], tuple[set[str], set[str]]]


class Rule(NamedTuple):
    """The cell at a position is one of some codes, or (if not `wanted`) is none of them."""

    at: int
    codes: list[str]
    wanted: bool = True


def holds(cells: pa.Table, rules: list[Rule]) -> np.ndarray:
    """The rows that break none of the rules. An error cell breaks none, and is refused later."""
    holding = np.ones(len(cells), bool)
    for at, codes, wanted in rules:
        labels = as_labels(cells[str(at)])
        # A blank has code -1, so it comes last.
        matches = np.array(list(map(values.matcher(codes), [*labels.categories, ""])))[labels.codes]
        holding &= (matches == wanted) | error_cells(labels)
    return holding


@dataclass(eq=False)
class Part:
    """A file, or the like files of one export, as one entry of the study reads it.

    Cells are named by their position in the header. A constant has a position below zero.
    """

    name: str
    entry: int
    source: Source
    schema: DataFrameSchema
    files: list[TableFile]
    header: list[str]
    positions: dict[str, list[int]]
    filters: list[Rule]
    negate: list[Rule]
    path: Path | None = None
    # The same for all the parts of one export.
    load: int = 0
    # The filters of entries that read the same cells before, and whether they read them alike.
    earlier: list[tuple[list[Rule], bool]] = field(default_factory=list)
    # Each entry's filters for this file, if this is the first of them.
    every_filter: list[list[Rule]] = field(default_factory=list)
    formats: dict[int, DateFormat | NumberFormat] = field(default_factory=dict)
    # The column, reason and row numbers of each failed check, where the whole input was checked at once.
    failures: list[tuple[str, str, np.ndarray]] | None = None

    def kind(self, column: str) -> str:
        return str(self.schema.columns[column].metadata["kind"])

    def place(self, at: int) -> str:
        heading = self.header[at].strip() if at >= 0 else list(self.source.constants)[-1 - at]
        return f"{self.name}, column {heading}"

    def spots(self, *kinds: str) -> dict[int, str]:
        """Our column at each position that is of one of these kinds."""
        return {at: ours for ours, ats in self.positions.items() if self.kind(ours) in kinds for at in ats}

    def columns_read(self) -> Kinds:
        rules = chain(self.filters, self.negate, *self.every_filter, *(rules for rules, _ in self.earlier))
        kinds = {rule.at: "label" for rule in rules}
        # A cell that serves twice is read for the use that asks more of it.
        for kind in ("label", "id", "date", "number", "money"):
            kinds |= {at: kind for at in self.spots(kind) if at >= 0}
        return dict(sorted(kinds.items()))

    def batches(self, kinds: Kinds | None = None) -> Iterator[pa.Table]:
        """By default, of the cells that the study needs."""
        batches = coalesced(self._cells(kinds or self.columns_read()))
        with readable(self.name):
            try:
                yield from _without_furniture(self, batches) if self.files[0].typed_by_hand else batches
            except UnusableColumn as error:
                raise StudyError(f"{self.place(error.args[0])}: {error.args[1]}") from None

    def _cells(self, kinds: Kinds) -> Iterator[pa.Table]:
        for file in self.files:
            for batch in file.batches({at: kind for at, kind in kinds.items() if at not in file.partitions}):
                for at in sorted(kinds.keys() & file.partitions.keys()):
                    same = pa.repeat(pa.scalar(file.partitions[at], pa.string()), len(batch))
                    batch = batch.add_column(len(batch.columns) - 2, str(at), same)
                yield batch

    def selected(self, cells: pa.Table) -> pa.Table:
        """The rows that the study wants. One that an error cell leaves undecided stays, with a fault."""
        rules = [*self.negate, *chain(*self.every_filter)]
        for at in {rule.at for rule in rules}:
            named = [code for rule in rules if rule.at == at for code in rule.codes]
            values.refuse_lost_zeros(self.place(at), as_labels(cells[str(at)]).categories, named)
        keep = holds(cells, self.filters)
        for filters, is_alike in self.earlier:
            taken = keep & holds(cells, filters)
            if taken.any() and not is_alike:
                raise StudyError(
                    f"{self.name}: two entries of {self.schema.name} in study.yml would count the same rows "
                    "twice. Keep them apart with path or where."
                )
            keep &= ~taken
        cells = cells if keep.all() else cells.filter(keep)
        for rule in (*self.filters, *self.negate):
            if (wrong := error_cells(as_labels(cells[str(rule.at)]))).any():
                fault = f"has a spreadsheet error under {self.header[rule.at].strip()}"
                cells = cells.drop_columns(FAULT).append_column(FAULT, pc.if_else(wrong, fault, cells[FAULT]))
        return cells

    def unselected(self, cells: pa.Table) -> pa.Table:
        """The rows that no entry of the study wants."""
        if not (self.every_filter and all(self.every_filter)):
            return cells[:0]
        return cells.filter(~np.any([holds(cells, rules) for rules in self.every_filter], axis=0))


def _without_furniture(part: Part, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Drops empty rows, repeated headers, and the totals and notes below a table."""
    held = None
    for batch in batches:
        headings = {n: part.header[int(n)].strip() for n in batch.column_names[:-2]}
        suspect = np.arange(len(batch))
        for name, heading in headings.items():
            if int(name) not in part.files[0].partitions:
                text = as_text(batch[name].take(suspect))
                suspect = suspect[pc.equal(text, heading).fill_null(True).to_numpy(zero_copy_only=False)]
        if len(suspect):
            batch = batch.take(np.delete(np.arange(len(batch)), suspect))
        if held is not None and len(batch) >= _FOOTER_ROWS:
            yield held
            held = None
        held = batch if held is None else pa.concat_tables([held, batch])
    if held is not None:
        end = len(held)
        while end > max(len(held) - _FOOTER_ROWS, 0) and _is_footer(part, held.slice(end - 1, 1)):
            end -= 1
        yield held.slice(0, end)


def _is_footer(part: Part, row: pa.Table) -> bool:
    spots = [at for at in map(int, row.column_names[:-2]) if at not in part.files[0].partitions]
    cells = {at: as_text(row[str(at)])[0].as_py() for at in spots}
    filled = [value for value in cells.values() if value]
    dates = [cells.get(at) for at in part.spots("date")]
    if any(value and value[0].isdigit() and not _TOTAL.fullmatch(value) for value in dates):
        return False
    amounts = part.spots("money", "number")
    # The label of a totals row may sit in a column that is not read.
    only_sums = len(amounts) < len(cells) and all(at in amounts for at, value in cells.items() if value)
    # A table of rates tells its own notes from a band such as "80 and over".
    is_note = len(filled) == 1 and len(filled[0].split()) > 2 and not isinstance(part.source, TableSource)
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = [at for c, ats in part.positions.items() if not part.schema.columns[c].nullable for at in ats]
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))


def match_columns(
    file: TableFile,
    name: str,
    source: Source,
    schema: DataFrameSchema,
    entry: int,
    needs: Needs | None = None,
) -> Part:
    """A part with no formats yet, or a StudyError that says what the file's header lacks."""
    if len(file.header) > MAX_COLUMNS:
        raise StudyError(f"{name} has {len(file.header):,} columns; the limit is {MAX_COLUMNS:,}.")
    if strays := source.named_columns - set(schema.columns):
        hint = did_you_mean(min(strays), schema.columns)
        raise StudyError(f"study.yml, {schema.name}: '{min(strays)}' is not one of our column names. {hint}")
    names = [" ".join(cell.split()) if "\n" in cell else cell for cell in file.header]
    keys = [key(cell) for cell in names]

    def position(theirs: str) -> int | None:
        spots = [at for at, each in enumerate(keys) if each == key(theirs)]
        exact = [at for at in spots if names[at].strip() == theirs]
        if len(spots) > 1 and len(exact) != 1:
            raise StudyError(f"{name} has {len(spots)} columns named '{theirs}'. Rename or remove one.")
        return next(iter(exact or spots), None)

    def rules(setting: str) -> Iterator[Rule]:
        for theirs, codes in getattr(source, setting).items():
            if (at := position(theirs)) is None:
                hint = did_you_mean(theirs, names)
                raise StudyError(f"{name} has no column '{theirs}', which {setting} names. {hint:.600}")
            # A code of 1 is often saved as 1.0, in a column that also has blanks.
            also = [f"{code}.0" for code in codes if setting == "negate" and code.lstrip("-").isdigit()]
            yield Rule(at, [*codes, *also], wanted=setting != "where_not")

    found: dict = {ours: [position(theirs) for theirs in source.theirs(ours)] for ours in schema.columns}
    for ours, column in schema.columns.items():
        if "kind" not in (column.metadata or {}):
            raise StudyError(
                f"schemas, {schema.name}: build {ours} with column(kind), to say how to read it."
            )
        others = [at for at, each in enumerate(keys) if each and re.fullmatch(column.metadata["also"], each)]
        if others and found[ours] == [None] and ours not in source.named_columns:
            found[ours] = others[:1]
    found |= {ours: [-1 - at] for at, ours in enumerate(source.constants)}
    present = {ours for ours, spots in found.items() if None not in spots and ours not in source.ignore}
    required, read = needs(present) if needs else (set(), present)
    required |= {ours for ours, column in schema.columns.items() if column.required} | set(source.columns)
    if missing := [ours for ours in schema.columns if ours in required - present]:
        lacking = [theirs for ours in missing for theirs in source.theirs(ours) if position(theirs) is None]
        pairs = _suggest_columns(missing, set(schema.columns) - present, names, source)
        raise StudyError(
            f"{name} has no column {', '.join(lacking or missing)}. Its header is: {', '.join(names):.600}."
            f"{file.remark}\n  {_mapping_advice(schema.name, source, pairs)}"
        )
    positions = {ours: spots for ours, spots in found.items() if ours in read & present}
    filters, negate = [*rules("where"), *rules("where_not")], [*rules("negate")]
    part = Part(name, entry, source, schema, [file], names, positions, filters, negate)
    if negate and not part.spots("money"):
        raise StudyError(f"study.yml, {schema.name}: negate is set, but {name} has no amount.")
    if not any(at not in file.partitions for at in part.columns_read()):
        raise StudyError(
            f"{name} has none of the columns of {schema.name}. Map them under columns. "
            f"Its header is: {', '.join(names):.600}.{file.remark}"
        )
    return part


def _suggest_columns(missing: list[str], absent: set[str], header: list[str], source: Source) -> dict:
    """A name is offered only if it has no rival. A needed column may also go by a near spelling or a hint."""
    given = {ours: names[0] if len(names) == 1 else names for ours, names in source.columns.items()}
    pairs = {ours: theirs for ours, theirs in given.items() if ours not in missing}
    for ours in sorted(absent):
        if len(found := [name for name in named_like(ours, header) if name not in pairs.values()]) == 1:
            pairs[ours] = found[0]
    for ours in (ours for ours in missing if ours not in pairs):
        free = [name for name in header if name not in pairs.values()]
        known = [key(name) for name in (ours, *listed(ALIASES, ours), *source.columns.get(ours, []))]
        hints = set(listed(HINTS, ours)) - {"id", "date", "type", "amount"}
        found = [name for name in free if get_close_matches(key(name), known, 1, 0.75)]
        found = found or [name for name in free if hints & words(name)]
        if len(found) == 1 or not (ours == "exit_date" and "exit_duration" in pairs):
            pairs[ours] = found[0] if len(found) == 1 else "YOUR_COLUMN"
    return pairs


def named_like(ours: str, header: list[str]) -> list[str]:
    """The headings that extracts use for a column of ours. One may say whose it is: BENE_BIRTH_DT."""
    aliases = {words(alias) for alias in (ours, *listed(ALIASES, ours))}
    owners = {"member", "claim", "policy", "patient"}
    return [
        name for name in header if key(name) == key(ours) or {words(name), words(name) - owners} & aliases
    ]


def _mapping_advice(role: str, source: Source, pairs: dict) -> str:
    """The `columns` setting to paste."""
    if source.frame is not None:
        return f"Say which is which by passing, for example: {{'frame': {role}, 'columns': {pairs}}}"
    setting = {"path": source.path or source.table, "columns": pairs}
    block = yaml.safe_dump(setting, sort_keys=False, allow_unicode=True).rstrip()
    return f"Say which is which under {role} in study.yml, for example:\n{textwrap.indent(block, '    ')}"


def with_formats(part: Part) -> Part:
    """Reads as much of the file as it takes to know how its dates and numbers are written."""
    file, source, spots = part.files[0], part.source, part.spots("date", "money", "number")
    opening = cache(lambda: next(part.batches(), pa.table({})))
    if not (file.rows or len(opening())):
        raise NoRows(f"{part.name} has a header but no rows.")

    def texts(column: str, at: int) -> Iterator[pa.Array]:
        if at < 0:
            yield pa.array([source.constants[column]])
            return
        stored = file.schema.field(at) if file.schema and at not in file.partitions else opening()[str(at)]
        if not values.is_typed(stored, part.kind(column)):
            # The opening rows nearly always settle it, and spare a pass over the file.
            yield as_text(part.selected(opening())[str(at)])
            yield from (as_text(part.selected(cells)[str(at)]) for cells in part.batches())

    def number_format(column: str, at: int) -> NumberFormat:
        is_money = part.kind(column) == "money"
        in_days = source.duration_unit == "days" and "_duration" in column
        is_large_rate = column in ("q", "rate") and getattr(source, "per", 1) > 1000
        is_small = column in NEVER_THOUSANDS and not (in_days or is_large_rate)
        # In a comma-separated file, money is grouped with commas and durations have decimal points.
        harmless = ("," if is_money else ".") if file.delimiter == "," else ""
        mark = source.decimal or values.find_decimal(part.place(at), texts(column, at), is_small, harmless)
        return NumberFormat(part.place(at), mark, bool(source.decimal), percent=not is_money)

    def date_format(column: str, at: int) -> DateFormat:
        if len(part.positions[column]) > 1:
            raise StudyError(f"study.yml, {part.schema.name}: {column} takes one column, not a list.")
        given, first_year = source.format_of(column), source.two_digit_years_from
        in_excel = any(getattr(other, "form", "") == file.day_numbers for other in part.formats.values())
        least = 10_000 if column == "birth_date" and in_excel else values.SURELY_EXCEL
        needs_century = column == "birth_date" and not first_year
        form = values.find_date_form(part.place(at), texts(column, at), given, needs_century, least)
        form = file.day_numbers if form == values.EXCEL else form
        ends = part.schema.columns[column].metadata["ends"]
        return DateFormat(part.place(at), form, bool(given), first_year or 1950, ends, source.time_zone)

    def find(at: int) -> None:
        part.formats[at] = (date_format if part.kind(spots[at]) == "date" else number_format)(spots[at], at)

    # Birth dates come last, since the other dates can show how their days are counted.
    gather(find, sorted(spots, key=lambda at: spots[at] == "birth_date"))
    return part
