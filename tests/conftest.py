import os
from pathlib import Path

import pytest
from hypothesis import settings

from analysis.parallel import collect_garbage_rarely, single_threaded

collect_garbage_rarely()
# On small books, the libraries' spare threads only spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def one_thread():
    """As the models fit. On small matrices, threads that share a core are ten times slower."""
    with single_threaded():
        yield


@pytest.fixture(scope="module")
def with_few_bins():
    """For a whole module whose studies set their number of bins, or do not look at them."""
    from tests.helpers import few_bins

    with few_bins():
        yield


@pytest.fixture(scope="session")
def third_party():
    folder = os.environ.get("RISKREPORT_THIRD_PARTY_DATA")
    if not folder:
        pytest.skip("RISKREPORT_THIRD_PARTY_DATA is not set")
    return Path(folder).resolve()
