"""Lives that die by a select table. `python -m analysis.simulate.lives DIR` writes a study of them."""

import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.simulate.example import RECORD

SELECT_YEARS, FIRST_ISSUE, END = 5, "2005-01-01", "2024-12-31"
# What multiplies the table's q in a policy year, given columns age, duration, calendar, sex and amount.
Times = Callable[[pd.DataFrame], np.ndarray | pd.Series | float]
STUDY = f"""\
title: Term assurance mortality
purpose: To show a review of a select table, on simulated lives.
binning:
  policies: data/policies.csv
  claim: [Death]
  start: 2018-01-01
  end: {END}
  by: [sex]
  basis:
    - {{path: data/female.csv, constants: {{sex: F}}, per: 1000}}
    - {{path: data/male.csv, constants: {{sex: M}}, per: 1000}}
"""


def table_q(age: np.ndarray, duration: np.ndarray | int, is_female: np.ndarray | bool) -> np.ndarray:
    """Makeham's law at the attained age, and lighter in the select years."""
    selection = np.minimum(0.55 + 0.45 * duration / SELECT_YEARS, 1)
    return np.asarray((0.0005 + 0.000025 * np.exp(0.098 * age)) * selection * np.where(is_female, 0.72, 1))


def select_grid(sex: str) -> pd.DataFrame:
    """As such tables are printed: per 1,000, with each row's ultimate rate after its select years."""
    ages = np.arange(25, 96)
    years = {str(year + 1): table_q(ages + year, year, sex == "F") for year in range(SELECT_YEARS + 1)}
    years["Ultimate"] = years.pop(str(SELECT_YEARS + 1))
    return (1000 * pd.DataFrame(years, pd.Index(ages, name="Issue age"))).round(4).reset_index()


def simulate_lives(size: int = 60_000, seed: int = 0, times: Times = lambda year: 1.0) -> pd.DataFrame:
    """Issued over twenty years, at ages 35 to 74. One in twenty-five lapses each year."""
    random = np.random.default_rng(seed)
    issued = pd.Series(pd.Timestamp(FIRST_ISSUE) + pd.to_timedelta(random.integers(0, 7300, size), "D"))
    age, sex = random.integers(35, 75, size), random.choice(["F", "M"], size)
    amount = (random.lognormal(12, 1, size) + 5000).round(-3)
    death = np.full(size, np.inf)
    for duration in range(20):
        calendar = issued.dt.year + issued.dt.day_of_year / 365.25 + duration + 0.5
        year = pd.DataFrame({"age": age + duration, "duration": duration, "calendar": calendar, "sex": sex})
        q = table_q(age + duration, duration, sex == "F") * np.asarray(times(year.assign(amount=amount)))
        wait = random.exponential(1 / -np.log1p(-q.clip(1e-12, 0.999)))
        death = np.where(np.isinf(death) & (wait < 1), duration + wait, death)
    stay = np.minimum(death, random.exponential(25, size)).clip(max=21)
    left = issued + pd.to_timedelta(np.floor(stay * 365.25), "D")
    status = np.where(left > END, "In force", np.where(stay == death, "Death", "Lapse"))
    columns = {"issue_date": issued, "exit_date": left.where(left <= END), "status": status}
    policies = pd.DataFrame(columns | {"issue_age": age, "sex": sex, "amount": amount})
    return policies.rename_axis("policy_id").reset_index()


def steeper_than_table(year: pd.DataFrame) -> pd.Series:
    """The worked example's truth: 80% of the table up to age 55, and 125% from 85."""
    return (0.8 + 0.015 * (year["age"] - 55)).clip(0.8, 1.25)


def write_study(folder: Path) -> None:
    if (folder / "study.yml").exists() or (folder / "data").exists():
        sys.exit(f"{folder} already has a study, and this does not overwrite.")
    (folder / RECORD.parent).mkdir(parents=True)
    tables = {"policies": simulate_lives(times=steeper_than_table)}
    for name, table in (tables | {"female": select_grid("F"), "male": select_grid("M")}).items():
        table.to_csv(folder / "data" / f"{name}.csv", index=False, lineterminator="\n")
    # So that the report says that its data is simulated.
    digest = hashlib.sha256((folder / "data/policies.csv").read_bytes()).hexdigest()
    (folder / RECORD).write_text(json.dumps([digest]), "utf-8")
    (folder / "study.yml").write_text(STUDY, "utf-8")


if __name__ == "__main__":
    write_study(Path(sys.argv[1]))
