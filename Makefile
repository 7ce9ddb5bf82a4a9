PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode

.PHONY: run test test-lowest test-newest lint soak fuzz bench compiled

run: .venv/installed
	$(BIN)/runner --config examples/config.json --plan examples/plan.json --ui

test: compiled
	$(BIN)/pytest -n 4 $(ARGS)

# These two run the tests that lean on libraries, in environments of their own.
LIBRARY_TESTS := tests/calendars/test_rules.py tests/conformance tests/expressions \
	tests/filewatcher/test_events.py tests/http_executor tests/notifiers/test_chat.py \
	tests/notifiers/test_mail.py tests/plan/test_validate.py tests/servers tests/sql_executor \
	tests/api/test_routes.py tests/cluster/test_dispatch.py tests/cluster/test_pgqueuer.py \
	tests/keeper/test_adoption.py tests/shell/test_ssh.py tests/store/test_transaction.py

test-lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(UV_INSTALL) --python .venv/lowest --resolution lowest-direct --editable '.[all]'
	$(UV_INSTALL) --python .venv/lowest --editable '.[dev]'
	.venv/lowest/bin/python -m compileall -q runner plugins
	.venv/lowest/bin/pytest -n 4 $(or $(ARGS),$(LIBRARY_TESTS))

test-newest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) .venv/newest
	$(UV_INSTALL) --python .venv/newest --editable '.[dev]'
	.venv/newest/bin/python -m compileall -q runner plugins
	.venv/newest/bin/pytest -n 4 $(or $(ARGS),$(LIBRARY_TESTS))

lint: .venv/installed-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

soak: compiled
	SOAK_KILLS=100 $(BIN)/pytest --timeout 3600 tests/faults/test_soak.py

fuzz: compiled
	FUZZ_SECONDS=$${FUZZ_SECONDS:-600} $(BIN)/pytest --timeout 0 -s tests/fuzz

bench: compiled
	$(BIN)/python -m compileall -q benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

# pip does this for an ordinary install. Without it, PYTHONDONTWRITEBYTECODE slows every start.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q runner plugins

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
