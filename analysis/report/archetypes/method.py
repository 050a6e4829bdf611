"""The appendix: what used a sample, and what became of the rows."""

from analysis.archetypes import choices, clustering, rules, selection, structure
from analysis.archetypes.results import ArchetypeResults
from analysis.report.archetypes.shared import Shown
from analysis.report.common_sections import reconciliation_table
from analysis.report.section import Section
from analysis.report.table import Table
from analysis.report.text import Text

section = Section()
SAMPLES = {
    "the k-means starts, which are then refined on all members": clustering.SAMPLE,
    "the silhouettes": selection.SILHOUETTE_SAMPLE,
    "the tests of stability and of real groups": structure.SAMPLE,
    "the effect of the choices": choices.COMPARED,
    "the rules": rules.SAMPLE,
}


@section.text("samples")
def samples(results: ArchetypeResults, view: Shown) -> list[Text]:
    uses = "; ".join(
        f"{use} ({size:,})" for use, size in SAMPLES.items() if size < results.membership.members
    )
    sampled = f"Every member is labelled and counted. These use a random sample of members: {uses}."
    return [Text("Samples.", sampled if uses else "Every figure uses all members.")]


@section.table("reconciliation")
def reconciliation(results: ArchetypeResults, view: Shown) -> Table:
    return reconciliation_table(results, "Allowed amount", "whole")
