"""Sentences, and numbers in words. All text is escaped on its way to Markdown, so none can become markup."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal

Style = Literal["paragraph", "bullet", "alert", "note", "title", "command"]
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# In English whatever the locale, so that a page is the same everywhere.
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WITHHELD, FIGURE_SPACE = "(withheld)", "\N{FIGURE SPACE}"
# A bare number among these is taken for a year, and has no comma.
YEARS = range(1900, 2101)
_NUMBER_WORDS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def escape(text: str) -> str:
    """Numeric entities are the one spelling that Quarto leaves alone in both HTML and PDF."""
    # pandas writes a withheld value as <NA>, whatever format it is asked for.
    text = text.replace("<NA>", WITHHELD)
    printable = "".join(c if c.isprintable() or c in ("\xa0", FIGURE_SPACE) else " " for c in text)
    return _PUNCTUATION.sub(lambda mark: f"&#{ord(mark[0])};", re.sub(" +", " ", printable).strip(" "))


@dataclass(frozen=True)
class Text:
    """A paragraph. Its `lead` is set in bold."""

    lead: str = ""
    body: str = ""
    style: Style = "paragraph"

    def __str__(self) -> str:
        return f"{self.lead} {self.body}".strip()

    def markdown(self) -> str:
        if self.style == "command":
            return f"```\n{self.body}\n```\n\n"
        line = f"{f'**{escape(self.lead)}**' if self.lead else ''} {escape(self.body)}".strip()
        if self.style in ("alert", "note", "title"):
            return f"\n::: {{.report-{self.style}}}\n{line}\n:::\n\n"
        return f"- {line}\n" if self.style == "bullet" else f"\n{line}\n\n"

    def html(self) -> str:
        """For a notebook."""
        tag = "li" if self.style == "bullet" else "p"
        return f"<{tag}><b>{escape(self.lead)}</b> {escape(self.body)}</{tag}>"


# What a finding's function returns.
Said = Text | None | Sequence[Text | None]


@dataclass(frozen=True)
class Markdown:
    """Markup of our own making, which a document takes as it stands."""

    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return ""


class Finding(str):
    """Sentences as plain text. A document shows them with their bold leads, bullets and boxes."""

    texts: list[Text]

    @classmethod
    def of(cls, said: Said) -> "Finding":
        texts = [text for text in (said if isinstance(said, Sequence) else [said]) if text]
        finding = cls("\n".join(map(str, texts)).replace("<NA>", WITHHELD))
        finding.texts = texts
        return finding

    def markdown(self) -> str:
        return "".join(text.markdown() for text in self.texts).strip()


def as_bullets(items: Iterable[Text | None]) -> list[Text]:
    return [replace(item, style="bullet") for item in items if item]


def is_missing(value: Any) -> bool:
    """True of NaN and of pandas' NA, neither of which equals itself."""
    return str(value == value) != "True"


def some(count: Any) -> bool:
    """Whether a count for the whole book is above zero. Such a count is never withheld for being zero."""
    return is_missing(count) or bool(count > 0)


def shown(value: Any) -> bool:
    """Whether there is a figure above zero to quote. It says nothing of the book if not."""
    return value is not None and not is_missing(value) and bool(value > 0)


def when(condition: object, text: str) -> str:
    if is_missing(condition):
        raise TypeError(f"A withheld value cannot decide whether to say {text!r}. Use a verdict.")
    return text if condition else ""


def sentences(*parts: object) -> str:
    return " ".join(part for part in parts if isinstance(part, str) and part)


def listing(items: Iterable[str], word: str = "and") -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} {word} {last}" if most else last


def spelled(number: int, noun: str = "") -> str:
    words = _NUMBER_WORDS[number] if number <= 10 else f"{number:,}"
    return f"{words} {noun}{when(number != 1, 's')}" if noun else words


def opening(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{when(round(number) != 1, 's')}"


def day_in_words(day: date | str) -> str:
    day = date.fromisoformat(str(day)[:10])
    return f"{day.day} {MONTHS[day.month - 1]} {day.year}"


def percent(share: float) -> str:
    if is_missing(share):
        return WITHHELD
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < abs(share) < 0.095 or 0.995 <= share < 1 else f"{share:.0%}"


def rate(value: float) -> str:
    """To three significant figures."""
    if is_missing(value):
        return WITHHELD
    places = min(max(2 - math.floor(math.log10(abs(value))), 0), 6) if value else 0
    return f"{value:,.{places}f}"


def in_words(value: Any) -> str:
    """Any value as a paper would print it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list | tuple):
        return listing(map(in_words, value))
    if is_missing(value):
        return WITHHELD
    if isinstance(value, date):
        return day_in_words(value)
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return str(value)
    if not math.isfinite(value):
        return "no limit"
    number = rate(value) if value % 1 else format(value, ".0f" if value in YEARS else ",.0f")
    return number.replace("-", "\N{MINUS SIGN}")
