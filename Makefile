PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint soak fuzz bench compiled

run: .venv/installed
	$(BIN)/runner --config examples/config.json --plan examples/plan.json --ui

test: compiled
	$(BIN)/pytest -n 4 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: compiled
	SOAK_KILLS=100 $(BIN)/pytest --timeout 3600 tests/faults/test_soak.py

fuzz: compiled
	FUZZ_SECONDS=$${FUZZ_SECONDS:-600} $(BIN)/pytest --timeout 0 -s tests/fuzz

bench: compiled
	$(BIN)/python -m benchmarks $(ARGS)

# pip does this for an ordinary install. Without it, PYTHONDONTWRITEBYTECODE slows every start.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q runner plugins

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
