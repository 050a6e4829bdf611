"""The kinds of report. A kind's name also names its section of study.yml and its document."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    title: str
    # The count in summary.json on which everything rests.
    counted: str
    # Named, not imported, so that a command with nothing to do starts at once.
    model: str
    results: str
    layout: str


KINDS = {
    "archetypes": Kind(
        "Member archetypes",
        "members",
        "analysis.models.archetypes:Archetypes",
        "analysis.rating.study:ArchetypeResults",
        "analysis.exhibits.archetypes.layout:LAYOUT",
    ),
    "binning": Kind(
        "Cluster binning",
        "claims",
        "analysis.models.bins:ClusterBins",
        "analysis.experience.study:BinningResults",
        "analysis.exhibits.binning.layout:LAYOUT",
    ),
}
