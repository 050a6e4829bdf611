"""The columns that several of the binning study's tables have."""

from analysis.binning.poisson import interval
from schemas.binning import FACTORS
from schemas.roles import Amount, Count, Exposure, Public, Role, Worked, ratio


def bounds(expected: str) -> dict[str, Role]:
    return {
        "lower": Worked("Its 95% interval’s start", lambda rows: interval(rows["claims"], rows[expected])[0]),
        "upper": Worked("Its 95% interval’s end", lambda rows: interval(rows["claims"], rows[expected])[1]),
    }


RATE: dict[str, Role] = {
    "claims": Count("Claims"),
    "exposure": Exposure("Central exposure, in years"),
    "rate": ratio("Claims over central exposure", "claims", "exposure"),
}
AMOUNTS: dict[str, Role] = {
    "claim_amount": Amount("The claims’ amounts"),
    "amount_exposure": Amount("Exposure weighted by amount"),
    "amount_rate": ratio("The rate by amount", "claim_amount", "amount_exposure"),
}
YEARLY: dict[str, Role] = {
    "spells": Count("Policy rows with experience here", overlaps=True),
    **RATE,
    "initial_exposure": Exposure("Exposure with each claim run on to the end of its year"),
    "q": ratio("Claims over initial exposure", "claims", "initial_exposure"),
    **AMOUNTS,
}
EDGES: dict[str, Role] = {factor: Public(f"The lower edge in {factor}", of="spells") for factor in FACTORS}
RANGES: dict[str, Role] = {
    f"{factor}_{end}": Public(f"Where it {verb} in {factor}")
    for factor in FACTORS
    for end, verb in (("from", "starts"), ("to", "ends"))
}
