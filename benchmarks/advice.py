"""How often the advice on a basis is right: `python -m benchmarks.advice [BOOKS] [FIRST_SEED]`."""

import sys
from collections import Counter
from pathlib import Path

from analysis.binning.advice import KEEP, RESCALE, RESHAPE
from analysis.binning.expected import Expected
from analysis.binning.periods import review_periods
from analysis.binning.review import Review, review_basis
from analysis.binning.scope import Scope
from analysis.models.bins import ClusterBins
from analysis.parallel import single_threaded
from benchmarks.review_books import KINDS, Book
from schemas.settings import Study


def scope_of(book: Book, **settings: object) -> Scope:
    section = book.settings | settings | {"policies": book.policies, "basis": book.basis}
    model = ClusterBins.of_study(Study.model_validate({"binning": section}), Path())
    return Scope(model.read(), model.settings, model.study.min_cell)


def review(book: Book, **settings: object) -> Review:
    """The steps that the advice rests on. Cluster bins have no say on a basis of annual probabilities."""
    scope = scope_of(book, **settings)
    expected = Expected.of(scope.experience)
    with single_threaded():
        return review_basis(scope, expected, review_periods(scope, expected), bins=None)


def main(books: int = 40, first_seed: int = 1000) -> None:
    print("| Simulated book | Claims | Right advice | Keep | Rescale | Reshape |\n|---|---|---|---|---|---|")
    for number, (name, (right, simulate)) in enumerate(KINDS.items()):
        reviews = [review(simulate(first_seed + number * books + seed)) for seed in range(books)]
        given, claims = (
            Counter(each.advice.advice for each in reviews),
            sum(each.fit.claims for each in reviews),
        )
        counts = " | ".join(str(given[advice]) for advice in (KEEP, RESCALE, RESHAPE))
        print(f"| {name} | {round(claims / books, -1):,.0f} | {right} | {counts} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
