"""What is left along a factor once its features are set aside."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.binning.axes import Axis
from analysis.binning.scan import Fit, Run, flexibilities

# A rise, fall or step must be this large to be spoken of.
NOTABLE = 1.15


@dataclass(frozen=True)
class Trend:
    factor: str
    fit: Fit

    @property
    def rate(self) -> np.ndarray:
        """By cell. It runs straight across a feature, where the fit had nothing to go on."""
        middle, seen = self.fit.profile.middle, self.fit.profile.exposure > 0
        return (
            np.asarray(np.exp(np.interp(middle, middle[seen], np.log(self.fit.rate[seen]))))
            if seen.any()
            else self.fit.rate
        )

    def describe(self) -> dict[str, Any]:
        profile = self.fit.profile
        share = (profile.claims.cumsum() - profile.claims / 2) / max(profile.claims.sum(), 1)
        bulk = np.flatnonzero((np.abs(share - 0.5) < 0.48) & (profile.exposure > 0))
        bulk = bulk if len(bulk) else np.arange(len(share))
        rate = self.rate[bulk]
        up, down = ((each / np.minimum.accumulate(each)).max() > NOTABLE for each in (rate, rate[::-1]))
        return {
            "factor": self.factor,
            "shape": "varies" if up and down else "rises" if up else "falls" if down else "level",
            "smooth": bool((np.abs(self.fit.effects) < np.log(NOTABLE)).all()),
            "from": profile.middle[bulk[0]],
            "to": profile.middle[bulk[-1]],
            "rate_from": rate[0],
            "rate_to": rate[-1],
            "lowest": rate.min(),
            "highest": rate.max(),
        }


def fit_trend(axis: Axis, features: list[tuple[float, float]], steps: list[Run]) -> Trend:
    """Fitted to the cells clear of every feature and of its shoulders."""
    profile = axis.profile()
    clear = np.ones(len(profile.claims), bool)
    for low, high in features:
        clear &= np.abs(profile.middle - (low + high) / 2) > high - low
    if profile.claims[clear].sum() >= profile.claims.sum() / 10:
        profile = replace(profile, claims=profile.claims * clear, exposure=profile.exposure * clear)
    fits = (profile.fit(flexibility, runs) for flexibility in flexibilities(profile) for runs in ([], steps))
    return Trend(axis.factor, min(fits, key=lambda fit: fit.cost))
