"""One input, read and validated with no study round it."""

from pydantic import TypeAdapter

from analysis.inputs.files.reader import open_parts
from analysis.inputs.rows import Rows
from schemas.member_tables import ENCOUNTERS
from schemas.source import Sources


def parts_of(folder, given, schema=ENCOUNTERS):
    return open_parts(folder, TypeAdapter(Sources).validate_python(given), schema)


def rows_of(folder, given, schema=ENCOUNTERS):
    rows = Rows(parts_of(folder, given, schema))
    rows.ledger.stop_on_problems()
    return rows
