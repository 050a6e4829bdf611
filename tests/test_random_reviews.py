"""Small studies drawn at random. `python -m benchmarks.random_reviews` runs many more."""

import numpy as np
import pandas as pd
import pytest

import analysis
from benchmarks.random_reviews import outcome
from tests.helpers import few_bins, refusal


@pytest.mark.parametrize("seed", range(4))
def test_a_study_ends_in_a_sound_paper_or_in_a_refusal(seed):
    said = outcome(seed)
    assert said in ("keep", "rescale", "reshape", "new") or said.startswith(
        ("refused: policies", "refused: basis", "refused: The study has fewer than 11")
    )


@few_bins()
def deaths_on_anniversaries(days_of_issue, exit_day):
    """At a true force of 0.05, which is the basis too."""
    random, end = np.random.default_rng(5), pd.Timestamp("2021-12-31")
    issued = pd.Timestamp("2005-01-01") + pd.to_timedelta(random.integers(0, days_of_issue, 3000), "D")
    years = np.ceil(random.exponential(1 / 0.05, 3000)).clip(max=30).astype(int)
    left = pd.DatetimeIndex([day + pd.DateOffset(years=n) for day, n in zip(issued, years.tolist())])
    status = np.where(left <= end, "Death", "In force")
    book = pd.DataFrame({"issue_date": issued, "exit_date": left.where(left <= end), "status": status})
    model = analysis.ClusterBins(claim="Death", factors="duration", end=end.date(), exit_day=exit_day, bins=3)
    return model.fit(book, pd.DataFrame({"duration": [0], "rate": [0.05]})).results.proposed_basis


@pytest.mark.parametrize("exit_day", ["auto", "not-exposed"])
@pytest.mark.parametrize("days_of_issue", [1, 3000], ids=["one cohort", "many"])
def test_deaths_dated_on_anniversaries_give_rates_near_the_truth(days_of_issue, exit_day):
    proposed = deaths_on_anniversaries(days_of_issue, exit_day)
    # Where the anniversary is exposed, the first year truly has no claims.
    later = proposed[proposed["duration"] >= 1] if proposed["duration"].nunique() > 1 else proposed
    assert later["rate"].between(0.03, 0.08).all()


def test_factors_that_cannot_be_right_stop_the_run_with_the_remedy():
    assert "Set exit_day: not-exposed" in refusal(deaths_on_anniversaries, 3000, "exposed")
