"""What people put in and below a table that is not data."""

import re
from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from analysis.inputs.values.plan import Plan
from analysis.inputs.values.text import as_text

_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?(:.*|(?P<more> .*))?|sum:?|\(?\d+ rows?\b.*|```")
_EDGE_ROWS = 20


def without_furniture(plan: Plan, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Drops empty rows, repeated headers, and the totals and notes below a table."""
    held = None
    for batch in batches:
        names = batch.column_names[:-2]
        first = as_text(batch[names[0]])
        suspect = pc.or_kleene(first.is_null(), pc.equal(first, plan.header[int(names[0])].strip()))
        if pc.any(suspect).as_py():
            texts = {name: as_text(batch[name]) for name in names}
            empty = reduce(pc.and_, [text.is_null() for text in texts.values()])
            again = reduce(pc.and_, [pc.equal(t, plan.header[int(n)].strip()) for n, t in texts.items()])
            batch = batch.filter(pc.invert(pc.or_(empty, again.fill_null(False))))
        if held is not None and len(batch) >= _EDGE_ROWS:
            yield held
            held = None
        held = batch if held is None else pa.concat_tables([held, batch])
    if held is not None:
        end = len(held)
        while end > max(len(held) - _EDGE_ROWS, 0) and _is_footer(plan, held.slice(end - 1, 1)):
            end -= 1
        yield held.slice(0, end)


def _is_footer(plan: Plan, row: pa.Table) -> bool:
    cells = {int(name): as_text(row[name])[0].as_py() for name in row.column_names[:-2]}
    filled = [value for value in cells.values() if value]
    dates = [cells.get(at) for at in plan.spots("date")]
    if any(value and value[0].isdigit() and not _TOTAL.fullmatch(value) for value in dates):
        return False
    amounts = plan.spots("money", "number")
    # The label of a totals row may sit in a column that is not read.
    only_sums = len(amounts) < len(cells) and all(at in amounts for at, value in cells.items() if value)
    is_note = len(filled) == 1 and len(filled[0].split()) > 2
    # A status such as "Total disability" is no label, so more words count only on a row with gaps.
    needed = [at for c, ats in plan.positions.items() if not plan.schema.columns[c].nullable for at in ats]
    has_gaps = any(at in cells and not cells[at] for at in needed)
    label = _TOTAL.fullmatch(filled[0])
    return only_sums or is_note or bool(label and (has_gaps or not label["more"]))
