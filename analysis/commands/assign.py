"""Scores new members and new points from the stored models."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pandera.pandas import DataFrameSchema
from scipy.spatial import KDTree

from analysis.archetypes.cover import missing_months
from analysis.archetypes.model import MemberModel, feature_names, nearest, profiles
from analysis.errors import StudyError
from analysis.inputs.encounters.book import read_book
from analysis.inputs.files.formats import ROW
from analysis.inputs.files.reader import Part, open_parts
from analysis.inputs.rows import Rows
from analysis.inputs.study import load_study
from analysis.store.hashing import read_json
from analysis.store.refresh import cautions
from analysis.store.tables import read_csv, write_csv
from analysis.store.workspace import RESULTS
from schemas.fields import fold
from schemas.member_tables import ENCOUNTERS, MEMBERS
from schemas.policy_tables import POINTS
from schemas.source import Source

Table: TypeAlias = str | Path | pd.DataFrame
# A feature's mean, in the study's standard deviations; and the population stability index of the shares.
FEATURE_DRIFT, SHARE_DRIFT = 0.25, 0.1


@dataclass(frozen=True)
class Assignment:
    table: pd.DataFrame
    # Unknown categories, drift, and points outside the experience.
    notes: list[str]

    def save(self, path: str | Path) -> None:
        path = Path(path)
        if path.suffix.lower() == ".parquet":
            self.table.to_parquet(path, index=False)
        elif path.suffix.lower() == ".csv":
            write_csv(self.table, path)
        else:
            raise StudyError(f"{path}: the output must be a .csv or .parquet file.")


def _stored(folder: Path, report: str) -> Path:
    if not (folder / RESULTS / report / "model.json").is_file():
        raise StudyError(f"There is no stored {report} model in {folder}. Run riskreport analyse first.")
    return folder / RESULTS / report


@contextmanager
def _as_file(table: Table) -> Iterator[str]:
    """A frame takes the same path as a file, so it meets the same checks."""
    if not isinstance(table, pd.DataFrame):
        yield str(Path(table).absolute())
        return
    with tempfile.TemporaryDirectory() as scratch:
        table.to_parquet(Path(scratch) / "table.parquet", index=False)
        yield str(Path(scratch) / "table.parquet")


def _sources(folder: Path, path: str, sources: list[Source], schema: DataFrameSchema) -> list[Source]:
    """A new file is read by the study's entries whose columns it has, or else as a file in our own names."""
    by_file: dict[str | None, list[Source]] = {}
    for source in sources:
        with suppress(StudyError):
            moved = source.model_copy(update={"path": path, "table": None})
            open_parts(folder, [moved], schema)
            by_file.setdefault(source.path, []).append(moved)
    kinds = list(by_file.values())
    if any(kind != kinds[0] for kind in kinds):
        raise StudyError(
            f"{path} fits several of the {schema.name} entries in study.yml. List the new files there, "
            "and give only --year."
        )
    return kinds[0] if kinds else [Source(path=path)]


def assign_members(
    folder: str | Path = ".",
    *,
    encounters: Table | None = None,
    members: Table | None = None,
    year: int | None = None,
) -> Assignment:
    """Each member's archetype. What is not given is as in study.yml."""
    folder = Path(folder).resolve()
    model = MemberModel.from_dict(read_json(_stored(folder, "archetypes") / "model.json"))
    settings = load_study(folder).archetypes
    if settings is None:
        raise StudyError("study.yml has no archetypes section.")
    year = year or model.year
    with (
        _as_file("" if encounters is None else encounters) as first,
        _as_file("" if members is None else members) as second,
    ):
        update: dict = {"year": year, "truth": None}
        if encounters is not None:
            update |= {
                "encounters": _sources(folder, first, settings.encounters, ENCOUNTERS),
                "engine": "duckdb",
            }
        if members is not None:
            update["members"] = _sources(folder, second, settings.members, MEMBERS)
        book = read_book(folder, settings.model_copy(update=update))
    counts = {fold(name): values[:, 0] for name, values in zip(book.categories, book.counts)}
    known = np.array([counts.get(fold(name), np.zeros(len(book.cost), int)) for name in model.categories])
    scaled = model.scale(profiles(known, book.cost[:, 0], book.active_months[:, 0]))
    labels = nearest(scaled, np.array(model.centres))

    notes = cautions(book)
    unknown = {
        n: int(counts[fold(n)].sum()) for n in book.categories if fold(n) not in map(fold, model.categories)
    }
    notes += [
        f"Unknown category {name}: its {count:,} encounters add to cost and active months only."
        for name, count in unknown.items()
        if count
    ]
    notes += [
        f"The category {name} has no encounters in {year}."
        for name, values in zip(model.categories, known)
        if not values.any()
    ]
    if missing := missing_months(book.daily[str(year)]):
        notes.append(f"{len(missing)} months of {year} are missing, so members look healthier than they are.")
    shifts = zip(feature_names(model.categories), scaled.mean(axis=0))
    notes += [
        f"Drift: {name} is {shift:+.2f} standard deviations from {model.year}."
        for name, shift in shifts
        if abs(shift) > FEATURE_DRIFT
    ]
    shares = np.maximum(np.bincount(labels, minlength=len(model.shares)) / len(labels), 1e-4)
    index = float(((shares - model.shares) * np.log(shares / model.shares)).sum())
    moves = "; ".join(
        f"{name} {was:.0%} to {now:.0%}" for name, was, now in zip(model.archetypes, model.shares, shares)
    )
    notes.append(
        f"{'Drift in the' if index > SHARE_DRIFT else 'Steady'} shares (stability index {index:.2f}): "
        f"{moves}."
    )
    table = pd.DataFrame(
        {"member_id": book.members.table["member_id"], "archetype": np.array(model.archetypes)[labels]}
    )
    return Assignment(
        table.assign(months_covered=book.members.months[:, 0])
        if book.members.cover_from != "assumed"
        else table,
        notes,
    )


def assign_bins(folder: str | Path = ".", *, points: Table) -> Assignment:
    """`points`, with the bin and rate of the claim nearest to each."""
    stored = _stored(Path(folder).resolve(), "binning")
    model = read_json(stored / "model.json")
    factors, weights = list(model["weights"]), list(model["weights"].values())
    with _as_file(points) as path:
        parts = open_parts(
            Path.cwd(),
            [Source(path=path)],
            POINTS,
            lambda present: (set(factors), present & set(model["factors"])),
        )
        rows = Rows(parts)
        rows.ledger.stop_on_problems()
        table = (
            points.reset_index(drop=True)
            if isinstance(points, pd.DataFrame)
            else _whole_table(parts, rows.frame)
        )
    if taken := {"bin", "rate"} & set(table):
        raise StudyError(
            f"The points already have a column {' and '.join(sorted(taken))}. Rename it, "
            "so that it is not lost."
        )
    sites = read_csv(stored / "sites.csv", read_json(stored / "columns.json")["tables"]["sites"])
    origin = sites[factors].to_numpy()[0]
    tree = KDTree((sites[factors].to_numpy() - origin) * weights, balanced_tree=False)
    bins = sites["bin"].to_numpy()[
        tree.query((rows.frame[factors].to_numpy() - origin) * weights, workers=-1)[1]
    ]
    outside = {
        f: int((~rows.frame[f].between(low - 1e-9, high + 1e-9)).sum())
        for f, (low, high) in model["extent"].items()
        if f in rows.frame
    }
    notes = [
        f"{count:,} points lie outside the experience in {f}, and take the nearest bin."
        for f, count in outside.items()
        if count
    ]
    return Assignment(table.assign(bin=bins, rate=np.array(model["rates"])[bins - 1]), notes)


def _whole_table(parts: list[Part], valid: pd.DataFrame) -> pd.DataFrame:
    """Every column of the valid rows, as written."""
    frames = []
    for at, part in enumerate(parts):
        named = [spot for spot, name in enumerate(part.file.header) if name.strip()]
        cells = pa.concat_tables(part.file.batches(dict.fromkeys(named, "label"))).to_pandas().set_index(ROW)
        kept = cells.loc[valid["row"][valid["part"] == at], list(map(str, named))]
        frames.append(kept.set_axis([part.file.header[spot].strip() for spot in named], axis=1))
    return pd.concat(frames, ignore_index=True)
