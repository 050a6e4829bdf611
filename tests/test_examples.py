"""Every public class and function says what it takes, and has an example that runs."""

import doctest
import inspect
import re
import shutil

import pandas as pd
import pytest

import analysis
from analysis.exhibits.document import StudyReport
from analysis.models.model import Model
from tests.archetype_books import few_repeats
from tests.helpers import few_bins, small_study
from tests.sites import skip_the_pages, work_each_study_out_once

METHODS = {
    analysis.Archetypes: ["fit", "predict", "assign", "report"],
    analysis.ClusterBins: ["fit", "predict", "assign"],
    StudyReport: ["finding", "facts", "table", "plot", "part_names", "show", "links"],
}
PUBLIC = {name: getattr(analysis, name) for name in dir(analysis)}
PUBLIC |= {
    f"{kind.__name__}.{name}": getattr(kind, name) for kind, names in METHODS.items() for name in names
}


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Every example has this data, so those with the same settings share one fit."""
    learn, fits = Model.learn, {}

    def learn_once(model, inputs):
        if (key := repr(model.settings)) not in fits:
            fits[key] = learn(model, inputs).results
        model._results = fits[key]
        return model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "learn", learn_once)
        work_each_study_out_once(patch, tmp_path_factory.getbasetemp() / "results")
        folder = small_study(tmp_path_factory.mktemp("examples"))
        analysis.analyse(folder)
        yield folder


@pytest.mark.parametrize("name", PUBLIC)
@few_bins()
@few_repeats()
def test_its_parameters_are_named_and_its_example_runs(name, analysed, tmp_path, monkeypatch):
    text = inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(PUBLIC[name]):
        parameters = set(inspect.signature(PUBLIC[name]).parameters) - {"self"}
        words = re.findall(r"\w+", text.split(">>>")[0])
        assert not parameters - set(words)
    monkeypatch.chdir(shutil.copytree(analysed, tmp_path / "study"))
    skip_the_pages(monkeypatch)
    example = doctest.DocTestParser().get_doctest(text, {"analysis": analysis, "pd": pd}, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)[:2]
    assert tried > 0 and not failed and "SKIP" not in text
