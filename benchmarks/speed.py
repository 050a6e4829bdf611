"""Time and peak memory beside the baselines, in one run. Each job is a fresh process, imports included.

Run: python -m benchmarks.speed [SECTION ...] [--scale 0.1] [--books-only]
"""

import argparse
import csv
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

from benchmarks.jobs import COMMAND, Run, baseline, from_nothing, python, run

MILLION = 1_000_000
# Short jobs are run this many times, taking turns with their baseline, and the quickest run counts.
TURNS = 3
# A book is its kind and size, and perhaps its form and shape, as benchmarks.books takes them.
Book = tuple
SECTIONS: dict[str, tuple[Callable[..., None], list[Book]]] = {}


def section(*books: Book) -> Callable:
    """The section is called with the folder of each of its books."""
    return lambda job: SECTIONS.setdefault(job.__name__, (job, list(books)))[0]


def folder_of(book: Book, scale: float) -> Path:
    """Made in another process, because a child's peak memory starts from its parent's."""
    kind, size, *options = book
    call = f"{kind}({round(size * scale)}, *{options})"
    return Path(python(f"from benchmarks import books; print(books.{call})").output.splitlines()[-1])


def _table(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / f"_results/archetypes/{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@section(
    *(
        ("health", 500_000, "parquet", shape)
        for shape in ("lines", "lines-shuffled", "lines-adjusted", "plain", "shuffled")
    )
)
def claims(*folders: Path) -> None:
    for folder in folders:
        lines = ["lines"] * ("lines" in folder.name)
        turns = [(baseline("query", folder, *lines), run(COMMAND, "check", folder)) for _ in range(TURNS)]
        theirs, ours = (min(runs, key=lambda each: each.seconds) for runs in zip(*turns))
        print(
            f"  {folder.name}: DuckDB {theirs}; check {ours}: {ours.seconds / theirs.seconds:.2f}x its time, "
            f"{ours.gigabytes / theirs.gigabytes:.2f}x its memory"
        )


@section(("health", MILLION, "parquet", "employers"))
def archetypes(folder: Path) -> None:
    theirs, ours = baseline("recipe", folder), from_nothing("analyse", folder)
    print(
        f"  recipe {theirs}; analyse {ours}: {theirs.seconds / ours.seconds:.1f}x faster, "
        f"{theirs.gigabytes / ours.gigabytes:.1f}x leaner"
    )
    full = {int(k): float(inertia) for k, inertia in map(str.split, theirs.output.splitlines())}
    ours_by_k = {int(row["k"]): float(row["inertia"]) for row in _table(folder, "k_selection")}
    gaps = {k: ours_by_k[k] / full[k] - 1 for k in full}
    k = len(_table(folder, "clusters"))
    chosen = f"{gaps[k]:+.4%} at the chosen k" if k in gaps else f"the recipe does not try our k of {k}"
    print(f"  inertia over ten full starts: {max(gaps.values()):+.2%} at worst, and {chosen}")


@section()
def commands() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "study")
        print(
            f"  --help {run(COMMAND, '--help').seconds:.2f} s; "
            f"init --example {run(COMMAND, 'init', folder, '--example').seconds:.1f} s"
        )
        from_nothing("render", folder)
        theirs, ours = baseline("recipe", folder / "data/example"), from_nothing("render", folder)
        print(
            f"  recipe {theirs.seconds:.1f} s; render from nothing {ours.seconds:.1f} s: "
            f"{ours.seconds / theirs.seconds:.1f}x the recipe"
        )
        study = folder / "study.yml"
        study.write_text(study.read_text().replace("title: ", "title: Revised ", 1))
        print(f"  render both reports after a change of title: {run(COMMAND, 'render', folder)}")
        print(f"  render with nothing changed: {run(COMMAND, 'render', folder)}")
        print(f"  check: {run(COMMAND, 'check', folder)}")


POLICIES, MEMBERS = (20_000, 500_000, 5 * MILLION), (10_000, 100_000, MILLION)
# What each kind of book puts to work. Every kind is analysed, and the first of each report goes further.
FEATURES = {
    ("office", "life-ids"): ("Review: life_id, multiple, select table", POLICIES),
    ("office", "bare"): ("Proposal: lives recognised, no table", POLICIES[:2]),
    ("office", "counts"): ("Review: count", (20_000, 200_000)),
    ("plan", "sound"): ("Price: an employer for each 500", MEMBERS),
    ("plan", "lines"): ("Price: line_number, accept_breaks", MEMBERS[:2]),
}
OWN_PAGE = """---
title: Our table
---

```{python}
#| label: tbl-ours
#| tbl-cap: Our table.
import analysis

analysis.%s_report().results.reconciliation
```
"""


def _timed(folder: Path, arguments: list[object], call: str | None, *undo: str) -> list[Run]:
    """The command, and then the `call` that is its twin. What `undo` names is removed before each."""
    jobs, runs = [[COMMAND, *arguments, folder]], []
    if call:
        jobs.append([sys.executable, "-c", f"import analysis; DIR = {str(folder)!r}; {call}"])
    for job in jobs:
        for name in undo:
            shutil.rmtree(folder / name, ignore_errors=True)
        runs.append(run(*job))
    return runs


def _model_jobs(folder: Path) -> Iterator[tuple[str, list[Run]]]:
    kind, _, shape = folder.name.split("-", 2)
    books = "from benchmarks import books; "
    shutil.rmtree(folder / "_results", ignore_errors=True)
    yield FEATURES[kind, shape][0], _timed(folder, ["analyse"], books + "books.fit_on_frames(DIR)")
    if shape == "sound":
        arguments = ["assign", "members", "--year", 2025, "--out", folder / "rated.csv"]
        call = "analysis.assign_members(DIR, year=2025, **books.frames_of(DIR))"
        yield "Assign prices", _timed(folder, arguments, books + call)


def _edition_jobs(folder: Path, in_full: bool) -> Iterator[tuple[str, list[Run]]]:
    """Of a study that has been analysed. These commands only call their twins, which are timed `in_full`."""
    report, noun = ("binning", "review") if folder.name.startswith("office") else ("archetype", "price")
    (folder / "reports").mkdir(exist_ok=True)
    (folder / "reports/ours.qmd").write_text(OWN_PAGE % report)
    call = "analysis.render(DIR)" if in_full else None
    yield f"Render the {noun} and an added table", _timed(folder, ["render"], call, "_site")
    call = "analysis.publish(DIR, to=DIR + '/intranet')" if in_full else None
    arguments = ["publish", "--to", folder / "intranet"]
    yield f"Publish the {noun}", _timed(folder, arguments, call, "intranet", ".riskreport")
    if in_full:
        yield f"Verify the {noun}", _timed(folder, ["verify"], None)


@section(*((kind, size, shape) for (kind, shape), (_, sizes) in FEATURES.items() for size in sizes))
def features(*folders: Path) -> None:
    """Through the command, and through Python on frames that it has first to load.

    Growth is the command's peak memory for each policy or member, over the same at the last size.
    Above 1, memory grows faster than the book.
    """
    print("| Job | Policies or members | Command | Peak | Python | Peak | Growth |\n|---|" + "--:|" * 6)
    each_needs: dict[str, float] = {}
    for folder in folders:
        kind, size, shape = folder.name.split("-", 2)
        alike = [each for each in folders if each.name.startswith(kind) and each.name.endswith(shape)]
        jobs = [_model_jobs(folder)]
        # The pages are of aggregates, so the smallest and the largest books will do.
        if len(alike) == 3 and folder != alike[1]:
            jobs.append(_edition_jobs(folder, in_full=folder == folders[0]))
        for name, runs in chain(*jobs):
            last, each_needs[name] = each_needs.get(name), runs[0].gigabytes / int(size)
            cells = [f"{each.seconds:.1f} s | {each.gigabytes:.2f} GB" for each in runs] + ["|"]
            growth = f"{each_needs[name] / last:.2f}" if last else ""
            print(f"| {name} | {int(size):,} | {cells[0]} | {cells[1]} | {growth} |")


@section(
    *(("health", 100_000, "parquet", shape) for shape in ("30-categories", "long-ids", "lines")),
    *(("health", 100_000, "parquet", shape) for shape in ("many-segments", "five-years", "paid-dates")),
    *(("health", 8000, form) for form in ("xlsx", "csv")),
    ("health", MILLION, "csv"),
    *(("policies", MILLION, "parquet", shape) for shape in ("three-factors", "tied", "many-groups", "basis")),
    ("policies", 100_000, "xlsx"),
    ("policies", MILLION, "csv"),
)
def shapes(*folders: Path) -> None:
    for folder in folders:
        checked = run(COMMAND, "check", folder)
        print(f"  {folder.name}: check {checked.seconds:.1f} s; analyse {from_nothing('analyse', folder)}")


@section(*(("health", size, "parquet", "lines") for size in (8000, 100_000)))
def spark(*folders: Path) -> None:
    """Spark on this one machine, start-up included."""
    if not find_spec("pyspark"):
        print("  skipped: the spark extra is not installed")
        return
    for folder in folders:
        seconds = {}
        for engine in ("spark", "local"):
            study = folder / "study.yml"
            study.write_text(re.sub(r"engine: \w+", f"engine: {engine}", study.read_text()))
            seconds[engine] = run(COMMAND, "check", folder).seconds
        print(f"  {folder.name}: check {seconds['local']:.1f} s; on Spark {seconds['spark']:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every book")
    parser.add_argument("--books-only", action="store_true", help="write the books, and time nothing")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    for name in options.sections or SECTIONS:
        print(name)
        job, books = SECTIONS[name]
        folders = [folder_of(book, options.scale) for book in books]
        if not options.books_only:
            job(*folders)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    main()
