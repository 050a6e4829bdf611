"""The published site's own pages: the index of editions, and the links to the latest."""

from typing import Any

from jinja2 import Environment, FileSystemLoader

from analysis.kinds import KINDS
from analysis.report.edition import HEADLINES
from analysis.report.sources import SHIPPED
from analysis.store.stamp import changes, flatten

MARK = '<meta name="generator" content="riskreport">'
TITLES = {name: kind.title for name, kind in KINDS.items()}
_TEMPLATES = Environment(loader=FileSystemLoader(SHIPPED / "reports/theme/site"), autoescape=True)


def redirect_page(address: str) -> str:
    return _TEMPLATES.get_template("redirect.html").render(address=address)


def index_page(editions: list[dict[str, Any]]) -> str:
    return _TEMPLATES.get_template("editions.html").render(editions=editions, titles=TITLES)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else "not shown" if value is None else str(value)


def describe_changes(before: dict[str, Any] | None, now: dict[str, Any]) -> list[str]:
    if before is None:
        return ["This is the first edition."]
    lines = [
        f"{TITLES[report]}: no longer published."
        for report in before["editions"]
        if report not in now["editions"]
    ]
    for report, own_id in now["editions"].items():
        if before["editions"].get(report) in (own_id, None):
            lines.append(f"{TITLES[report]}: {'unchanged' if report in before['editions'] else 'new'}.")
            continue
        records = [
            {key: m[key][report] for key in ("inputs", "settings", "code")} | {"versions": m["versions"]}
            for m in (before, now)
        ]
        causes = [line for found in changes(*records).values() for line in found] or [
            "the wording or layout changed"
        ]
        was, new = (flatten(manifest["figures"][report]) for manifest in (before, now))
        moved = [name for name in new | was if _shown(was.get(name)) != _shown(new.get(name))]
        count = f"{len(moved):,} of its figures moved" if moved else "No figure moved"
        lines.append(f"{TITLES[report]}: {'; '.join(causes[:8])}. {count}.")
        headlines = [name for name in moved if name.startswith(f"{HEADLINES}.")]
        lines += [
            f"{name.partition('.')[2]}: from {_shown(was.get(name))} to {_shown(new.get(name))}."
            for name in headlines[:12]
        ]
    return lines
