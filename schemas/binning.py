"""The binning section of study.yml."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from schemas.fields import AnyCase, Day, Strict, Texts, as_list, auto_as_none, keyword
from schemas.source import Sources

FACTORS = ("age", "duration", "calendar")
MAX_BINS = 2000


def _rising(edges: list[float]) -> list[float]:
    if any(low >= high for low, high in zip(edges, edges[1:])):
        raise ValueError("break points must rise")
    return edges


def _as_groupings(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs = [item if isinstance(item, dict) else {item: None} for item in as_list(value)]
    return {name: edges for pair in pairs for name, edges in pair.items()}


Factor = Annotated[Literal["age", "duration", "calendar"], AnyCase]
Edges = Annotated[list[float], Field(min_length=1, max_length=200), AfterValidator(_rising)]


class BinningSettings(Strict):
    policies: Sources
    claim: Texts
    start: Day | None = None
    end: Day | None = None
    factors: Annotated[list[Factor], BeforeValidator(as_list), Field(min_length=1)] = ["age", "duration"]
    bins: Annotated[Annotated[int, Field(ge=1, le=MAX_BINS)] | None, BeforeValidator(auto_as_none)] = None
    weights: Annotated[
        dict[Factor, Annotated[float, Field(ge=0, le=1e6)]] | None, BeforeValidator(auto_as_none)
    ] = None
    expert: dict[Factor, Edges] = {}
    exit_day: Annotated[Literal["exposed", "not-exposed"], AnyCase] = "exposed"
    by: Annotated[dict[str, Edges | None], BeforeValidator(_as_groupings), Field(max_length=20)] = {}
    basis: Sources | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="before")
    @classmethod
    def _spell_out_equal_weights(cls, given: Any) -> Any:
        if isinstance(given, dict) and keyword(given.get("weights")) == "equal":
            factors = as_list(given.get("factors") or cls.model_fields["factors"].default)
            return given | {"weights": {factor: 1 for factor in map(keyword, factors) if factor in FACTORS}}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.factors)) < len(self.factors):
            raise ValueError("factors lists a factor twice")
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.weights is not None and set(self.weights) != set(self.factors):
            raise ValueError(f"weights needs one number for each factor: {', '.join(self.factors)}")
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError("at least one of the weights must be above zero")
        if strays := set(self.expert) - set(self.factors):
            raise ValueError(f"expert names {', '.join(sorted(strays))}, which is not in factors")
        return self
