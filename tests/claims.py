"""Small books of claims, read in memory."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.inputs.encounters.book import read_book
from analysis.inputs.ledger import UNITS
from analysis.inputs.study import checked
from schemas.archetypes import ArchetypeSettings

USUAL = {"encounter_id": "1", "member_id": "A", "service_date": "2024-01-31", "service_category": "Lab"}
# Keeps the year's total above zero, whatever becomes of A's claims.
OTHER = {"encounter_id": "9", "member_id": "B", "allowed": 5000}


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def rows(*lines, **shared):
    """Lines of A's claim. Each is an amount, or a dict of whatever differs from USUAL."""
    return pd.DataFrame([USUAL | shared | (x if isinstance(x, dict) else {"allowed": x}) for x in lines])


def read(encounters, members="member_id\nA\nB", history=True, **settings):
    """`encounters` is a frame, a list of them or a source. Settings of a source apply to each."""
    reading = {
        name: settings.pop(name) for name in ("line_amounts", "on_invalid", "negate") if name in settings
    }
    frames = encounters if isinstance(encounters, list) else [encounters]
    given = {
        "year": 2024,
        "encounters": encounters
        if isinstance(encounters, dict)
        else [(f if isinstance(f, dict) else {"frame": f}) | reading for f in frames],
        "members": table(members) if isinstance(members, str) else members,
    }
    return read_book(Path.cwd(), checked(ArchetypeSettings, given | settings, "test"), history)


def fates(book):
    """Rows and money by line of the reconciliation, which raises unless it balances."""
    lines = book.ledgers["encounters"].reconciliation(UNITS)
    return {line: (count, money) for line, count, money, *_ in lines.itertuples(index=False) if count}


def steady(first="2024-01-01", last="2024-12-31", members="AB", each_day=4):
    """The same number of claims for 10 on every day."""
    days = pd.date_range(first, last).repeat(each_day)
    ids = first + pd.Series(range(len(days))).astype(str)
    who = np.resize(list(members), len(days))
    return pd.DataFrame(
        USUAL | {"encounter_id": ids, "member_id": who, "service_date": days, "allowed": 10.0}
    )


def adjusted_book(size, seed):
    """Claims as they finally stand, and the lines that a claims system would hold for them."""
    random = np.random.default_rng(seed)
    final, lines = [], []
    days = pd.date_range("2023-12-01", "2026-01-31")
    for number in range(size):
        who = {"encounter_id": f"C{number}", "member_id": f"M{random.integers(40)}", "version": 1}

        def bill(who=who):
            day, amounts = (
                days[random.integers(len(days) - 3)],
                random.permutation(9000)[: random.integers(1, 5)] + 1,
            )
            return [
                who
                | {"service_date": day + pd.Timedelta(days=at), "allowed": amount / 4}
                | {
                    "service_category": random.choice(["Lab", "Office", "Ward"]),
                    "paid_date": day + pd.Timedelta(days=30),
                }
                for at, amount in enumerate(amounts)
            ]

        first, story = bill(), random.choice(["paid", "paid", "voided", "rebilled", "restated", "own id"])
        own_id = {"encounter_id": f"R{number}"} if story == "own id" else {}
        reversal = [line | own_id | {"allowed": -line["allowed"]} for line in first]
        second = [line | {"version": 1 + (story == "restated")} for line in bill()]
        lines += first + reversal * (story in ("voided", "rebilled", "own id"))
        lines += second * (story in ("rebilled", "restated"))
        if standing := {"paid": first, "rebilled": second, "restated": second}.get(story):
            largest = max(standing, key=lambda line: line["allowed"])
            total = sum(line["allowed"] for line in standing)
            final.append(largest | {"service_date": standing[0]["service_date"], "allowed": total})
    members = pd.DataFrame({"member_id": sorted(f"M{n}" for n in range(40))})
    return pd.DataFrame(final), pd.DataFrame(lines), members
