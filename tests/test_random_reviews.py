"""Small studies drawn at random. `python -m benchmarks.random_reviews` runs many more."""

import pytest

from benchmarks.random_reviews import outcome


@pytest.mark.parametrize("seed", range(8))
def test_a_study_ends_in_a_sound_paper_or_in_a_refusal(seed):
    said = outcome(seed)
    assert said in ("keep", "rescale", "reshape", "new") or said.startswith(
        ("refused: policies", "refused: basis", "refused: The study has fewer than 11")
    )
