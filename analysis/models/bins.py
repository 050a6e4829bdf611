"""Cluster binning as a model."""

from typing import Any, Self

from analysis.binning.study import bin_experience
from analysis.inputs.policies.experience import Experience, read_experience
from analysis.models.model import Data, Model
from analysis.progress import step
from analysis.results import Results


class ClusterBins(Model[Any]):
    """Bottom-up bins of claims and exposure. The arguments are the `binning` settings of study.yml."""

    kind, needs = "binning", ("policies",)

    def fit(self, policies: Data, basis: Data | None = None) -> Self:
        return self._fit(policies=policies, basis=basis)

    def read(self) -> Experience:
        step("Reading policies")
        return read_experience(self.folder, self.settings)

    def _analyse(self, inputs: Experience) -> Any:
        found = dict(vars(bin_experience(inputs, self.settings, self.study.min_cell)))
        model, summary = found.pop("model"), found.pop("summary")
        return Results(model=model, earlier=found | summary)
