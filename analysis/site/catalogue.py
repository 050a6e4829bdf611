"""What changed between two editions, in a reader's words."""

from typing import Any

from analysis.exhibits.edition import HEADLINES, Record, is_sources
from analysis.exhibits.text import listing
from analysis.site.templates import TITLES

_NEW_RELEASE = "A new release of riskreport made this edition."


def describe_changes(before: Record | None, now: Record) -> list[str]:
    """From two published manifests, so it can say no more than the editions themselves."""
    if before is None:
        return ["This is the first edition."]
    # An earlier format published figures that are now kept off the site, and they must not be repeated.
    if before["format"] < now["format"]:
        return [f"{_NEW_RELEASE} Its figures are not compared with earlier ones."]
    lines = [line for report in before["editions"] | now["editions"] for line in _report(before, now, report)]
    lines += [
        _before_and_after(f"The {name.replace('_', ' ')}", was, new, "not given")
        for name, was, new in _differing(before["presentation"], now["presentation"])
    ]
    documents = [name for name, _, _ in _differing(before["documents"], now["documents"])]
    if any(name.endswith(".commentary") for name in documents):
        lines.append("The commentary changed.")
    if any(not name.endswith(".commentary") for name in documents):
        lines.append("The wording or layout changed.")
    return lines + [_NEW_RELEASE] * (before["release"] != now["release"])


def _report(before: Record, now: Record, report: str) -> list[str]:
    """The verdicts and figures that moved, then what moved them."""
    title = TITLES[report]
    if report not in now["editions"]:
        return [f"{title}: no longer published."]
    if report not in before["editions"]:
        return [f"{title}: new."]
    was, new = before["figures"][report], now["figures"][report]
    moves = [_before_and_after(*move, "not shown") for move in _differing(was[HEADLINES], new[HEADLINES])]
    if not moves and was != new:
        moves = ["The verdicts and headline figures are the same, though some details moved."]
    data_changed, causes = before["fingerprints"][report] != now["fingerprints"][report], []
    for name, old, fresh in _differing(before["settings"][report], now["settings"][report]):
        if is_sources(old) or is_sources(fresh):
            data_changed = True
        else:
            # A year or a seed has no comma for its thousands.
            values = [str(value) if isinstance(value, int) else value for value in (old, fresh)]
            causes.append(_before_and_after(f"The setting “{name}”", values[0], values[1], "the default"))
    causes += ["The data, or the part of it that is used, changed."] * data_changed
    return [f"{title}. {line}" for line in moves + causes] or [f"{title}: unchanged."]


def _differing(was: Record, now: Record) -> list[tuple[str, Any, Any]]:
    return [(name, was.get(name), now.get(name)) for name in now | was if was.get(name) != now.get(name)]


def _before_and_after(name: str, was: Any, now: Any, absent: str) -> str:
    return f"{name}: was {_shown(was) or absent}, now {_shown(now) or absent}."


def _shown(value: Any) -> str:
    if value in (None, [], {}):
        return ""
    if isinstance(value, dict):
        return listing(name if item is None else f"{name} ({_shown(item)})" for name, item in value.items())
    if isinstance(value, list):
        return listing(map(_shown, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value)
