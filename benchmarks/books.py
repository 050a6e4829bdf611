"""Simulated studies for the benchmarks. Each is written once, under data/bench."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from analysis.simulate.health import simulate_encounters, simulate_health, with_ids
from analysis.simulate.policies import simulate_policies

ROOT = Path(__file__).resolve().parents[1] / "data" / "bench"
Change = Callable[[pd.DataFrame], pd.DataFrame]


def _write(table: pd.DataFrame, path: Path) -> None:
    if path.suffix == ".parquet":
        table.to_parquet(path, index=False)
    elif path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_excel(path, index=False, engine="xlsxwriter")


def _study(name: str, section: dict, tables: Callable[[], dict[str, pd.DataFrame]]) -> Path:
    folder = ROOT / name
    if not (folder / "study.yml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for file, table in tables().items():
            _write(table, folder / file)
    (folder / "study.yml").write_text(yaml.safe_dump(section))
    return folder


def health(size: int, form: str = "parquet", shape: str = "plain") -> Path:
    """`shape` is plain, 30-categories, long-ids or lines."""

    def tables() -> dict[str, pd.DataFrame]:
        random = np.random.default_rng(7)
        if shape == "30-categories":
            rates = random.gamma(0.6, 1.2, (4, 30))[random.integers(0, 4, size)]
            years = [simulate_encounters(rates, np.full(30, 300.0), year, random) for year in (2024, 2025)]
            encounters, members = with_ids(pd.concat(years, ignore_index=True), size)
        else:
            encounters, members, _ = simulate_health(size, seed=7)
        if shape == "long-ids":
            for table, column in (
                (encounters, "encounter_id"),
                (encounters, "member_id"),
                (members, "member_id"),
            ):
                table[column] = "3f2b8c1e-9d4a-4e67-b0c5-7a1d" + table[column]
        if shape == "lines":
            encounters = pd.concat([encounters, encounters[::2].assign(allowed=12.5)])
        return {f"encounters.{form}": encounters, "members.csv": members}

    source = {"path": f"encounters.{form}"} | ({"line_amounts": "sum"} if shape == "lines" else {})
    return _study(
        f"health-{size}-{form}-{shape}",
        {"archetypes": {"year": 2024, "encounters": source, "members": "members.csv"}},
        tables,
    )


def policies(size: int, form: str = "parquet", shape: str = "plain") -> Path:
    """`shape` is plain, three-factors, tied, many-groups or basis."""

    def tables() -> dict[str, pd.DataFrame]:
        book = simulate_policies(size, seed=7)
        if shape == "tied":
            book = book.assign(
                issue_age=book["issue_age"] // 1, exit_duration=np.ceil(book["exit_duration"] * 12) / 12
            )
        if shape == "many-groups":
            random = np.random.default_rng(7)
            book = book.assign(
                **{
                    f"group{n}": pd.Categorical.from_codes(
                        random.integers(0, 100, size), [f"g{i}" for i in range(100)]
                    )
                    for n in range(5)
                }
            )
        basis = (
            pd.MultiIndex.from_product([range(18, 75), range(4, 7)], names=["age", "duration"])
            .to_frame()
            .assign(q=0.14)
        )
        return {f"policies.{form}": book, "basis.csv": basis}

    extra = {
        "three-factors": {"factors": ["age", "duration", "calendar"]},
        "many-groups": {"by": [f"group{n}" for n in range(5)]},
        "basis": {"basis": "basis.csv"},
    }
    section = {"policies": f"policies.{form}", "claim": "Lapsed"} | extra.get(shape, {})
    return _study(f"policies-{size}-{form}-{shape}", {"binning": section}, tables)
