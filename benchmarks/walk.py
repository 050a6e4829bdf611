"""Prints the seconds that exact nearest-claim exposure takes.

Run: python -m benchmarks.walk STUDY FACTORS...
"""

import sys
import time
from pathlib import Path

import pandas as pd

from analysis.binning.bins import Cells
from benchmarks.accuracy import as_spells

if __name__ == "__main__":
    spells = as_spells(pd.read_parquet(Path(sys.argv[1], "policies.parquet")))
    began = time.perf_counter()
    Cells(spells, dict.fromkeys(sys.argv[2:], 1.0))
    print(time.perf_counter() - began)
