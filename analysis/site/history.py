"""What a study remembers of the editions that it has published. None of it goes to the site.

Two editions whose data differ in only a few people would give those people away by subtraction.
"""

from pathlib import Path
from typing import Any

from analysis.exhibits.edition import HEADLINES, Record, fingerprint
from analysis.site.render import SiteState
from analysis.site.templates import TITLES
from analysis.store.compute import model_of, read_stamped
from analysis.store.hashing import read_json, write_json
from analysis.store.swap import make_folder
from analysis.store.workspace import PRIVATE, RESULTS

HISTORY = f"{PRIVATE}/published"
BUCKETS = 1024
# For each way of describing a report's people: in each bucket, their number and the sum of their hashes.
Sketch = list[list[list[int]]]


def sketch_of(people: list[Any]) -> Sketch:
    """It is the same size for any book, and holds no person's record. Ids and order play no part."""
    import numpy as np
    import pandas as pd

    sketch = []
    for frame in people:
        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        bucket = (hashes % BUCKETS).astype(int)
        sums = np.bincount(bucket, (hashes >> 40).astype(float), BUCKETS).astype(np.int64)
        sketch.append([np.bincount(bucket, minlength=BUCKETS).tolist(), sums.tolist()])
    return sketch


def people_apart(one: Sketch, other: Sketch) -> list[int]:
    """The fewest people who can account for the difference, by each description of them."""
    found = []
    for first, second in zip(one, other):
        added = removed = 0
        for count, total, other_count, other_total in zip(*first, *second):
            replaced = count == other_count and total != other_total
            added += max(count - other_count, replaced)
            removed += max(other_count - count, replaced)
        # One whose record changed is both added and removed.
        found.append(max(added, removed))
    return found


def published_record(folder: Path, edition: str) -> Record | None:
    """The full inputs and settings of an edition, and the sites that have it."""
    path = folder / HISTORY / f"{edition}.json"
    return read_json(path) if path.is_file() else None


class History:
    def __init__(self, folder: Path, state: SiteState) -> None:
        self.folder, self.state, self.study = folder, state, state.refresh.study
        self._sketches: dict[str, Sketch] = {}

    def _sketch(self, report: str) -> Sketch:
        if report not in self._sketches:
            model = model_of(self.folder, self.study, report)
            self._sketches[report] = sketch_of(
                read_stamped(model, self.state.refresh.stamps[report]).people()
            )
        return self._sketches[report]

    def objection(self, latest: Record | None) -> str | None:
        """Why this edition should be held back. `latest` is the manifest of the site's latest edition."""
        known = {path.stem: path for path in sorted((self.folder / HISTORY).glob("*.json"))}
        least = self.study.min_cell
        if least <= 1 or self.state.recorded["edition"] in known:
            return None
        earlier = list(map(read_json, known.values()))
        for report in self.study.reports:
            apart = {
                record["edition"]: people_apart(self._sketch(report), record["people"][report])
                for record in earlier
                if report in record["people"]
            }
            # Data that has been published already gives away nothing more.
            if not all(map(any, apart.values())):
                continue
            for edition, counts in apart.items():
                if any(0 < count < least for count in counts):
                    return (
                        f"the data of {TITLES[report]} differs from that of edition {edition} in fewer than "
                        f"{least} people, so comparing the two could give them away."
                    )
            if latest and latest["edition"] not in known and self._may_be_close(latest, report):
                return (
                    f"this study has no record of who was in edition {latest['edition']}, and the counts in "
                    f"{TITLES[report]} do not show that {least} people or more have changed since."
                )
        return None

    def _may_be_close(self, latest: Record, report: str) -> bool:
        """For an edition that was published from elsewhere, or by an earlier release."""
        from analysis.exhibits.disclosure import COUNT_STEP

        if report not in latest["editions"]:
            return False
        record = self.state.records[report]
        hashes = [
            {item.get("sha256") for item in inputs} for inputs in (latest["inputs"][report], record["inputs"])
        ]
        if hashes[0] == hashes[1] or latest.get("fingerprints", {}).get(report) == fingerprint(record):
            return False
        was, now = (manifest["figures"][report][HEADLINES] for manifest in (latest, self.state.recorded))
        gaps = [
            abs(was[name] - now[name])
            for name in ("Members", "Policies", "Claims")
            if was.get(name) and now.get(name)
        ]
        return max(gaps, default=0) < self.study.min_cell + COUNT_STEP

    def remember(self, site: Path) -> None:
        edition = self.state.recorded["edition"]
        record = published_record(self.folder, edition) or {
            "edition": edition,
            "sites": [],
            "reports": self.state.records,
            "people": {report: self._sketch(report) for report in self.study.reports},
        }
        if str(site) not in record["sites"]:
            make_folder(self.folder / HISTORY, like=self.folder / RESULTS)
            part = self.folder / HISTORY / "unfinished"
            write_json(part, record | {"sites": [*record["sites"], str(site)]})
            part.replace(part.with_name(f"{edition}.json"))
