"""The whole analysis of a book against a select table, beside actxps's actual against expected alone.

Run: python -m benchmarks.review_speed PYTHON [POLICIES], where PYTHON is an interpreter that has actxps.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.jobs import from_nothing, python, run
from benchmarks.speed import TURNS

BOOK = """
from analysis.simulate import lives
from pathlib import Path
folder = Path({folder!r})
lives.write_study(folder)
lives.simulate_lives({size}, 0, lives.steeper_than_table).to_csv(folder / "data/policies.csv", index=False)
"""
ACTXPS = """
import sys
import actxps
import polars as pl
from polars import col

data = sys.argv[1] + "/data/"
census = pl.read_csv(data + "policies.csv", try_parse_dates=True)
files = {"F": "female.csv", "M": "male.csv"}
grids = [pl.read_csv(data + name).with_columns(sex=pl.lit(sex)) for sex, name in files.items()]
table = pl.concat(grids).unpivot(index=["sex", "Issue age"], variable_name="year", value_name="q")
last = table["year"].n_unique()
table = table.with_columns(col("year").replace("Ultimate", last).cast(pl.Int64), col("q") / 1000)
exposed = actxps.ExposedDF(
    census, "2024-12-31", "2018-01-01", "Death",
    col_pol_num="policy_id", col_term_date="exit_date", default_status="In force",
)
year = col("pol_yr").cast(pl.Int64)
exposed.data = exposed.data.with_columns(
    year=year.clip(upper_bound=last), entry=col("issue_age") + (year - last).clip(lower_bound=0)
).join(table.rename({"Issue age": "entry"}), ["sex", "entry", "year"], "left")
for view in ("sex", "pol_yr", "issue_age"):
    for weight in (None, "amount"):
        exposed.group_by(view).exp_stats(expected="q", wt=weight, conf_int=True)
print(exposed.ungroup().exp_stats(expected="q").data["ae_q"][0])
"""


def main(interpreter: str, size: str = "1000000") -> None:
    with TemporaryDirectory() as folder:
        python("pass\n" + BOOK.format(folder=folder, size=int(size)))
        # The quickest run of each counts, since a first one can be far slower.
        turns = [
            (run(interpreter, "-c", ACTXPS, folder), from_nothing("analyse", Path(folder)))
            for _ in range(TURNS)
        ]
        theirs, ours = (min(runs, key=lambda each: each.seconds) for runs in zip(*turns))
        summary = (Path(folder) / "_results/binning/summary.json").read_text()
    ratio = json.loads(summary)["basis"]["ratio"]
    print(f"actxps {theirs}, with a ratio of {float(theirs.output.split()[-1]):.3f}")
    print(f"analyse {ours}, with a ratio of {ratio:.3f}")
    times, cpu_times = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
    print(f"That is {times:.1f} times its time, and {cpu_times:.1f} times its CPU.")


if __name__ == "__main__":
    main(*sys.argv[1:])
