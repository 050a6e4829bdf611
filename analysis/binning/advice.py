"""What should be done with the basis? Keep it, rescale it or reshape it."""

from dataclasses import dataclass
from typing import Annotated

from analysis.results import Answer
from schemas.roles import Private, Public

KEEP, RESCALE, RESHAPE = "keep", "rescale", "reshape"
# A smaller difference in level, slope or weight by amount is not worth a change of basis.
WORTH_CHANGING = 0.05


@dataclass(frozen=True)
class Advice(Answer):
    advice: Annotated[str, Public("keep, rescale or reshape")]
    scale: Annotated[float, Private("Actual over expected in the periods judged, or 1 if the advice is keep")]
    beyond_chance: Annotated[bool, Public("Whether the level differs from the basis’s by more than chance")]


def advise(shape_fits: bool, ratio: float, lower: float, upper: float) -> Advice:
    """From the verdict on shape, and actual over expected with its interval."""
    beyond_chance = lower > 1 or upper < 1
    if not shape_fits:
        return Advice(RESHAPE, ratio, beyond_chance)
    if beyond_chance and abs(ratio - 1) > WORTH_CHANGING:
        return Advice(RESCALE, ratio, beyond_chance)
    return Advice(KEEP, 1.0, beyond_chance)
