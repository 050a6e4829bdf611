"""The example study's files, and how they are recognised."""

import json
from pathlib import Path

# The committed files. Other library versions can write other bytes, so `init` records its own beside them.
_COMMITTED = Path(__file__).with_name("example.sha256")
RECORD = Path("data/example/simulated.sha256.json")
SEED = 0
# The policies run for seven years, and their file was drawn at the end of this day.
POLICIES, EXTRACTED = 6500, "2022-12-31"


def simulated_hashes(folder: Path) -> set[str]:
    written = json.loads((folder / RECORD).read_text("utf-8")) if (folder / RECORD).is_file() else []
    return {*_COMMITTED.read_text("utf-8").split(), *written}


def write_example(data: Path) -> list[Path]:
    """Returns the files that describe people."""
    import pandas as pd

    from analysis.simulate.health import simulate_health
    from analysis.simulate.policies import as_extracted, simulate_policies

    data.mkdir(parents=True, exist_ok=True)
    encounters, members, truth = simulate_health(seed=SEED)
    encounters.to_parquet(data / "encounters.parquet", index=False, compression="zstd")
    policies = as_extracted(simulate_policies(POLICIES, SEED), EXTRACTED)
    basis = pd.DataFrame({"duration": [4, 5, 6], "rate": 0.14})
    tables = {"members": members, "archetypes": truth, "policies": policies, "basis": basis}
    for name, table in tables.items():
        table.to_csv(data / f"{name}.csv", index=False, lineterminator="\n")
    return [data / name for name in ("encounters.parquet", "members.csv", "archetypes.csv", "policies.csv")]
