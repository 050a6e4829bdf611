"""A column that would change the answer is used or asked about. Names raise doubts, and values decide."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.files.part import Part
from analysis.inputs.rows import Rows, parse
from analysis.inputs.values import BLANK_WORDS, as_text, key, quoted

# A column is asked about if it would bear on this share of the rows.
MATERIAL_SHARE = 0.02
_ID, _MANY = "(no|nr|nbr|num|number|id|ref|key)", "(policies|pols|lives|contracts|members|records)"
_PERSON = "(life|lifeassured|insured|assured|person|party|client|customer|(policy)?holder|annuitant|member)"
_COVER, _DATE = "(cover(age)?|enrol(ment)?|elig(ibility)?)", "(date|dt)"
_PREMIUMS_A_YEAR = {1, 2, 4, 12, 26, 52}


class Doubt(NamedTuple):
    # A pattern of headings, in lower case and without spaces.
    headings: str
    meaning: str
    # Of the column's text and the columns that are read: how many rows it would change.
    affected: Callable[[pd.Series, pd.DataFrame], float]
    # For a doubt that is none of our columns, the setting that would act on it.
    setting: str = ""


def ask_about_unread(parts: list[Part], doubts: dict[str, Doubt], most_batches: int | None = None) -> None:
    """`most_batches` is of each file, where they may be too large to read twice."""
    found: dict[tuple[str, str], list[tuple[pd.Series, pd.DataFrame]]] = {}
    for part in parts:
        read = part.columns_read()
        suspects = [
            (ours, at)
            for ours in doubts
            for at, name in enumerate(part.header)
            if at not in read and re.fullmatch(doubts[ours].headings, key(name))
            if ours not in (*part.positions, *part.source.ignore) and not part.source.table
        ]
        batches = part.batches(read | {at: "label" for _, at in suspects}) if suspects else ()
        for cells in map(part.selected, islice(batches, most_batches)):
            frame = parse(part, cells)[0].assign(summed=part.source.line_amounts == "sum")
            for ours, at in suspects:
                text = as_text(cells[str(at)]).to_pandas().replace(BLANK_WORDS, np.nan)
                found.setdefault((ours, part.header[at].strip()), []).append((text, frame))
    for (ours, name), pieces in found.items():
        doubt, (text, frame) = doubts[ours], (pd.concat(each, ignore_index=True) for each in zip(*pieces))
        if doubt.affected(text.rename(key(name)), frame) > MATERIAL_SHARE * len(frame):
            yes, no = f"columns: {{{ours}: {quoted(name)}}}", f"ignore: [{ours}]"
            if doubt.setting:
                yes, no = f"{doubt.setting}: {{{quoted(name)}: ITS_CODE}}", f'where: {{{quoted(name)}: "*"}}'
            raise StudyError(
                f"{parts[0].schema.name}: the column {name} suggests that {doubt.meaning}. "
                f"If so, set {yes} beside the path. If not, set {no}."
            )


def _numbers(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.str.replace("[%,]", "", regex=True), "coerce")


def _unusual(text: pd.Series) -> pd.Series:
    """A value that most rows have changes nothing."""
    return text.notna() & (text != text.fillna("").mode()[0])


def _shared(ids: pd.Series, frame: pd.DataFrame) -> float:
    """Unlike the code of a scheme or a product, an id has many values."""
    is_id = ids.nunique() > min(ids.count() / 50, 200)
    # Rows of one policy share a life anyway.
    anyway = frame["policy_id"].duplicated().sum() if "policy_id" in frame else 0
    return float(ids.dropna().duplicated().sum() - anyway) if is_id else 0


def _numbers_the_rows(numbers: pd.Series) -> bool:
    return len(numbers) > 20 and numbers.is_unique and numbers.max() - numbers.min() < 2 * len(numbers)


def _further_policies(text: pd.Series, frame: pd.DataFrame) -> float:
    """Unless the figures are row numbers, premiums a year or body weights."""
    counts = _numbers(text).dropna()
    is_premiums = counts.max() >= 12 and set(counts) <= _PREMIUMS_A_YEAR
    is_body = text.name == "weight" and counts.min() > 30
    return 0 if _numbers_the_rows(counts) or is_premiums or is_body else float((counts - 1).abs().sum())


def _rated(text: pd.Series, frame: pd.DataFrame) -> float:
    """A bare "rating" or "loading" is of mortality only if most lives are standard."""
    rated = ~_numbers(text).fillna(0).isin([0, 1, 100])
    return 0 if text.name in ("rating", "loading") and rated.mean() > 0.5 else float(rated.sum())


def policy_doubts(has_basis: bool) -> dict[str, Doubt]:
    doubts = {
        "policy_id": Doubt(
            f"(pol|policy|contract|cert|certificate){_ID}",
            "rows are the same policy, as in yearly snapshots (then map snapshot_date too)",
            _shared,
        ),
        "life_id": Doubt(
            f"{_PERSON}{_ID}?|ssn|nino",
            "several policies are on one life, and claim together",
            _shared,
        ),
        "count": Doubt(
            f"(n|no|nr|nb|num|number|count|total)?(of)?{_MANY}(inforce|insured|covered)?|n|weight|freq(uency)?|"
            f"(pol|policy|life|contract|head|record|member|{_MANY})?(count|cnt)|qty|quantity",
            "a row stands for that many policies",
            _further_policies,
        ),
        "entry_date": Doubt(
            f"{_DATE}?((obs|observation)(start|from)|enteredstudy|studyentry|migration|transferin){_DATE}?",
            "policies were observed only from that day",
            lambda text, frame: 0 if "entry_duration" in frame else _unusual(text).sum(),
        ),
    }
    multiple = Doubt(
        "(mortality|mort|table|uw|rating|substandard)?(multiple|multiplier|mult|rating|loading)(pct|factor)?|"
        "extramort(ality)?(pct)?|em(pct)?",
        "policies are rated, with 1.5 for 150% of the basis",
        _rated,
    )
    return doubts | {"multiple": multiple} if has_basis else doubts


def refuse_other_counts(rows: Rows) -> None:
    """A policy file's own `count` may number its rows or its claims, unless the study maps it."""
    if "count" not in rows.frame or "count" in rows.parts[0].source.named_columns:
        return
    counts = rows.frame["count"]
    marks_claims = (counts == 0).any() and ((counts > 0) == (rows.frame["units"] > 0)).all()
    if _numbers_the_rows(counts) or marks_claims:
        raise StudyError(
            "policies: the column count does not look like the number of policies that each row stands for. "
            "Set ignore: [count] beside the path or, if it is that, columns: {count: count}."
        )


def member_doubts(year: int) -> dict[str, Doubt]:
    """`year` is that in which the profile starts."""

    def dated(first: float, last: float, text: pd.Series, frame: pd.DataFrame) -> float:
        years = text.str.extract(r"((?:19|20)\d\d)")[0].astype(float)
        return 0 if "year" in frame else float((years.between(first, last) & _unusual(text)).sum())

    def short(text: pd.Series, frame: pd.DataFrame) -> float:
        return 0 if "enrolment_start" in frame else float((_numbers(text) < 12).sum())

    return {
        "enrolment_start": Doubt(
            f"{_COVER}(start|from|begin|eff(ective)?){_DATE}?|(eff(ective)?|start|join|enrol(ment)?){_DATE}",
            "members joined during the study",
            partial(dated, year, year + 1),
        ),
        "enrolment_end": Doubt(
            f"{_COVER}(end|to|term){_DATE}?|(term(ination)?|end|leave|exit|disenrol(l|ment)?|cancel(lation)?){_DATE}",
            "members left during the study (then map enrolment_start too, or give it under constants)",
            partial(dated, -np.inf, year),
        ),
        "months_covered": Doubt(
            f"(member|{_COVER})months|months(enrolled|ofcover(age)?)",
            "members had only some months of cover (then map year too, or give it under constants)",
            short,
        ),
    }


def _repeated_lines(text: pd.Series, frame: pd.DataFrame) -> float:
    """One repeated number is enough to ask. A code, such as a line of business, repeats on most lines."""
    lines = frame[["encounter_id"]].assign(number=_numbers(text))[frame["summed"] & (frame["allowed"] > 0)]
    again = lines.dropna().duplicated().sum()
    is_number = again < lines["encounter_id"].duplicated().sum() / 2
    return len(frame) if again and is_number and not (frame["allowed"] < 0).any() else 0


def _restated(text: pd.Series, frame: pd.DataFrame) -> float:
    """Later versions of a claim that are added to the first, with no reversal between."""
    claims = frame.assign(version=text)[frame["summed"]].groupby("encounter_id")
    return float(((claims["version"].nunique() > 1) & (claims["allowed"].min() > 0)).sum())


def _marked(words: str, text: pd.Series, frame: pd.DataFrame) -> float:
    """Rows that add to the cost, though their status or flag is one of `words`."""
    flag = "|y$|yes$|1$|true$" if re.search(words, str(text.name)) else ""
    marked = text.str.match(f"(?i){words}{flag}", na=False)
    return 0 if (frame["allowed"][marked] < 0).any() else float((marked & (frame["allowed"] > 0)).sum())


_STATUS = "(claim|clm|line|payment|txn|trans(action)?|record|adj(ustment)?)?(status|type)"
CLAIM_DOUBTS = {
    "version": Doubt(
        f"(claim|clm)?(version|ver|revision|adj(ustment)?seq){_ID}?",
        "claims are restated, and only the last version counts",
        _restated,
    ),
    "line_number": Doubt(
        "(claim|clm|service|svc)?line(id|seq(uence)?|item)?", "some lines were loaded twice", _repeated_lines
    ),
    "denied": Doubt(
        f"{_STATUS}|(is)?(denied|rejected)(flag|ind)?",
        "claims that were not paid have an amount",
        partial(_marked, "denied|rejected|declined"),
        "where_not",
    ),
    "reversal": Doubt(
        f"{_STATUS}|(is)?reversal(flag|ind|indicator)?",
        "reversals have positive amounts",
        partial(_marked, "reversal"),
        "negate",
    ),
    "currency": Doubt(
        "(claim|allowed)?(currency|ccy)(code)?",
        "amounts are in several currencies",
        lambda text, frame: _unusual(text.dropna().str.upper()).sum() if text.count() else 0,
        "where",
    ),
}
