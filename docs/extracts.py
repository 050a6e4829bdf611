"""Writes the tutorial's simulated extracts, as an administration system might: python -m docs.extracts DIR"""

import sys
from pathlib import Path

import pandas as pd

from analysis.simulate.health import simulate_health
from analysis.simulate.policies import simulate_policies


def write_extracts(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    encounters, members, _ = simulate_health(2000, seed=1)
    claims = encounters.set_axis(
        ["Claim No", "Member No", "Date of Service", "Claim Type", "Allowed Amt"], axis=1
    )
    claims.to_csv(folder / "claims.csv", index=False, date_format="%d/%m/%Y")
    members.rename(columns={"member_id": "Member No"}).to_csv(folder / "members.csv", index=False)

    policies = simulate_policies(3000, seed=1)

    def dated(duration: str) -> pd.Series:
        return policies["issue_date"] + pd.to_timedelta((policies[duration] * 365.25).round(), "D")

    census = {
        "Policy No": policies["policy_id"],
        "Issue Date": policies["issue_date"],
        "Issue Age": policies["issue_age"],
        "Entry Date": dated("entry_duration"),
        "Exit Date": dated("exit_duration"),
        "Status": policies["status"].replace("In force", "Matured"),
        "Channel": policies["channel"],
    }
    pd.DataFrame(census).to_csv(folder / "census.csv", index=False, sep=";")


if __name__ == "__main__":
    write_extracts(Path(sys.argv[1]))
