"""Time and peak memory beside the baselines, in one run. Each job is a fresh process, imports included.

Run: python -m benchmarks.speed [SECTION ...] [--scale 0.1] [--books-only]
"""

import argparse
import csv
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import yaml

from benchmarks.jobs import COMMAND, baseline, from_nothing, python, run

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
    print(
        f"  inertia over ten full starts: {gaps[k]:+.4%} at the chosen k, {max(gaps.values()):+.2%} at worst"
    )


@section(("policies", MILLION))
def nearest(folder: Path) -> None:
    for factors in (["age", "duration"], ["age", "duration", "calendar"]):
        theirs = float(baseline("balltree", folder, *factors).output)
        ours = float(run(sys.executable, "-m", "benchmarks.walk", folder, *factors).output)
        print(
            f"  {len(factors)} factors: BallTree {theirs:.0f} s (extrapolated); exact {ours:.1f} s: "
            f"{theirs / ours:.0f}x faster"
        )


@section(("policies", MILLION))
def binning(folder: Path) -> None:
    theirs, ours = (
        float(baseline("balltree", folder, "age", "duration").output),
        from_nothing("analyse", folder),
    )
    print(
        f"  BallTree step {theirs:.0f} s (extrapolated); analyse {ours}: {theirs / ours.seconds:.0f}x faster"
    )


@section()
def commands() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "study"), Path(scratch, "out.csv")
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
        points = Path(scratch, "points.csv")
        points.write_text("age,duration\n40,5.3\n40,5.7\n")
        twins = {
            "render, nothing changed": (["render"], "render(DIR)"),
            "check": (["check"], "check(DIR)"),
            "verify": (["verify"], "verify(DIR)"),
            "publish": (
                ["publish", "--to", Path(scratch, "site")],
                f"publish(DIR, to={scratch + '/twin'!r})",
            ),
            "assign members": (
                ["assign", "members", "--year", 2025, "--out", out],
                "assign_members(DIR, year=2025)",
            ),
            "assign bins": (
                ["assign", "bins", "--points", points, "--out", out],
                f"assign_bins(DIR, points={str(points)!r})",
            ),
        }
        for name, (arguments, call) in twins.items():
            twin = python(f"DIR = {str(folder)!r}; analysis.{call}")
            # An edition that the study has published before goes out without a look at its people.
            shutil.rmtree(folder / ".riskreport/published", ignore_errors=True)
            print(
                f"  {name}: command {run(COMMAND, *arguments, folder).seconds:.1f} s; "
                f"Python {twin.seconds:.1f} s"
            )
        settings = yaml.safe_load(study.read_text())
        del settings["binning"]
        for title in ("One report", "One report, revised"):
            study.write_text(yaml.safe_dump(settings | {"title": title}))
            rendered = run(COMMAND, "render", folder)
        print(f"  render the archetype report alone after a change of title: {rendered}")


@section(*((kind, size) for kind in ("health", "policies") for size in (100_000, MILLION)))
def growth(*folders: Path) -> None:
    for folder in folders:
        analysed, rendered = from_nothing("analyse", folder), run(COMMAND, "render", folder)
        megabytes = sum(path.stat().st_size for path in (folder / "_site").rglob("*")) / 1e6
        print(
            f"  {folder.name}: analyse {analysed}; then render {rendered.seconds:.1f} s, "
            f"site {megabytes:.1f} MB"
        )


@section(
    *(
        ("health", size, "parquet", shape)
        for size in (8000, 200_000)
        for shape in ("plain", "many-segments", "five-years", "paid-dates")
    ),
    *(("policies", size, "parquet", "select-basis") for size in (5000, 200_000)),
)
def features(*folders: Path) -> None:
    """Through the command, and through a model fitted on frames that it has first to load."""
    for folder in folders:
        fit = python(f"from benchmarks.books import fit_on_frames; fit_on_frames({str(folder)!r})")
        print(f"  {folder.name}: analyse {from_nothing('analyse', folder)}; fit on frames {fit}")


@section(
    *(("health", 100_000, "parquet", shape) for shape in ("30-categories", "long-ids", "lines")),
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
