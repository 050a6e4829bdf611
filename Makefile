PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: reports test lint bench pins

reports: $(READY)
	$(BIN)/riskreport render

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.accuracy

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -q -o requirements.txt

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit('riskreport needs Python 3.11 or later: try make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e .
	touch $@
