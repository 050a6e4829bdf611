"""The front page, and the links between pages under plain Quarto."""

from dataclasses import dataclass
from pathlib import Path

from analysis.exhibits.job import current_job
from analysis.kinds import KINDS

INDEX = "index"


@dataclass(frozen=True)
class Markdown:
    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return ""


def link_bar(reports: list[str], more: dict[str, str]) -> str:
    links = {"Overview": "index.html"} | {KINDS[name].title: f"{name}.html" for name in reports} | more
    bar = " ".join(f"[{text}]({address})" for text, address in links.items())
    return f'\n::: {{.content-visible when-format="html"}}\n[{bar}]{{.report-links}}\n:::\n\n'


def overview_of(masthead: str, briefs: dict[str, str], below: str) -> str:
    parts = [f"\n{masthead}\n\n"]
    for name, brief in briefs.items():
        parts += [f"## {KINDS[name].title}\n\n", brief]
        parts.append(f"\n[Read the report]({below}{name}.html) · [PDF]({below}{name}.pdf)\n\n")
    return "".join(parts)


def overview(folder: str | Path | None = None) -> Markdown:
    """Each report's main findings, and its links."""
    # riskreport render has the findings already, and puts this page at the top of the site.
    if folder is None and (job := current_job()):
        return Markdown(overview_of(job.slots[f"masthead-{INDEX}"], job.briefs, "reports/"))
    from analysis.exhibits.document import StudyReport, open_study
    from analysis.exhibits.front import whole_period

    folder, study, _ = open_study(folder)
    reports = [StudyReport(name, folder, study) for name in study.reports]
    masthead = reports[0].slot("masthead", INDEX, whole_period([report.period for report in reports]))
    briefs = {report.name: report.show("in-brief").text for report in reports}
    return Markdown(link_bar(study.reports, {}) + overview_of(masthead, briefs, ""))
