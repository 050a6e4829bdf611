"""A health book like the one in the archetype lesson: three hidden states, over two years."""

import numpy as np
import pandas as pd

STATES = np.array(["Healthy", "Chronic-Maintenance", "Heavy-Use"])
_SHARES = [0.613, 0.295, 0.092]
_MOVES = np.array([[0.872, 0.110, 0.018], [0.100, 0.805, 0.095], [0.080, 0.330, 0.590]])
# Yearly visits in each state, then the mean cost of one visit in each state.
_SERVICES = {
    "Office Visit": ([1.7, 5.3, 9.6], [190, 190, 190]),
    "Pharmacy": ([2.45, 26.0, 37.5], [100, 150, 260]),
    "Specialist": ([0.30, 2.7, 9.0], [320, 320, 320]),
    "Lab": ([0.85, 5.2, 11.0], [100, 100, 100]),
    "Imaging": ([0.17, 0.65, 3.8], [600, 750, 1000]),
    "Emergency": ([0.09, 0.27, 2.7], [1700, 2000, 2700]),
    "Inpatient": ([0.01, 0.05, 0.98], [20000, 22000, 33000]),
    "Outpatient Surgery": ([0.05, 0.15, 1.2], [4300, 5200, 7000]),
}
_FRAILTY_SHAPE = np.array([30.0, 30.0, 30.0])
# The rarer services depend most on the person.
_SERVICE_SHAPE = np.array([6, 20, 4, 6, 1.5, 1.8, 1.5, 1.5])
_COST_SPREAD = 0.8
_TREND = 1.06


def simulate_encounters(
    rates: np.ndarray, prices: np.ndarray, year: int, random: np.random.Generator
) -> pd.DataFrame:
    """Poisson visits at `rates` (members by services), in date order. `member` is a row of `rates`."""
    cell = np.repeat(np.arange(rates.size), random.poisson(rates).ravel())
    random.shuffle(cell)
    days = np.arange(f"{year}-01-01", f"{year + 1}-01-01", dtype="datetime64[D]")
    noise = random.lognormal(-(_COST_SPREAD**2) / 2, _COST_SPREAD, len(cell))
    services = [*_SERVICES, *(f"Service {n}" for n in range(len(_SERVICES) + 1, rates.shape[1] + 1))]
    return pd.DataFrame(
        {
            "member": cell // rates.shape[1],
            "service_date": np.repeat(days, random.multinomial(len(cell), [1 / len(days)] * len(days))),
            "service_category": pd.Categorical.from_codes(cell % rates.shape[1], services[: rates.shape[1]]),
            "allowed": (np.broadcast_to(prices, rates.shape).ravel()[cell] * noise).round(2),
        }
    )


def with_ids(encounters: pd.DataFrame, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    ids = "M" + pd.Series(np.arange(1, size + 1)).astype("str").str.zfill(7)
    member = encounters.pop("member").to_numpy()
    encounters.insert(0, "member_id", ids.array.take(member))
    encounters.insert(0, "encounter_id", ("E" + pd.Series(np.arange(1, len(member) + 1)).astype("str")).array)
    return encounters, pd.DataFrame({"member_id": ids})


def simulate_health(
    size: int = 8000, seed: int = 0, year: int = 2024
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Encounters for `year` and the next, members, and the first year's true states."""
    random = np.random.default_rng(seed)
    visits, prices = (np.array(column).T for column in zip(*_SERVICES.values()))
    state = random.permutation(np.searchsorted(np.cumsum(_SHARES), (np.arange(size) + 0.5) / size))
    later = (random.random(size)[:, None] > _MOVES.cumsum(axis=1)[state, :2]).sum(axis=1)
    years = []
    for step, now in enumerate([state, later]):
        frailty = random.gamma(_FRAILTY_SHAPE[now], 1 / _FRAILTY_SHAPE[now])[:, None]
        taste = random.gamma(_SERVICE_SHAPE, 1 / _SERVICE_SHAPE, (size, len(_SERVICES)))
        years.append(
            simulate_encounters(
                visits[now] * frailty * taste, prices[now] * _TREND**step, year + step, random
            )
        )
    encounters, members = with_ids(pd.concat(years, ignore_index=True), size)
    truth = members.assign(archetype=STATES[state])
    age = np.clip(random.normal(np.array([37, 52, 55])[state], 14), 1, 85)
    members["birth_date"] = np.datetime64(f"{year}-01-01") - (age * 365.25).astype(int)
    members["sex"] = random.choice(["F", "M"], size)
    return encounters, members, truth
