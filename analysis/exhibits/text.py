"""Sentences, and numbers in words. All text is escaped on its way to Markdown, so none can become markup."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

Style = Literal["paragraph", "bullet", "alert", "section", "heading", "note", "title", "command"]
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# In English whatever the locale, so that a page is the same everywhere.
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_NUMBER_WORDS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def escape(text: str) -> str:
    """Numeric entities are the one spelling that Quarto leaves alone in both HTML and PDF."""
    printable = "".join(c if c.isprintable() or c == "\xa0" else " " for c in text)
    return _PUNCTUATION.sub(lambda mark: f"&#{ord(mark[0])};", re.sub(" +", " ", printable).strip())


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
        marks = {"paragraph": "", "section": "## ", "heading": "### "}
        return f"- {line}\n" if self.style == "bullet" else f"\n{marks[self.style]}{line}\n\n"

    def html(self) -> str:
        """For a notebook."""
        tag = {"bullet": "li", "section": "h2", "heading": "h3", "command": "pre"}.get(self.style, "p")
        return f"<{tag}><b>{escape(self.lead)}</b> {escape(self.body)}</{tag}>"


def bullets(heading: str, items: Iterable[Text | None]) -> list[Text]:
    return [Text(body=heading, style="heading"), *(replace(item, style="bullet") for item in items if item)]


def when(condition: object, text: str) -> str:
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


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < abs(share) < 0.095 or 0.995 <= share < 1 else f"{share:.0%}"


def rate_places(value: float) -> int:
    """Decimal places for three significant figures."""
    return min(max(2 - math.floor(math.log10(value)), 0), 6) if value > 0 else 3


def rate(value: float) -> str:
    return f"{value:,.{rate_places(value)}f}"


def span(low: float, high: float, factor: str) -> str:
    """A range, to as many places as its width needs."""
    if factor == "calendar" and high - low > 0.07 and (low % 1 or high % 1):
        first, last = round(low * 12), max(round(high * 12) - 1, round(low * 12))
        return " to ".join(f"{MONTHS[month % 12][:3]} {month // 12}" for month in sorted({first, last}))
    places = 3 if high - low < 0.03 else 1 if factor == "age" and high - low > 0.3 else 2
    ends = [f"{end + 0.0:.{places}f}" for end in (low, high)]
    if all(float(end).is_integer() for end in ends):
        ends = [end.split(".")[0] for end in ends]
    return ends[0] if ends[0] == ends[1] else f"{ends[0]} to {ends[1]}"
