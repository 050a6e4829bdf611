"""Whom care management should target."""

from analysis.archetypes.forecast.care import Care
from analysis.report.archetypes.forecast.years import ForecastView, years
from analysis.report.section import Section
from analysis.report.text import Text, listing

section = Section("care")


def target(view: ForecastView) -> Text:
    top = view.results.clusters.set_index("archetype").loc[view.results.care.costliest]
    if not top.members > 0:
        body = "The analyst’s own results name its members."
        return Text("The costliest archetype is too small to report on.", body)
    means = zip([top.mean_allowed, top.next_mean], years(view))
    costs = listing(f"{mean:,.0f} a head in {year}" for mean, year in means if mean >= 0)
    lead = f"Point care management at {top.name}: {top.members:,.0f} members."
    return Text(lead, costs and f"They cost {costs}.")


@section.text("care-management")
def care_management(answer: Care, view: ForecastView) -> list[Text]:
    caution = (
        "Judge a programme against a control group: the cost of a group picked for a bad year tends to fall "
        "without any help."
    )
    return [target(view), Text(body=caution)]
