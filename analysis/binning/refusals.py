"""Studies that cannot be binned."""

from analysis.binning.expected import Expected
from analysis.binning.grid import checked_shape, inner, unit_edges
from analysis.binning.spells import Spells
from analysis.errors import StudyError
from analysis.inputs.policies.experience import Experience
from schemas.binning import BinningSettings


def refuse_early(experience: Experience, settings: BinningSettings) -> None:
    """What the analysis would refuse later, so that `check` finds it too."""
    spells = Spells.from_frame(experience.spells)
    checked_shape(inner({factor: unit_edges(spells, factor) for factor in settings.factors}))
    if experience.basis is None:
        return
    book = Expected.of(experience).without(experience.left_out or [])
    if not book.tabulate({}).expected.sum() > 0:
        raise StudyError(
            "basis: it expects no claims anywhere in the experience. "
            "Its factors must be bands' lower edges, in years."
        )
