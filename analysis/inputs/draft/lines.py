"""Lines of YAML with comments, which a YAML library cannot write."""

import json
import re
import textwrap
from collections.abc import Iterable

from schemas.fields import QUESTION

_WIDTH = 104


def quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./* =-]*[\w*]|\w", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return [f"# {line}" for line in textwrap.wrap(printable, _WIDTH, break_on_hyphens=False)]


def question(setting: str, asked: str) -> list[str]:
    return [*comment(asked), f"{setting}: {QUESTION}"]


def nested(setting: str, lines: list[str]) -> list[str]:
    return [f"{setting}:", *(f"  {line}" for line in lines)] if lines else []


def item(lines: list[str]) -> list[str]:
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]


def some(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
