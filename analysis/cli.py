"""The riskreport command."""

import gc
import logging
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import analysis
from analysis.errors import UNTOUCHED, StudyError, explain
from analysis.parallel import collect_garbage_rarely
from analysis.progress import say, showing

app = typer.Typer(
    help="Archetype and cluster-binning reports from a study.yml.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback would print local variables, and they hold members' records.
    pretty_exceptions_enable=False,
)
assign = typer.Typer(help="Score new members or points from the stored models.", no_args_is_help=True)
app.add_typer(assign, name="assign")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
Out = Annotated[Path, typer.Option(help="The .csv or .parquet file to write.")]
Edition = Annotated[str | None, typer.Option(metavar="ID", help="The edition's id. Any other is refused.")]
HERE = Path()


@app.command()
def init(
    folder: Folder,
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="With --from.")] = None,
    drafted: Annotated[bool, typer.Option("--from", help="Draft study.yml from these extracts.")] = False,
    example: Annotated[bool, typer.Option("--example", help="Add simulated data.")] = False,
    reports: Annotated[bool, typer.Option("--reports", help="Add editable copies of the documents.")] = False,
) -> None:
    """Start a study."""
    # An option cannot take a list of files, so --from only announces them.
    if drafted != bool(files):
        raise typer.BadParameter("--from and its files go together: riskreport init DIR --from FILE...")
    questions = analysis.init(folder, example, reports, from_files=files or [])
    settings, name = folder / "study.yml", shlex.quote(str(folder))
    if questions:
        say("\n".join([*questions, f"Answer these in {settings}, then: riskreport check {name}"]))
    elif example or files:
        say(f"Next: riskreport {'render' if example else 'check'} {name}")
    else:
        say(f"Edit {settings}, then: riskreport check {name}")


@app.command()
def check(folder: Folder = HERE) -> None:
    """Validate the settings and inputs, listing every problem at once."""
    say("\n".join([*analysis.check(folder), "No problems found."]))


@app.command()
def analyse(folder: Folder = HERE) -> None:
    """Write _results/. Needs no Quarto."""
    analysis.analyse(folder)


@app.command()
def render(
    folder: Folder = HERE,
    watch: Annotated[bool, typer.Option("--watch", help="Rebuild on every change.")] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Write unrounded, restricted reports to _results/exact/.")
    ] = False,
) -> None:
    """Analyse what is stale, then write _site/."""
    (analysis.watch if watch else analysis.render)(folder, exact=exact)


def _deliver(assignment: Any, out: Path, *inputs: Path | None) -> None:
    if out.resolve() in [path.resolve() for path in inputs if path]:
        raise StudyError(f"--out would overwrite the input {out}. Choose another name.")
    assignment.save(out)
    say("\n".join([*assignment.notes, f"Wrote {len(assignment.table):,} rows to {out}"]))


@assign.command()
def members(
    out: Out,
    folder: Folder = HERE,
    encounters: Annotated[Path | None, typer.Option(help="By default, the study's.")] = None,
    members: Annotated[Path | None, typer.Option(help="By default, the study's.")] = None,
    year: Annotated[
        str | None, typer.Option(help="A year, or its first day. By default, the study's.")
    ] = None,
) -> None:
    """Archetypes for other members or years."""
    assignment = analysis.assign_members(folder, encounters=encounters, members=members, year=year)
    _deliver(assignment, out, encounters, members)


@assign.command()
def bins(
    points: Annotated[Path, typer.Option(help="A table with a column per factor.")],
    out: Out,
    folder: Folder = HERE,
) -> None:
    """Add bin and rate to a table of points."""
    _deliver(analysis.assign_bins(folder, points=points), out, points)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder, or an archive.")] = HERE,
    edition: Edition = None,
    manifest: Annotated[Path | None, typer.Option(help="A published manifest.json.")] = None,
    run_documents: Annotated[
        bool, typer.Option("--run-documents", help="Run the code in an archive's own documents.")
    ] = False,
) -> None:
    """Make the results and pages again, and compare. Exits with 1 if they differ, or 3 if it cannot."""
    verdict = analysis.verify(folder, manifest, edition=edition, run_documents=run_documents)
    say(str(verdict))
    raise typer.Exit(verdict.exit_status)


@app.command()
def archive(
    to: Annotated[Path, typer.Option(metavar="FILE.zip", help="The private file to write.")],
    folder: Folder = HERE,
    edition: Edition = None,
) -> None:
    """Save all that an auditor needs to verify this edition."""
    analysis.archive(folder, to=to, edition=edition)


@app.command()
def publish(
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="The static site.")],
    folder: Folder = HERE,
    allow_small_change: Annotated[
        bool, typer.Option("--allow-small-change", help="Even if only a few people's data has changed.")
    ] = False,
) -> None:
    """Add this edition to a static site."""
    analysis.publish(folder, to=to, allow_small_change=allow_small_change)


def _prepare_the_process() -> None:
    collect_garbage_rarely()
    # On its first run matplotlib warns that it is listing the fonts, which is no fault.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def main() -> None:
    _prepare_the_process()
    try:
        with showing():
            app()
    except Exception as error:
        sys.exit(explain(error))
    except SystemExit as ending:
        if ending.code == 128 + signal.SIGINT:
            print(f"Stopped. {UNTOUCHED}", file=sys.stderr)
        raise
    finally:
        # Python would otherwise search all that the libraries made for garbage, just before it frees the lot.
        gc.freeze()
