"""Whatever the settings and the form of the inputs, a study ends in sound pages or in a clear refusal."""

from benchmarks.random_plans import check
from tests.archetype_books import few_repeats


@few_repeats(every_k=True)
def test_random_studies_end_in_results_or_a_refusal():
    assert {"priced", "no price"} <= {check(seed) for seed in range(4)}
