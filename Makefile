PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

PYTEST := -m pytest -n 2 --dist loadfile
# What other library versions could break: reading, both models, stored results, and one render.
QUICK := $(addprefix tests/test_,$(addsuffix .py,reading warehouse frames tables checks disclosure models formats documents))
# The newest Python that our dependencies support.
NEWEST := 3.15

.PHONY: reports test test-oldest test-newest lint bench docs pins

reports: $(READY)
	$(BIN)/riskreport render

test: $(READY)
	$(BIN)/python $(PYTEST)

# With each dependency at its lower bound.
test-oldest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct -e ".[dev]"
	.venv/oldest/bin/python $(PYTEST) $(QUICK)

# Needs micromamba.
test-newest: $(READY)
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/python --channel conda-forge python=$(NEWEST)
	$(BIN)/uv venv --quiet --clear --python .venv/python/bin/python .venv/newest
	$(BIN)/uv pip install --quiet --python .venv/newest -r requirements.txt -e .
	.venv/newest/bin/python $(PYTEST) $(QUICK)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.offices
	$(BIN)/python -m benchmarks.plans
	$(BIN)/python -m benchmarks.no_groups
	$(BIN)/python -m benchmarks.rating

docs: $(READY)
	$(BIN)/python -m docs.dictionary

pins: $(READY)
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -q -o requirements.txt

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit('riskreport needs Python 3.11 or later: try make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e .
	touch $@
