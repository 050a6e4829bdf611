"""Simulated studies for the benchmarks. Each is written once, under data/bench or RISKREPORT_BENCH_DATA."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import analysis
from analysis.simulate.health import simulate_encounters, simulate_health, with_ids
from analysis.simulate.lives import END, select_grid, simulate_lives, steeper_than_table
from analysis.simulate.policies import simulate_policies

ROOT = Path(os.environ.get("RISKREPORT_BENCH_DATA") or Path(__file__).resolve().parents[1] / "data" / "bench")
SEED = 7
SEGMENTS = {"employer": 1000, "product": 12, "region": 50}
Book = tuple[pd.DataFrame, pd.DataFrame]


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


def _thirty_categories(size: int, random: np.random.Generator) -> Book:
    rates = random.gamma(0.6, 1.2, (4, 30))[random.integers(0, 4, size)]
    years = [simulate_encounters(rates, np.full(30, 300.0), year, random) for year in (2024, 2025)]
    return with_ids(pd.concat(years, ignore_index=True), size)


def _five_years(size: int, random: np.random.Generator) -> Book:
    rates = random.gamma(1.5, 2, (size, 1)) * np.array([1.5, 4, 0.6, 1, 0.3, 0.15, 0.04, 0.06])
    prices = np.array([190, 150, 320, 100, 750, 2000, 22000, 5200])
    years = [simulate_encounters(rates, prices, year, random) for year in range(2021, 2026)]
    return with_ids(pd.concat(years, ignore_index=True), size)


def _as_lines(encounters: pd.DataFrame) -> pd.DataFrame:
    """Every other claim gets a second line, straight after its first."""
    claim = np.repeat(np.arange(len(encounters)), np.resize([2, 1], len(encounters)))
    lines = encounters.take(claim)
    return lines.assign(allowed=lines["allowed"].mask(np.append(False, np.diff(claim) == 0), 12.5))


def _adjusted(lines: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """At the end of the file, 2% of claims are reversed and billed again, and 1% reversed under a new id."""
    fate = random.random(len(lines))[pd.factorize(lines["encounter_id"])[0]]
    wrong, void = lines[fate < 0.02], lines[fate > 0.99]
    later = [
        wrong.assign(allowed=-wrong["allowed"]),
        wrong.assign(allowed=(wrong["allowed"] * 0.9).round(2)),
        void.assign(allowed=-void["allowed"], encounter_id="R" + void["encounter_id"]),
    ]
    return pd.concat([lines, *later])


def _health_book(size: int, shape: str) -> Book:
    random = np.random.default_rng(SEED)
    if make := {"30-categories": _thirty_categories, "five-years": _five_years}.get(shape):
        return make(size, random)
    encounters, members, _ = simulate_health(size, seed=SEED)
    match shape:
        case "long-ids":
            for table, name in (
                (encounters, "encounter_id"),
                (encounters, "member_id"),
                (members, "member_id"),
            ):
                table[name] = "3f2b8c1e-9d4a-4e67-b0c5-7a1d" + table[name]
        case "shuffled":
            encounters = encounters.sample(frac=1, random_state=SEED)
        case "lines":
            encounters = _as_lines(encounters)
        case "lines-shuffled":
            encounters = _as_lines(encounters).sample(frac=1, random_state=SEED)
        case "lines-adjusted":
            encounters = _adjusted(_as_lines(encounters), random)
        case "paid-dates":
            lag = random.gamma(1.6, 20, len(encounters)).astype("timedelta64[D]")
            encounters["paid_date"] = encounters["service_date"] + lag
            encounters = encounters[encounters["paid_date"] < "2026-01-01"]
        case "employers":
            members["employer"] = "Employer " + pd.Series(random.zipf(1.2, size) % 2000).astype("str")
        case "many-segments":
            for name, levels in SEGMENTS.items():
                members[name] = name + pd.Series(random.integers(0, levels, size)).astype("str")
    return encounters, members


def health(size: int, form: str = "parquet", shape: str = "plain") -> Path:
    """`shape` is plain, or one that _health_book names."""
    source = {"path": f"encounters.{form}"} | ({"line_amounts": "sum"} if "lines" in shape else {})
    section = {"year": 2024, "encounters": source, "members": "members.csv", "engine": "local"}
    return _study(
        f"health-{size}-{form}-{shape}",
        {
            "archetypes": section
            | {"by": {"many-segments": list(SEGMENTS), "employers": ["employer"]}.get(shape)}
        },
        lambda: dict(zip([source["path"], "members.csv"], _health_book(size, shape))),
    )


def policies(size: int, form: str = "parquet", shape: str = "plain") -> Path:
    """`shape` is plain, three-factors, tied, many-groups or basis."""

    def tables() -> dict[str, pd.DataFrame]:
        book = simulate_policies(size, seed=SEED)
        if shape == "tied":
            book = book.assign(
                issue_age=book["issue_age"] // 1, exit_duration=np.ceil(book["exit_duration"] * 12) / 12
            )
        if shape == "many-groups":
            random = np.random.default_rng(SEED)
            book = book.assign(
                **{
                    f"group{n}": pd.Categorical.from_codes(
                        random.integers(0, 100, size), [f"g{i}" for i in range(100)]
                    )
                    for n in range(5)
                }
            )
        keys = {"age": range(18, 75), "duration": range(4, 7)}
        basis = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame().assign(q=0.14)
        return {f"policies.{form}": book, "basis.csv": basis}

    extra = {
        "three-factors": {"factors": ["age", "duration", "calendar"]},
        "many-groups": {"by": [f"group{n}" for n in range(5)]},
        "basis": {"basis": "basis.csv"},
    }
    section = {"policies": f"policies.{form}", "claim": "Lapsed"} | extra.get(shape, {})
    return _study(f"policies-{size}-{form}-{shape}", {"binning": section}, tables)


def _office(size: int, shape: str) -> pd.DataFrame:
    """Lives that hold several policies, some of them rated. The table is wrong by age, size and issue."""

    def rating(amount: pd.Series) -> np.ndarray:
        return np.where(amount % 20_000 == 0, 2.0, 1.0)

    def times(year: pd.DataFrame) -> pd.Series:
        new_terms = np.where(year["calendar"] - year["duration"] > 2016.5, 1.3, 1)
        return steeper_than_table(year) * new_terms * (year["amount"] / 2e5) ** -0.1 * rating(year["amount"])

    random = np.random.default_rng(SEED)
    held = random.geometric(0.6, size)
    held = held[held.cumsum() <= size]
    lives = simulate_lives(len(held), SEED, times).rename(columns={"policy_id": "life_id"})
    days_old = (lives.pop("issue_age") + random.random(len(lives))) * 365.25
    lives["birth_date"] = lives["issue_date"] - pd.to_timedelta(days_old.round(), "D")
    lives["multiple"], lives["plan"] = rating(lives["amount"]), random.choice(list("ABCDEFGH"), len(lives))
    if shape == "counts":
        return lives.drop(columns="life_id").assign(count=held)
    book = lives.take(np.repeat(lives.index, held)).reset_index(drop=True).reset_index(names="policy_id")
    return book if shape == "life-ids" else book.drop(columns=["life_id", "multiple"])


def office(size: int, shape: str) -> Path:
    """`size` policies. `shape` is life-ids or counts, against a select table; or bare, with neither."""
    section = {"policies": "policies.parquet", "claim": "Death", "start": "2018-01-01", "end": END}
    section["by"] = ["sex", "plan"]
    if shape != "bare":
        section["basis"] = [{"path": f"{sex}.csv", "constants": {"sex": sex}, "per": 1000} for sex in "FM"]
    return _study(
        f"office-{size}-{shape}",
        {"binning": section},
        lambda: {"policies.parquet": _office(size, shape)} | {f"{sex}.csv": select_grid(sex) for sex in "FM"},
    )


def plan(size: int, shape: str) -> Path:
    """`size` members, with an employer for each 500. `shape` is sound, or numbered lines with a break."""

    def tables() -> dict[str, pd.DataFrame]:
        # Here, so that a timed fit does not pay for its imports.
        from benchmarks.plans import BREAKS, simulate_plan

        book = simulate_plan(size, SEED, employers=max(size // 500, 2))
        claims = book.encounters
        if shape == "lines":
            claims = _as_lines(BREAKS["amounts turn to cents"](book))
            claims["line_number"] = 1 + claims["encounter_id"].duplicated()
        return {
            "encounters.parquet": claims,
            "members.parquet": book.members.drop(columns=["age", "true_cost"]),
        }

    section = {
        "year": 2024,
        "encounters": "encounters.parquet",
        "members": "members.parquet",
        "by": "employer",
    }
    if shape == "lines":
        section["encounters"] = {"path": "encounters.parquet", "line_amounts": "sum"}
        section["accept_breaks"] = ["Tests"]
    return _study(f"plan-{size}-{shape}", {"archetypes": section}, tables)


def frames_of(folder: str) -> dict[str, pd.DataFrame]:
    """Those of an office or a plan, by the name of the input."""
    return {path.stem: pd.read_parquet(path) for path in Path(folder).glob("*.parquet")}


def fit_on_frames(folder: str) -> None:
    """What `analyse` does for an office or a plan, from Python."""
    os.chdir(folder)
    ((kind, settings),) = yaml.safe_load(Path("study.yml").read_text()).items()
    frames = frames_of(folder)
    for name in frames:
        if isinstance(source := settings.pop(name), dict):
            settings[name] = {key: value for key, value in source.items() if key != "path"}
    (analysis.Archetypes if kind == "archetypes" else analysis.ClusterBins)(**settings).fit(**frames)
