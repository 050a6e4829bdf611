"""Bytes to text."""

from charset_normalizer import from_bytes

from analysis.errors import StudyError


def find_encoding(sample: bytes, name: str) -> str:
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise StudyError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or set encoding."
        )
    return match.encoding


def decode(data: bytes, name: str) -> str:
    return data.decode(find_encoding(data, name)).removeprefix("\ufeff")
