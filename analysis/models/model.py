"""What both models share: settings in the constructor, `fit`, then `results`, `predict` and `report`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.study import checked
from analysis.parallel import single_threaded
from analysis.results import Results, write_csv
from schemas.settings import Study

if TYPE_CHECKING:
    from analysis.exhibits.parts import Report

# A frame, a path, a long form as in study.yml, or a list of these.
Data: TypeAlias = pd.DataFrame | str | Path | dict[str, Any] | list[Any]
Fitted = TypeVar("Fitted", bound=Results)


@dataclass(frozen=True)
class Assignment:
    table: pd.DataFrame
    # Unknown categories, drift, and points outside the experience.
    notes: list[str]

    def save(self, path: str | Path) -> None:
        path = Path(path)
        if path.suffix.lower() == ".parquet":
            self.table.to_parquet(path, index=False)
        elif path.suffix.lower() == ".csv":
            write_csv(self.table, path)
        else:
            raise StudyError(f"{path}: the output must be a .csv or .parquet file.")


def _as_long_form(data: Any) -> dict[str, Any]:
    if isinstance(data, dict):
        return data
    return {"path": str(data)} if isinstance(data, str | Path) else {"frame": data}


class Model(ABC, Generic[Fitted]):
    kind: ClassVar[str]
    # The inputs that `fit` cannot do without.
    needs: ClassVar[tuple[str, ...]]

    def __init__(self, **settings: Any) -> None:
        self._given, self.folder = settings, Path.cwd()
        self._results: Fitted | None = None
        # A mistaken setting is refused now. The inputs come with `fit`.
        self.study = self._study(dict.fromkeys(self.needs, "not yet given"))

    @classmethod
    def of_study(cls, study: Study, folder: Path, results: Fitted | None = None) -> Self:
        """The model that a study.yml describes; fitted already, if its stored results are given."""
        model = cls.__new__(cls)
        model._given, model.folder, model.study, model._results = {}, folder, study, results
        return model

    def _study(self, inputs: dict[str, Data | None]) -> Study:
        section = {name: value for name, value in self._given.items() if name not in Study.model_fields}
        for name, data in inputs.items():
            # The constructor may say how to read an input, as the long form does.
            reading = section.get(name)
            if isinstance(reading, dict) and data is not None:
                several = data if isinstance(data, list | tuple) else [data]
                section[name] = [reading | _as_long_form(each) for each in several]
            elif data is not None:
                section[name] = data
        shared = {name: value for name, value in self._given.items() if name in Study.model_fields}
        return checked(Study, shared | {self.kind: section}, type(self).__name__)

    @property
    def settings(self) -> Any:
        return getattr(self.study, self.kind)

    def _fit(self, **inputs: Data | None) -> Self:
        self.study, self._results = self._study(inputs), None
        return self.learn(self.read())

    @abstractmethod
    def read(self) -> Any:
        """The validated inputs, with their `ledgers`. It refuses all that `learn` would."""

    @abstractmethod
    def _analyse(self, inputs: Any) -> Fitted: ...

    def learn(self, inputs: Any) -> Self:
        """The second half of `fit`. The commands validate every report's inputs before they fit any."""
        with single_threaded():
            self._results = self._analyse(inputs)
        return self

    def cautions(self, inputs: Any) -> list[str]:
        """What the analyst should know of inputs that were accepted."""
        return [
            f"{name}: {count:,} invalid {'row was' if count == 1 else 'rows were'} excluded."
            for name, ledger in inputs.ledgers.items()
            if (count := sum(rows for line, rows in ledger.rows.items() if line.startswith("Excluded")))
        ]

    @property
    def results(self) -> Fitted:
        """Exact: nothing is rounded or withheld."""
        if self._results is None:
            raise StudyError(f"This {type(self).__name__} has not been fitted. Call fit first.")
        return self._results

    def report(self) -> "Report":
        """The findings, tables and plots, as they would be published.

        >>> bins = analysis.ClusterBins(claim="Lapsed", bins=4).fit("policies.csv")
        >>> table = bins.report().table("years")
        """
        from analysis.exhibits.parts import Report

        return Report(self.kind, self.study, self.results)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is passed round, so it has the results and how the inputs were read, but no frame."""
        sources = self.study.sources(self.kind)
        lost = {"frame": None, "path": "the data frame, which is not saved with a model"}
        emptied = {
            name: [source if source.frame is None else source.model_copy(update=lost) for source in each]
            for name, each in sources.items()
        }
        study = self.study.model_copy(update={self.kind: self.settings.model_copy(update=emptied)})
        framed = [name for name, each in sources.items() if any(one.frame is not None for one in each)]
        given = {
            name: value
            for name, value in self._given.items()
            if name not in framed or (isinstance(value, dict) and "frame" not in value)
        }
        return vars(self) | {"study": study, "_given": given}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{n}={v!r:.60}' for n, v in self._given.items())})"

    def _repr_html_(self) -> str | None:
        return None if self._results is None else self.report()._repr_html_()
