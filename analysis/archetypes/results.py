"""What an archetype study finds: an answer for each question of its report."""

from dataclasses import dataclass

from analysis.archetypes.advice import Advice
from analysis.archetypes.answer_key import AnswerKey
from analysis.archetypes.choices import Sensitivity
from analysis.archetypes.components import Projection
from analysis.archetypes.demography import Demography
from analysis.archetypes.groups import Groups
from analysis.archetypes.membership import Membership, Reading
from analysis.archetypes.rules import PlainRules
from analysis.archetypes.selection import Selection
from analysis.archetypes.stability import Stability
from analysis.archetypes.structure import Structure
from analysis.rating.questions import ForecastResults


@dataclass(frozen=True, kw_only=True)
class ArchetypeResults(ForecastResults):
    membership: Membership
    reading: Reading
    selection: Selection
    groups: Groups
    structure: Structure
    stability: Stability
    projection: Projection
    sensitivity: Sensitivity
    plain_rules: PlainRules
    answer_key: AnswerKey | None
    demography: Demography | None
    advice: Advice
