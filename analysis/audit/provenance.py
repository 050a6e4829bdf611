"""Whether a study's inputs, settings and documents are those that an edition was made from."""

from typing import Any

from analysis.audit.verdict import Verdict
from analysis.exhibits.edition import Record, is_sources, short_name, without_folders
from analysis.exhibits.text import listing
from analysis.store.stamp import changes


def _as_recorded(settings: Any, recorded: Any) -> Record:
    """Leaves out the settings that are newer than the record, and the ids that format 1 withheld."""
    known = {name: value for name, value in settings.items() if name in recorded}
    # The engines give the same results.
    known |= {"engine": recorded["engine"]} if "engine" in recorded else {}
    for name, was in recorded.items():
        if is_sources(was) and len(was) == len(known.get(name) or []):
            known[name] = list(map(_as_recorded, known[name], was))
        elif name in ("where", "where_not"):
            known[name] = known[name] | {
                key: v for key, v in was.items() if v == ["(withheld)"] and key in known[name]
            }
    return known


def _differences(recorded: Record, now: Record) -> dict[str, list[str]]:
    """An auditor's copy of the inputs may be kept anywhere."""
    now = now | {"settings": _as_recorded(now["settings"], recorded["settings"])}
    return changes(
        *(
            side
            | {"settings": without_folders(side["settings"])}
            | {"inputs": [item | {"file": short_name(item["file"])} for item in side["inputs"]]}
            for side in (recorded, now)
        )
    )


def check_record(verdict: Verdict, report: str, recorded: Record, now: Record) -> None:
    """Against a record that has each file's hash."""
    found = _differences(recorded, now | {"versions": recorded["versions"]})
    verdict.differ(*(f"{report}: {line}" for line in found["inputs"] + found["settings"]))
    verdict.note(*found["order"])


def check_public(verdict: Verdict, report: str, manifest: Record, now: Record, record: Record) -> None:
    """Against a published manifest, which has one fingerprint for all of a report's files."""
    blank = {"inputs": [], "code": "", "versions": {}}
    check_record(
        verdict, report, *(blank | {"settings": side["settings"][report]} for side in (manifest, now))
    )
    named = any(line.startswith(f"{report}: input") or ".where" in line for line in verdict.differences)
    if manifest["fingerprints"][report] != now["fingerprints"][report] and not named:
        files = listing(dict.fromkeys(short_name(item["file"]) for item in record["inputs"]), "or")
        verdict.differ(f"{report}: input {files} changed, or a filter did")


def check_front(verdict: Verdict, manifest: Record, now: Record, same_release: bool) -> None:
    stated = manifest["presentation"]
    verdict.compare("setting", stated, {name: now["presentation"].get(name) for name in stated})
    was, new = manifest.get("documents", {}), now["documents"]
    # A copy of the documents that another release shipped looks like the study's own.
    for name in was | new if same_release else was:
        if was.get(name) != new.get(name):
            verdict.differ(
                f"{name} {'is gone' if name not in new else 'changed' if name in was else 'is new'}"
            )
