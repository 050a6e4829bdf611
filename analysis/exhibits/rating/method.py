"""The appendix's account of the test against the next year."""

from analysis.exhibits.rating.years import ForecastView
from analysis.exhibits.section import Section
from analysis.exhibits.text import Text, sentences, spelled
from analysis.rating.ladder import MATURE
from analysis.rating.questions import ForecastResults
from analysis.rating.rating import ABOUT_AS_GOOD
from analysis.rating.run_out import COMPLETE, USUAL_RUN_OUT
from analysis.rating.tailing_off import SHORTFALL
from analysis.rating.tiers import MOST_TIERS, SMALLEST
from analysis.rating.trial import SAMPLE

section = Section()


@section.text("forecast-method")
def method(results: ForecastResults, view: ForecastView) -> list[Text]:
    run_out = (
        f"With paid dates, a month is incomplete when under {COMPLETE:.0%} of its cost is paid, and one "
        f"under {MATURE:.0%} paid is completed from the year’s average. Without them, months are left out "
        f"when the last falls {SHORTFALL:.0%} short of the usual use, or when under "
        f"{spelled(USUAL_RUN_OUT, 'month')} of payments follow them."
    )
    next_year = (
        "Members keep the archetype of the profile year. A relativity is a group’s cost over the book’s in "
        "the same year. Its interval allows for one large claim that the group happened to miss. The excess "
        "that persists is next year’s relativity less one, over this year’s less one."
    )
    rating = sentences(
        "The regression is a Poisson one, on capped cost. Prior-cost bands are thirds, or finer at the top.",
        results.summary["members"] > SAMPLE and f"Predictors are fitted and compared on {SAMPLE:,} members.",
        f"Real, stable archetypes are the rating table if they have {ABOUT_AS_GOOD:.0%} of the best rival’s "
        "R² on capped cost, or beat its tiers. Otherwise its score is cut into at most "
        f"{spelled(MOST_TIERS, 'tier')} of about {SMALLEST} members or more, with square-root credibility.",
    )
    return [
        Text("Run-out.", run_out),
        *[Text("Next year.", next_year)] * bool(results.next_year),
        *[Text("Rating.", rating)] * bool(results.table_choice),
    ]
