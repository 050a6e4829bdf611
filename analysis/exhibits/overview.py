"""The front page, and what `riskreport render` tells the documents, which run outside the study."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.exhibits.text import Markdown
from analysis.kinds import KINDS
from analysis.parallel import collect_garbage_rarely

if TYPE_CHECKING:
    from analysis.exhibits.document import StudyReport

INDEX = "index"
_VARIABLE = "RISKREPORT_JOB"


@dataclass(frozen=True)
class Job:
    folder: str
    results: str
    edition: str
    # Nothing is rounded or withheld.
    exact: bool
    # The software to name. It is the recorded software when an edition is being verified.
    versions: dict[str, str]
    # The front page's Markdown, so that its kernel need not load both reports again.
    overview: str = ""

    def as_environment(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(asdict(self)), "utf-8")
        return {_VARIABLE: str(path)}


def current_job() -> Job | None:
    """None unless this is a kernel that `render` started."""
    if _VARIABLE not in os.environ:
        return None
    collect_garbage_rarely()
    return Job(**json.loads(Path(os.environ[_VARIABLE]).read_text("utf-8")))


def link_bar(reports: list[str], more: dict[str, str]) -> str:
    links = {"Overview": "index.html"} | {KINDS[name].title: f"{name}.html" for name in reports} | more
    bar = " ".join(f"[{text}]({address})" for text, address in links.items())
    return f'\n::: {{.content-visible when-format="html"}}\n[{bar}]{{.report-links}}\n:::\n\n'


def overview_of(reports: list["StudyReport"], below: str) -> str:
    """`below` leads from the front page's folder to the reports'."""
    days = sorted(day for report in reports for day in report.period if day)
    period = (days[0], days[-1]) if days else (None, None)
    parts = [reports[0].front.masthead(period, reports[0].edition)]
    for report in reports:
        parts += [f"## {KINDS[report.name].title}", report.finding("in-brief").markdown()]
        parts.append(f"[Read the report]({below}{report.name}.html) · [PDF]({below}{report.name}.pdf)")
    return "\n\n".join(parts)


def overview(folder: str | Path | None = None) -> Markdown:
    """Each report's main findings and links, for a document to show.

    `folder` is the study's. By default it is the study that is being rendered, or the nearest.

    >>> "Read the report" in analysis.overview().text
    True
    """
    if folder is None and (job := current_job()):
        return Markdown(job.overview)
    from analysis.exhibits.document import StudyReport, open_study

    folder, study, _ = open_study(folder)
    reports = [StudyReport(name, folder, study) for name in study.reports]
    return Markdown(link_bar(study.reports, {}) + overview_of(reports, ""))
