"""What a study remembers of the editions that it has published. None of it goes to the site.

Two editions whose data differ in only a few people would give those people away by subtraction.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from analysis.exhibits.edition import HEADLINES, has_same_data
from analysis.files import read_json, write_json
from analysis.site.templates import TITLES
from analysis.store.earlier import upgraded_history
from analysis.store.refresh import Record, StudyState
from analysis.store.workspace import PRIVATE, RESULTS, make_folder

HISTORY = f"{PRIVATE}/published"
BUCKETS = 1024
# In each bucket, the number of people and the sum of their hashes.
Sketch = list[list[int]]
# One for each way of listing a report's people.
Sketches = dict[str, Sketch]


def _listings(report: str, inputs: Any) -> dict[str, Any]:
    """Ways to list a report's people, a row each. Many changes in one must not hide a few in another."""
    import pandas as pd

    found = dict(zip(("outcomes", "records"), inputs.people()))
    if report == "archetypes":
        years = (inputs.this_year, inputs.next_year)
        return found | {f"claimants in {y.period.label}": pd.Series(y.cost[y.cost != 0]) for y in years}
    spells = inputs.spells
    facts = spells.filter(["start", "claim", "amount"]).assign(exit=spells["stop"].mask(spells["in_force"]))
    hashes, claimed = pd.util.hash_pandas_object(facts, index=False), spells["claim"] > 0
    # One life may hold many policies.
    found["lives"] = hashes.groupby(spells["life"]).sum()
    found["claimants"] = hashes[claimed].groupby(spells["life"]).sum()
    if "amount" in spells:
        found["claimants' amounts"] = spells[claimed].groupby("life")["amount"].sum()
    return found


def sketch_of(people: Any) -> Sketch:
    """It is the same size for any book, and holds no person's record. Ids and order play no part."""
    import numpy as np
    import pandas as pd

    hashes = pd.util.hash_pandas_object(people, index=False).to_numpy()
    bucket = (hashes % BUCKETS).astype(int)
    sums = np.bincount(bucket, (hashes >> 40).astype(float), BUCKETS).astype(np.int64)
    return [np.bincount(bucket, minlength=BUCKETS).tolist(), sums.tolist()]


def sketches_of(report: str, inputs: Any) -> Sketches:
    return {name: sketch_of(people) for name, people in _listings(report, inputs).items()}


def people_apart(one: Sketch, other: Sketch) -> int:
    """The fewest people who can account for the difference."""
    added = removed = 0
    for count, total, other_count, other_total in zip(*one, *other):
        replaced = count == other_count and total != other_total
        added += max(count - other_count, replaced)
        removed += max(other_count - count, replaced)
    # One whose record changed is both added and removed.
    return max(added, removed)


def too_close(sketches: Sketches, earlier: dict[str, Sketches], least: int) -> tuple[str, str] | None:
    """An earlier edition that differs in fewer than `least` people or claimants, and which of the two."""
    for name, sketch in sketches.items():
        apart = {key: people_apart(sketch, theirs[name]) for key, theirs in earlier.items() if name in theirs}
        # At 0, these people have been published as they stand, and there is nothing more to give away.
        if 0 < min(apart.values(), default=0) < least:
            return min(apart, key=apart.__getitem__), "claimants" if "claimants" in name else "people"
    return None


def published_record(folder: Path, edition: str) -> Record | None:
    """The full inputs and settings of an edition, and the sites that have it."""
    path = folder / HISTORY / f"{edition}.json"
    return upgraded_history(read_json(path)) if path.is_file() else None


def objection(state: StudyState, people: dict[str, Sketches], manifest: Record, latest: Record | None) -> str:
    """Why the edition of this `manifest` should wait, if it should. `latest` is that of the site's latest."""
    from analysis.exhibits.disclosure import COUNT_STEP

    least, paths = state.study.min_cell, sorted((state.folder / HISTORY).glob("*.json"))
    remembered = {path.stem: upgraded_history(read_json(path))["people"] for path in paths}
    for report, sketches in people.items():
        earlier = {edition: theirs.get(report, {}) for edition, theirs in remembered.items()}
        if close := too_close(sketches, earlier, least):
            return (
                f"the data of {TITLES[report]} differs from that of edition {close[0]} in fewer than "
                f"{least} {close[1]}, so comparing the two could give them away."
            )
        # An edition from elsewhere, or from an earlier release, is judged by the count that it printed.
        count, needed = ("Members", "records") if report == "archetypes" else ("Claims", "claimants")
        if latest and report in latest["editions"] and needed not in earlier.get(latest["edition"], {}):
            was, now = (each["figures"][report][HEADLINES].get(count) or 0 for each in (latest, manifest))
            is_close = abs(was - now) < least + COUNT_STEP
            if is_close and not has_same_data(latest, report, state.records[report]):
                return (
                    f"this study has no full record of who was in edition {latest['edition']}, and the "
                    f"counts in {TITLES[report]} do not show that {least} people or more have changed since."
                )
    return ""


def remember(folder: Path, record: Record, site: Path) -> None:
    if str(site) not in record["sites"]:
        make_folder(folder / HISTORY)
        # It quotes the filters, so it is as closed as the results are.
        with suppress(OSError):
            shutil.copymode(folder / RESULTS, folder / HISTORY)
        sites = [*record["sites"], str(site)]
        write_json(folder / HISTORY / f"{record['edition']}.json", record | {"sites": sites})
