"""What a document says of a study, without Quarto: its code is run here, and its conditions applied."""

import html
import re
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import analysis
from analysis.exhibits.document import BLANK, as_markdown
from analysis.exhibits.style import as_svg
from analysis.exhibits.text import WITHHELD, Markdown
from tests.helpers import ROOT

_CODE = re.compile(r"^```\{python\}\n(.*?)^```$|`\{python\} ([^`]+)`", re.DOTALL | re.MULTILINE)
# Each matches only where no other stands inside it.
_SPAN = re.compile(r'\[(?P<words>[^\[\]]*)\]\{\.when is="(?P<value>[^"]*)"\}')
_BLOCK = re.compile(r'^:::+ \{\.when is="(?P<value>[^"]*)"\}\n(?P<words>(?:(?!:::).*\n)*):::+$', re.MULTILINE)
_OTHER_BLOCK = re.compile(r"^:::+ \{(?!\.when).*\n(?P<words>(?:(?!:::).*\n)*):::+$", re.MULTILINE)
_IMPOSSIBLE = re.compile(
    rf"\b(nan|None|inf|True|False|np\.\w+)\b|<NA>|{re.escape(WITHHELD)}"
    r"|(?<![\d,.])\b1 (claim|member|record|year|month|bin)s\b|\w \.(\s|$)|\(\)| , "
)


@dataclass
class Paper:
    # In one line, with no markup.
    words: str = ""
    # By name, those that the page shows.
    tables: dict = field(default_factory=dict)
    plots: dict = field(default_factory=dict)

    def __contains__(self, phrase):
        return phrase in self.words

    def impossible(self):
        """Each trace of a missing or withheld value, with the words round it."""
        cells = [" | ".join([c.label, *c.shown()]) for table in self.tables.values() for c in table.columns]
        text = " | ".join([self.words, *cells, *(table.note for table in self.tables.values())])
        return [text[max(found.start() - 60, 0) : found.end() + 40] for found in _IMPOSSIBLE.finditer(text)]

    def draw(self):
        """Slow: about a third of a second a plot."""
        return {name: as_svg(plot) for name, plot in self.plots.items()}


def _applied(match):
    value = html.unescape(match["value"])
    assert value != WITHHELD, f"A withheld value decides: {match['words']}"
    return "" if value in ("", "no", "0") else match["words"]


def paper_of(report):
    """`report` is a study's, or a fitted model's."""
    paper, names = Paper(), {}
    text = (ROOT / f"reports/{report.name}.qmd").read_text("utf-8").split("---\n", 2)[2]
    text = re.sub(r"\{\{< include (\S+) >\}\}", lambda m: (ROOT / "reports" / m[1]).read_text("utf-8"), text)
    if not report.facts("edition").id:
        # A model fitted outside a study has no edition to name.
        text = re.sub(r"\*\*This is edition.*?\n\n", "", text, flags=re.DOTALL)

    def table(name, **options):
        if not options or report.table(name, **options):
            paper.tables[name] = report.make("tbl", name)

    stand_in = SimpleNamespace(
        results=report.view.for_sentences.results,
        facts=report.facts,
        finding=report.finding,
        table=table,
        plot=lambda name: paper.plots.setdefault(name, report.plot(name)),
        links=lambda: None,
        show=lambda name: None,
    )

    def run(match):
        if match[2]:
            value = eval(match[2], names)
            return value.text if isinstance(value, Markdown) else as_markdown(value)
        exec(match[1], names)
        label = re.search(r"#\| label: (fig|tbl)-(\S+)", match[1])
        made = label and (paper.plots if label[1] == "fig" else paper.tables).get(label[2])
        caption = re.sub(r"#\| *(\w+-cap: )?", "", "".join(re.findall(r"#\|.*", match[1])[1:2]))
        return f"⟦{label[1]} {label[2]}⟧ {caption}\n" if made else ""

    with mock.patch.multiple(analysis, archetype_report=lambda: stand_in, binning_report=lambda: stand_in):
        text = _CODE.sub(run, text).replace(BLANK, "")
    while True:
        shorter = _OTHER_BLOCK.sub(r"\g<words>", _BLOCK.sub(_applied, _SPAN.sub(_applied, text)))
        if shorter == text:
            break
        text = shorter
    assert ".when" not in text, "A condition is malformed"
    paper.tables = {name: table for name, table in paper.tables.items() if f"⟦tbl {name}⟧" in text}
    paper.plots = {name: plot for name, plot in paper.plots.items() if f"⟦fig {name}⟧" in text}
    text = re.sub(
        r"⟦.*?⟧|\*\*|^- |^#+ |```\{=\w+\}.*?```|\{\{<.*?>\}\}", "", text, flags=re.DOTALL | re.MULTILINE
    )
    paper.words = " ".join(html.unescape(text).split())
    return paper
