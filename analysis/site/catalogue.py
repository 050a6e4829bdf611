"""The published site's list of editions, and what changed between them, in a reader's words."""

from pathlib import Path
from typing import Any

from analysis.exhibits.edition import HEADLINES, Record, is_sources
from analysis.exhibits.text import listing
from analysis.site.templates import TITLES, render_template

MOST_HEADLINES = 12
_SETTINGS = {
    "k": "the number of archetypes",
    "bins": "the number of bins",
    "weights": "the weighting of the factors",
    "year": "the profile year",
    "start": "the first day of the study",
    "end": "the last day of the study",
    "claim": "what counts as a claim",
    "by": "the split of the book",
    "expert": "the set of expert bands",
    "names": "the naming of the archetypes",
    "min_cell": "the smallest count shown",
    "min_months": "the least cover needed, in months,",
    "large_claim_cap": "the cap on large claims",
    "exit_day": "the treatment of the exit day",
    "paid_through": "the last day of payment",
    "leave_out": "the period left out",
    "seed": "the random seed",
}
_SETTINGS |= {
    name: f"the {name}" for name in ("title", "purpose", "preparer", "reviewer", "date", "audience")
}
_CHOSEN_BY_DEFAULT = ("k", "bins", "weights", "large_claim_cap", "leave_out")


def index_page(editions: list[Record], folder: Path | None = None) -> str:
    return render_template(folder, "editions.html", editions=editions)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return listing(
            f"{name} ({_shown(item)})" if item is not None else name for name, item in value.items()
        )
    if isinstance(value, list):
        return listing(map(_shown, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "not shown" if value is None else str(value)


def _setting(name: str, was: Any, now: Any) -> str:
    def said(value: Any) -> str:
        if value in (None, [], {}):
            return "chosen from the data" if value is None and name in _CHOSEN_BY_DEFAULT else "not set"
        return str(value) if isinstance(value, int) and name in ("year", "seed") else _shown(value)

    subject = _SETTINGS.get(name, f"the setting for {name.replace('_', ' ')}")
    return f"{subject[0].upper()}{subject[1:]} is now {said(now)}; it was {said(was)}."


def _causes(before: Record, now: Record, report: str) -> list[str]:
    was, new = before["settings"][report], now["settings"][report]
    differing = [name for name in new if was.get(name, new[name]) != new[name]]
    stated = [name for name in differing if not (is_sources(was[name]) or is_sources(new[name]))]
    lines = [_setting(name, was[name], new[name]) for name in stated if name != "categories"]
    if stated != differing or before["fingerprints"][report] != now["fingerprints"][report]:
        lines.insert(0, "The data, or the part of it that is used, changed.")
    setting = f"{report}.commentary"
    return lines + ["The commentary changed."] * (
        before["documents"].get(setting) != now["documents"].get(setting)
    )


def _moves(was: Record, new: Record) -> list[str]:
    if was == new:
        return ["No figure moved."]
    old, fresh = ({name: _shown(value) for name, value in side[HEADLINES].items()} for side in (was, new))
    lines = [
        f"{name} went from {old[name]} to {value}." if name in old else f"{name} is new, at {value}."
        for name, value in fresh.items()
        if old.get(name) != value
    ]
    return lines[:MOST_HEADLINES] or ["The headline figures are the same, though some tables moved."]


def describe_changes(before: Record | None, now: Record) -> list[str]:
    """From two published manifests, so it can say no more than the editions themselves."""
    if before is None:
        return ["This is the first edition."]
    gone = [
        f"{TITLES[name]}: no longer published." for name in before["editions"] if name not in now["editions"]
    ]
    if before["edition"] == now["edition"]:
        return [f"{TITLES[name]}: unchanged." for name in now["editions"]]
    # Format 1 published exact figures, which must not be repeated here.
    if before["format"] == 1:
        return [
            "A new release of riskreport made this edition. Its figures are not compared with earlier ones.",
            *gone,
        ]
    lines = ["A new release of riskreport made this edition."] * (before["release"] != now["release"])
    for name, value in now["presentation"].items():
        lines += [_setting(name, was, value)] if (was := before["presentation"].get(name)) != value else []
    looks = [{n: v for n, v in side["documents"].items() if ".commentary" not in n} for side in (before, now)]
    lines += ["The wording or layout changed."] * (looks[0] != looks[1])
    for report in now["editions"]:
        if report not in before["editions"]:
            lines.append(f"{TITLES[report]}: new.")
            continue
        causes, was, new = _causes(before, now, report), before["figures"][report], now["figures"][report]
        if causes or was != new:
            lines += [f"{TITLES[report]}: {' '.join(causes) or 'its figures moved.'}", *_moves(was, new)]
        else:
            lines.append(f"{TITLES[report]}: unchanged.")
    return lines + gone
