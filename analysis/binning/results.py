"""What a binning study finds: an answer to each question that its report asks."""

from dataclasses import dataclass

from analysis.binning.advice import Advice
from analysis.binning.basis import BasisFit
from analysis.binning.clustering import BinCount, Binned
from analysis.binning.features import Standouts
from analysis.binning.league import Comparison
from analysis.binning.maps import Pictures
from analysis.binning.periods import Periods
from analysis.binning.proposal import Proposal
from analysis.binning.stationary import Stationary
from analysis.binning.totals import Checks, Totals
from analysis.results import Results


@dataclass(frozen=True, kw_only=True)
class BinningResults(Results):
    totals: Totals
    checks: Checks
    binned: Binned
    count: BinCount
    standouts: Standouts
    comparison: Comparison
    stationary: Stationary | None
    basis: BasisFit | None
    periods: Periods | None
    advice: Advice | None
    proposal: Proposal | None
    pictures: Pictures
