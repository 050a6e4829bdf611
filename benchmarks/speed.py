"""Time and peak memory beside the baselines, in one run. Each job is a fresh process, imports included.

Run: python -m benchmarks.speed [SECTION ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks import books

MILLION = 1_000_000
COMMAND = str(Path(sys.executable).with_name("riskreport"))


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def run(*command: object) -> Run:
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        output = job.stdout.read() if job.stdout else ""
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{output}")
    return Run(
        time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output
    )


def book(kind: str, *options: object) -> Path:
    """Made in another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(getattr(books, kind), *options).result()


def from_nothing(command: str, folder: Path, *before: object) -> Run:
    for name in ("_results", "_site"):
        shutil.rmtree(folder / name, ignore_errors=True)
    return run(*before, COMMAND, command, folder)


def baseline(*arguments: object) -> Run:
    return run(sys.executable, "-m", "benchmarks.baselines", *arguments)


def python(code: str) -> Run:
    return run(sys.executable, "-c", f"import analysis; {code}")


def archetypes() -> None:
    folder = book("health", MILLION)
    theirs, ours = baseline("recipe", folder), from_nothing("analyse", folder)
    print(
        f"  recipe {theirs}; analyse {ours}: {theirs.seconds / ours.seconds:.1f}x faster, "
        f"{theirs.gigabytes / ours.gigabytes:.1f}x leaner"
    )
    full = {int(k): float(inertia) for k, inertia in map(str.split, theirs.output.splitlines())}
    gaps = (
        pd.read_csv(folder / "_results/archetypes/k_selection.csv").set_index("k")["inertia"]
        / pd.Series(full)
        - 1
    )
    k = len(pd.read_csv(folder / "_results/archetypes/clusters.csv"))
    print(f"  inertia over ten full starts: {gaps[k]:+.4%} at the chosen k, {gaps.max():+.2%} at worst")


def nearest() -> None:
    folder = book("policies", MILLION)
    for factors in (["age", "duration"], ["age", "duration", "calendar"]):
        theirs = float(baseline("balltree", folder, *factors).output)
        ours = float(run(sys.executable, "-m", "benchmarks.walk", folder, *factors).output)
        print(
            f"  {len(factors)} factors: BallTree {theirs:.0f} s (extrapolated); exact {ours:.1f} s: "
            f"{theirs / ours:.0f}x faster"
        )


def binning() -> None:
    folder = book("policies", MILLION)
    theirs, ours = (
        float(baseline("balltree", folder, "age", "duration").output),
        from_nothing("analyse", folder),
    )
    print(
        f"  BallTree step {theirs:.0f} s (extrapolated); analyse {ours}: {theirs / ours.seconds:.0f}x faster"
    )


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
        points = folder / "data/example/basis.csv"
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
            print(
                f"  {name}: command {run(COMMAND, *arguments, folder).seconds:.1f} s; "
                f"Python {twin.seconds:.1f} s"
            )


def growth() -> None:
    for kind in ("health", "policies"):
        for size in (100_000, MILLION):
            folder = book(kind, size)
            analysed, rendered = from_nothing("analyse", folder), run(COMMAND, "render", folder)
            megabytes = sum(path.stat().st_size for path in (folder / "_site").rglob("*")) / 1e6
            print(
                f"  {kind} {size:,}: analyse {analysed}; then render {rendered.seconds:.1f} s, "
                f"site {megabytes:.1f} MB"
            )


def shapes() -> None:
    cases = [("health", 100_000, "parquet", shape) for shape in ("30-categories", "long-ids", "lines")]
    cases += [
        ("health", 8000, "xlsx"),
        ("health", 8000, "csv"),
        ("health", MILLION, "csv"),
        ("health", MILLION, "parquet", "lines"),
    ]
    cases += [
        ("policies", MILLION, "parquet", shape) for shape in ("three-factors", "tied", "many-groups", "basis")
    ]
    cases += [("policies", 100_000, "xlsx"), ("policies", MILLION, "csv")]
    for case in cases:
        folder = book(*case)
        print(
            f"  {folder.name}: check {run(COMMAND, 'check', folder).seconds:.1f} s; "
            f"analyse {from_nothing('analyse', folder)}"
        )


def capped() -> None:
    """Linux only. The cap is on writable memory, which counts more than is ever touched."""
    folder, cap = book("health", MILLION, "csv"), 1.5e9
    size = (folder / "encounters.csv").stat().st_size
    print(
        f"  a {size / 1e9:.1f} GB file under a {cap / 1e9:.1f} GB cap: "
        f"{from_nothing('analyse', folder, 'prlimit', f'--data={cap:.0f}')}"
    )


SECTIONS = [commands, archetypes, nearest, binning, growth, shapes, capped]

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for section in SECTIONS:
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            print(section.__name__)
            section()
