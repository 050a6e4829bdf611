"""One study of both full reports, rendered once. Its every text is hostile, and one paper is edited."""

import re

from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies
from tests.helpers import HEALTH, LAPSES, ROOT, write_study
from tests.sites import PICTURE, rendered_once

HOSTILE = [
    "<script>",
    "$a$",
    "@fig-x",
    "#panic()",
    "{{< env HOME >}}",
    "\"q\" 'r' \\ `s`",
    "=1+1",
    "*b* // [c] $\\x$",
]
TITLE = " ".join(HOSTILE)
FILE = "<script> $a$ @fig-x #panic() {{< env HOME >}} '=1+1.csv"
NOTES = "Up from $5 to $8, says @ann <b>&amp;lt; {{< env HOME >}}\n- a **list**\n\n---\ntitle: x\n---\n"
LARGEST = 7_654_321
CHANNEL = "$a$ <script> @fig-x"
MORE = """
The first channel is `{python} report.results.by_levels["level"].min()`, of `{python} 12345.0`.
[Never.]{.when is="`{python} report.facts('totals').claims_without_exposure`"}

| Code | Load |
|---|--:|
| 007 | 12.5% |

: Typed by hand. {#tbl-typed}

```{python}
report.show("tbl-shown", "Shown.", own=report.table("years").cols_label(column_0="Year"))
```

```{python}
report.show("fig-shown", "Shown too.", own=report.plot("aids"), alt="What it shows.")
```

[Data](../policies.csv) for {{< meta title >}}.
"""


def edited_paper():
    """The shipped paper after each edit that the manual shows, and a few more."""
    text, manual = ((ROOT / name).read_text("utf-8") for name in ("reports/binning.qmd", "docs/documents.md"))
    text = re.sub(r"## Which binning is best.*?(?=\n## )", "", text, flags=re.DOTALL)
    for language, block in re.findall(r"^````(\w+)\n(.*?)^````", manual, re.DOTALL | re.MULTILINE):
        for old, new in re.findall(r"^-(.*)\n\+(.*)", block * (language == "diff"), re.MULTILINE):
            assert old in text
            text = text.replace(old, new)
        text += f"\n{block}" * (language == "markdown")
    return text + MORE


def _hostile_study(folder):
    encounters, members, _ = simulate_health(600, seed=8)
    encounters["service_category"] = encounters["service_category"].cat.rename_categories(HOSTILE)
    encounters.loc[0, "allowed"] = LARGEST
    policies = simulate_policies(1503, 3).replace({"Adviser": "=1+1", "Direct": CHANNEL})
    members_source = {"path": str(folder / FILE), "where_not": {"member_id": "M0009999"}}
    archetypes = HEALTH | {
        "members": members_source,
        "k": 3,
        "commentary": "notes.md",
        "names": {"Healthy": '$a$ <b> @fig-x "', "Heavy-Use": "=1+1 #panic()"},
    }
    settings = {
        "title": TITLE,
        "preparer": TITLE,
        "audience": TITLE,
        "archetypes": archetypes,
        "binning": LAPSES | {"bins": 4, "by": "channel"},
    }
    files = {"encounters.parquet": encounters, FILE: members, "policies.csv": policies, "notes.md": NOTES}
    files["reports/binning.qmd"] = edited_paper()
    # A page of the study's own, with pictures.
    files["reports/notes.qmd"] = (
        "---\ntitle: Notes\n---\n\n![One](../brand/one.svg)\n\n![Two](figures/two.svg)\n\n![Three](/3.svg)\n"
    )
    files |= dict.fromkeys(["brand/one.svg", "reports/figures/two.svg", "3.svg"], PICTURE)
    return write_study(folder, settings | {"logo": "3.svg"}, files)


def full_site(tmp_path_factory):
    pages = ["archetypes", "binning", "index", "notes"]
    return rendered_once(tmp_path_factory, "full", _hostile_study, pages)
