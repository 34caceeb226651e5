PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: demo test lint test-stack bench faults stack-up stack-down schemas

demo: .venv/plain
	@$(BIN)/gatekeeper demo

test: lint
	$(BIN)/pytest -n auto

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-stack: .venv/dev,spark
	$(BIN)/python -m tests.stack run -- $(BIN)/pytest -m stack --durations=10

bench: .venv/dev,bench
	$(BIN)/python -m tests.stack run -- $(BIN)/python -m benchmarks $(ONLY)

faults: .venv/dev
	$(BIN)/python -m tests.stack run -- $(BIN)/python -m tests.faults

stack-up: .venv/dev
	$(BIN)/python -m tests.stack up --sample

stack-down: .venv/dev
	$(BIN)/python -m tests.stack down

schemas: .venv/dev
	$(BIN)/python schemas/generate.py schemas

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/plain: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@$(BIN)/python -m compileall -q gatekeeper
	@touch $@

# Each of these files records that the extras in its name are installed.
.venv/dev .venv/dev,spark .venv/dev,bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$(@F)]'
	@$(BIN)/python -m compileall -q gatekeeper
	@touch $@ .venv/dev .venv/plain
