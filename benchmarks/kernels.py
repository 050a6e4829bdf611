"""The archetype study's own numerical steps, against scikit-learn's. Run: python -m benchmarks.kernels"""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

from analysis.archetypes.clustering import polish, silhouettes
from analysis.archetypes.grouping import standardise
from analysis.parallel import single_threaded


def measure(job: Callable[[], object]) -> str:
    """Memory first, which also warms the job up."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    began = time.process_time()
    job()
    return f"{time.process_time() - began:.2f} s and {peak / 1e6:.0f} MB"


def main() -> None:
    random = np.random.default_rng(0)
    points = random.normal(size=(1_000_000, 10))
    centres, few = points[:6].copy(), points[:10_000]
    labelings = [random.integers(0, k, len(few)) for k in range(2, 11)]
    jobs = {
        "Standardising 1,000,000 members": (
            lambda: standardise(points),
            lambda: StandardScaler(copy=False).fit_transform(points),
        ),
        "Two k-means steps on them": (
            lambda: polish(points, centres, steps=2),
            # It shifts the points as it works, so fits that run side by side each need a copy.
            lambda: KMeans(6, init=centres, n_init=1, max_iter=2, tol=0).fit(points),
        ),
        "Nine silhouettes of 10,000": (
            lambda: silhouettes(few, labelings),
            lambda: [silhouette_score(few, labels) for labels in labelings],
        ),
    }
    with single_threaded():
        for name, (ours, theirs) in jobs.items():
            print(f"{name}: {measure(ours)}, against {measure(theirs)}")


if __name__ == "__main__":
    main()
