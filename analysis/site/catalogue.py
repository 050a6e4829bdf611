"""The published site's own pages: the index of editions, and the links to the latest."""

from html import escape
from typing import Any

from analysis.report.document import TITLES
from analysis.report.edition import HEADLINES
from analysis.site.render import WORKBOOK
from analysis.store.stamp import changes, flatten

MARK = '<meta name="generator" content="riskreport">'
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 46rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1, h2, a { color: #17466b }
h2 { font-size: 1.15rem; margin-bottom: 0 } h3 { font-size: 1rem; margin-bottom: 0 }
section { border-top: 1px solid #d5dbe1; margin-top: 1.5rem } ul { margin: .4rem 0 } small { color: #566270 }
"""


def _page(title: str, head: str, body: str) -> str:
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">{MARK}<link rel="icon" href="data:,">'
        '<meta name="viewport" content="width=device-width, '
        f'initial-scale=1"><title>{escape(title)}</title>{head}'
        f"</head>\n<body><main>{body}</main></body></html>\n"
    )


def redirect_page(address: str) -> str:
    refresh = f'<meta http-equiv="refresh" content="0; url={escape(address)}">'
    return _page("Latest edition", refresh, f'<a href="{escape(address)}">The latest edition</a>')


def _link(edition: dict[str, Any], file: str, text: str) -> str:
    return f'<a href="editions/{escape(edition["edition"])}/{escape(file)}">{escape(text)}</a>'


def _section(edition: dict[str, Any]) -> str:
    links = [
        f"{_link(edition, f'reports/{name}.html', TITLES[name])} "
        f"({_link(edition, f'reports/{name}.pdf', 'PDF')}) "
        f"<small>report edition {escape(own_id)}</small>"
        for name, own_id in edition["reports"].items()
    ]
    links += [
        _link(edition, WORKBOOK, "Every table, as a workbook"),
        _link(edition, "manifest.json", "Manifest, for an auditor"),
    ]
    return (
        f"<section><h2>{_link(edition, 'index.html', edition['published'])}</h2><small>Edition "
        f"{escape(edition['edition'])}</small>"
        f"<ul>{''.join(f'<li>{link}</li>' for link in links)}</ul><h3>What changed</h3>"
        f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in edition['changes'])}</ul></section>\n"
    )


def index_page(editions: list[dict[str, Any]]) -> str:
    title = editions[-1]["title"]
    opening = (
        f'<h1>{escape(title)}</h1><p><a href="latest/index.html">Open the latest edition</a>. '
        "That link never changes.</p>"
    )
    return _page(title, f"<style>{_STYLE}</style>", opening + "".join(map(_section, reversed(editions))))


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
