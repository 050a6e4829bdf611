"""Bytes to text."""

from bs4.dammit import UnicodeDammit

from analysis.errors import StudyError


def find_encoding(sample: bytes, name: str) -> str:
    """What a byte order mark says; else UTF-8 if that is valid; else Windows-1252."""
    # The library takes empty text for a failure.
    found = UnicodeDammit(sample + b"  ", user_encodings=["utf-8", "windows-1252"])
    encoding = found.original_encoding or "utf-8"
    if found.contains_replacement_characters or not encoding.startswith(("utf", "windows-1252")):
        raise StudyError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or set encoding."
        )
    return encoding
