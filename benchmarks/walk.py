"""Prints the seconds that exact nearest-claim exposure takes.

Run: python -m benchmarks.walk STUDY FACTORS...
"""

import sys
import time
from pathlib import Path

from analysis.bins.clusters import ClaimCells
from analysis.bins.spells import Spells
from analysis.inputs.policies.experience import read_experience
from schemas.binning import BinningSettings

if __name__ == "__main__":
    settings = BinningSettings.model_validate(
        {"policies": "policies.parquet", "claim": "Lapsed", "factors": sys.argv[2:]}
    )
    spells = Spells.from_frame(read_experience(Path(sys.argv[1]), settings).spells)
    began = time.perf_counter()
    ClaimCells(spells, dict.fromkeys(sys.argv[2:], 1.0))
    print(time.perf_counter() - began)
