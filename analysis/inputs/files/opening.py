"""Opens a file by its first bytes, since extensions are often wrong."""

import re
import zipfile
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from analysis.errors import StudyError
from analysis.inputs.files.delimited import TextFile
from analysis.inputs.files.formats import NoRows, TableFile
from analysis.inputs.files.stored import DeltaTable, ParquetFile, SasFile
from analysis.inputs.files.workbook import open_sheets
from schemas.source import Source

MAX_ZIPPED_FILES = 100
_PARQUET, _ZIP = rb"PAR1", rb"PK(\x03\x04|\x05\x06)"
_SAS, _SAS_TRANSPORT = rb"\0{12}\xc2\xea\x81\x60", rb"HEADER RECORD\*{7}LIB"
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_UNPACK, _EXPORT = "Unpack it first.", "Save it as CSV, Parquet or .xlsx."
_OTHER_FORMATS = {
    _PARQUET: f"is a packed Parquet file. {_UNPACK}",
    _ZIP: f"is a packed workbook or zip file. {_UNPACK}",
    _SAS + b"|" + _SAS_TRANSPORT: f"is a packed SAS file. {_UNPACK}",
    b"|".join(_COMPRESSIONS): f"is packed twice. {_UNPACK}",
    rb"7z\xbc\xaf": f"is a 7-Zip archive. {_UNPACK}",
    rb"Rar!\x1a": f"is a RAR archive. {_UNPACK}",
    rb"\xfd7zXZ": f"is an xz archive. {_UNPACK}",
    rb".{257}ustar[\0 ]": f"is a tar archive. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": "is an old or password-protected workbook. Save it as a plain .xlsx.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run: git lfs pull",
    rb"PARE[\0-\xff]{0,3}\0": f"is an encrypted Parquet file. {_EXPORT}",
    rb"ARROW1|FEA1": f"is an Arrow (Feather) file. {_EXPORT}",
    rb"ORC[^ -~]": f"is an ORC file. {_EXPORT}",
    rb"Obj\x01": f"is an Avro file. {_EXPORT}",
    rb"SQLite format": f"is a SQLite database. {_EXPORT}",
    rb".{8}DUCK.{0,7}\0": f"is a DuckDB database. {_EXPORT}",
    rb"\0\x01\0\0Standard": f"is an Access database. {_EXPORT}",
    rb"RD[XAB]\d\n|X\n\0\0": f"is an R data file. {_EXPORT}",
    rb"<stata_dta>|[\x72\x73][\x01\x02]\x01\0": f"is a Stata file. {_EXPORT}",
    rb"\$FL[23]": f"is an SPSS file. {_EXPORT}",
    rb"\*\*COMPRESSED\*\*": f"is a SAS CPORT file, which only SAS reads. {_EXPORT}",
    rb"\x89HDF": f"is an HDF5 file. {_EXPORT}",
    rb"\x80[\x02-\x05]": f"is a Python pickle. {_EXPORT}",
    rb"%PDF": f"is a PDF. {_EXPORT}",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': f"is JSON. {_EXPORT}",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|!doctype|html|HTML|table)": f"is XML or a web page. {_EXPORT}",
}


def open_tables(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    """The tables that a file offers, by their names in messages. Only a workbook or a zip has several."""
    if path.is_dir():
        return {name: DeltaTable(path)}
    with path.open("rb") as file:
        start = file.read(32)
    if re.match(_PARQUET, start):
        return {name: ParquetFile(path)}
    if not start and path.suffix.lower() == ".parquet":
        raise StudyError(f"{name} has no bytes, so it was never finished. Export it again.")
    if re.match(_SAS, start) or re.match(_SAS_TRANSPORT, start):
        return {name: SasFile(path, name, source.encoding, is_transport=start.startswith(b"HEADER"))}
    if re.match(_ZIP, start):
        return _open_zip(path, name, source, wanted)
    packing = next((kind for mark, kind in _COMPRESSIONS.items() if re.match(mark, start)), None)
    return {name: _open_text(partial(pa.input_stream, path, packing), name, source, wanted)}


def _open_text(opener: Callable[[], Any], name: str, source: Source, wanted: Collection[str]) -> TextFile:
    with opener() as stream:
        start = stream.read(512)
    for mark, what in _OTHER_FORMATS.items():
        if re.match(mark, start, re.DOTALL):
            raise StudyError(f"{name} {what}")
    return TextFile(opener, name, source, wanted)


def _open_zip(path: Path, name: str, source: Source, wanted: Collection[str]) -> dict[str, TableFile]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    names = [member.filename for member in members if not re.search(r"(^|/)(\.|__MACOSX)", member.filename)]
    if _WORKBOOK_PARTS & set(names):
        return open_sheets(path, name, source, wanted)
    if "[Content_Types].xml" in names:
        raise StudyError(f"{name} is an Office document, but not a workbook. {_EXPORT}")
    if any(member.flag_bits & 1 for member in members):
        raise StudyError(f"{name} is protected by a password. {_UNPACK}")
    if any(member.compress_type == 9 for member in members):
        raise StudyError(f"{name} is packed with Deflate64, as Windows packs large files. {_UNPACK}")
    if not names:
        raise NoRows(f"{name} is empty.")
    if len(names) > MAX_ZIPPED_FILES:
        raise StudyError(f"{name} holds more than {MAX_ZIPPED_FILES} files, which is the limit. {_UNPACK}")
    if source.sheet and source.sheet not in names:
        raise StudyError(f"{name} has no file '{source.sheet}'. It has: {', '.join(names):.600}.")
    tables: dict[str, TableFile] = {}
    for member in [source.sheet] if source.sheet else names:
        label = f"{name}, file {member}" if len(names) > 1 else name
        # A guide to the layout often travels with the data.
        is_guide = len(names) > 1 and member.lower().endswith((".pdf", ".docx", ".json", ".xml", ".html"))
        with suppress(StudyError) if is_guide else nullcontext():
            tables[label] = _open_text(partial(_open_member, path, member), label, source, wanted)
            tables[label].title = member
    if not tables:
        raise StudyError(f"{name} holds no CSV file. It has: {', '.join(names):.600}.")
    return tables


def _open_member(path: Path, member: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)
