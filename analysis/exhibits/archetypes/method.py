"""The appendix: the method, what used a sample, and what became of the rows."""

from analysis.archetypes import choices, clustering, rules, selection, structure
from analysis.archetypes.model import STEPS_IN_MEDIAN
from analysis.archetypes.results import ArchetypeResults
from analysis.exhibits.archetypes.shared import Shown, in_money
from analysis.exhibits.common_sections import reconciliation_table
from analysis.exhibits.rating.words import money_format
from analysis.exhibits.section import Section
from analysis.exhibits.table import Table
from analysis.exhibits.text import Text

section = Section()
SAMPLES = {
    "the k-means starts, which are then refined on all members": clustering.SAMPLE,
    "the silhouettes": selection.SILHOUETTE_SAMPLE,
    "the tests of stability and of real groups": structure.SAMPLE,
    "the effect of the choices": choices.COMPARED,
    "the rules": rules.SAMPLE,
}


@section.text("method")
def method(results: ArchetypeResults, view: Shown) -> list[Text]:
    profiles = (
        "Each member’s year becomes one row: a count of encounters for each service, the total allowed, and "
        "the number of months with any encounter. Lines of one claim are one encounter. A reversal nets "
        "against its claim, and any other negative amount nets against the member’s year. Only members with "
        f"{results.membership.months_needed:g} months of cover or more are clustered."
    )
    scaling = (
        "A few members use far more than the rest, so each value is replaced by the log of one plus itself. "
        f"Cost is first counted in {STEPS_IN_MEDIAN:,}ths of the median claimant’s, so that the currency "
        "makes no difference. Each feature is then standardised, so that none outweighs the others."
    )
    k_means = (
        "K-means places centres, gives each member to the nearest, moves each centre to the mean of its "
        "members, and repeats until nothing moves. The best of many starts is kept. Inertia is the total "
        "squared distance from members to their centres. The silhouette runs from −1 to 1, and measures how "
        "much closer members are to their own group than to the next. Names follow from the profiles."
    )
    real = (
        "K-means returns as many clusters as it is asked for, even from noise, so the groups are compared "
        "with those of simulated books whose members come from one smooth population. One kind has this "
        "book’s spread of each service and its correlations; the other has its range of total use. Groups "
        f"are real when this book’s inertia is at least {1 - structure.TIGHT_ENOUGH:.0%} below both, and "
        f"{structure.BEYOND_CHANCE} standard deviations below. They are also real when each is parted from "
        f"the next by a range of total use with at most {structure.GAP_FILL:.0%} of the members due there. "
        "A choice of method matters when it moves "
        f"{choices.MATERIAL:.0%} of the members. Rules are usable when each archetype’s find "
        f"{rules.USABLE:.0%} of its held-out members, and are right as often."
    )
    headings = {"Profiles.": profiles, "Scaling.": scaling, "Clustering.": k_means, "Real groups.": real}
    return [Text(*paragraph) for paragraph in headings.items()]


@section.text("samples")
def samples(results: ArchetypeResults, view: Shown) -> list[Text]:
    uses = "; ".join(
        f"{use} ({size:,})" for use, size in SAMPLES.items() if size < results.membership.members
    )
    sampled = f"Every member is labelled and counted. These use a random sample of members: {uses}."
    return [Text("Samples.", sampled if uses else "Every figure uses all members.")]


@section.table("reconciliation")
def reconciliation(results: ArchetypeResults, view: Shown) -> Table:
    return reconciliation_table(
        results, in_money(view, "Allowed amount"), money_format(results.reconciliation["quantity"])
    )
