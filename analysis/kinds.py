"""The kinds of report. A kind's name also names its section of study.yml, its packages and its document."""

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
        "analysis.archetypes.results:ArchetypeResults",
        "analysis.report.archetypes:LAYOUT",
    ),
    "binning": Kind(
        "Cluster binning",
        "claims",
        "analysis.models.bins:ClusterBins",
        "analysis.binning.results:BinningResults",
        "analysis.report.binning:LAYOUT",
    ),
}
