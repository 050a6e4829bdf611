"""Names that come from profiles."""

import numpy as np

from analysis.archetypes.model import COST, MONTHS, SHORT_HISTORY
from analysis.errors import StudyError
from schemas.fields import fold

# Stands in a name for a service that few members used.
RARE = "Rare Service"
# A service names an archetype whose centre is this many standard deviations above the mean on it.
HALLMARK = 4
RESERVED = (SHORT_HISTORY, "No cover", "Withheld")
TAKEN = (*RESERVED, "Healthy", "Heavy-Use", "Chronic-Maintenance")


def name_groups(z: np.ndarray, months: np.ndarray, features: list[str]) -> list[str]:
    """`z` are the groups' centres. They are on logs, so one huge claim renames nothing."""
    k, names = len(z), {}
    cheapest, costliest, peak = int(z[:, COST].argmin()), int(z[:, COST].argmax()), z[:, :COST].max(axis=1)
    if z[cheapest].max() < 0.1 and z[cheapest, COST] < -0.3:
        names[cheapest] = "Healthy"
    # One service that far outweighs the rest names the costliest group too.
    is_broad = peak[costliest] < max(HALLMARK, 3 * np.sort([0, *z[costliest, :COST]])[-2])
    if is_broad and peak[costliest] >= 1 and z[costliest, COST] >= 0.6 and z[costliest, MONTHS] > 0.2:
        names[costliest] = "Heavy-Use"
    steady = [
        g for g in range(k) if g not in names and months[g] >= 8 and z[g, MONTHS] > 0.2 and peak[g] < 1.5
    ]
    if steady:
        names[max(steady, key=lambda group: months[group] - 2 * peak[group])] = "Chronic-Maintenance"
    for group in (group for group in range(k) if group not in names):
        names[group] = next(name for name in _descriptions(z[group], features) if name not in names.values())
    return [names[group] for group in range(k)]


def _descriptions(z: np.ndarray, features: list[str]) -> list[str]:
    """From the shortest to the most specific."""
    order = np.argsort(-z[:COST], kind="stable")
    top, bottom = (features[at][:40] for at in order[[0, -1]])
    if z[order[0]] >= 0.5:
        options = [top if z[order[0]] >= HALLMARK and top not in TAKEN else f"High {top}"]
        if len(order) > 1 and z[order[1]] >= 0.3 and features[order[1]] != RARE:
            options.append(f"{options[0]} and {features[order[1]][:40]}")
    else:
        options = ["Light Use" if z[MONTHS] < -0.25 else "Moderate Use"]
    if z[order[-1]] <= -0.3 and bottom != RARE:
        options.append(f"{options[0]}, Low {bottom}")
    ranks = [f"{options[0]}, {'Higher ' if n == 1 else f'Tier {n + 1} '}Cost" for n in range(1, 21)]
    return options + ranks


def apply_overrides(names: list[str], overrides: dict[str, str]) -> list[str]:
    wanted = {fold(ours): theirs for ours, theirs in overrides.items()}
    if unknown := [ours for ours in overrides if fold(ours) not in map(fold, names)]:
        raise StudyError(
            f"study.yml, archetypes.names: no archetype is called {' or '.join(unknown)}. "
            f"This data gives: {'; '.join(names)}."
        )
    renamed = [wanted.get(fold(name), name) for name in names]
    if len(set(map(fold, renamed))) < len(renamed):
        raise StudyError("study.yml, archetypes.names: two archetypes would share a name.")
    if taken := [name for name in renamed if fold(name) in map(fold, RESERVED)]:
        raise StudyError(f"study.yml, archetypes.names: the report uses the name {taken[0]}. Choose another.")
    return renamed
