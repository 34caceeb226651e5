PYTHON ?= python3
# Many tests wait on the embedded broker, so two cores are best used by four workers.
WORKERS ?= 4
BIN := .venv/bin
PINNED := --quiet --disable-pip-version-check -c constraints.txt
INSTALL := $(BIN)/python -m pip install $(PINNED) -e
WHEELS := .stack/wheels
WITH_STACK := $(BIN)/python -m tests.stack run --
# Stack tests wait more than they compute. tests/stack/conftest.py orders the files for four workers.
SIDE_BY_SIDE := -n 4 --dist loadfile --no-loadscope-reorder --timeout=600

.PHONY: demo test lint provision servers test-stack bench faults stack-up stack-down schemas

# Where an image turns bytecode off, each pytest worker would compile every test again.
test test-stack: export PYTHONDONTWRITEBYTECODE :=

demo: .venv/plain
	@$(BIN)/gatekeeper demo

test: lint
	$(BIN)/pytest -n $(WORKERS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What test-stack needs beyond test. It leaves .venv alone, so it may run beside any other target.
provision: servers $(WHEELS)/done

servers:
	$(PYTHON) -m tests.stack.provision

test-stack: .venv/dev,spark
	$(WITH_STACK) $(BIN)/pytest -m stack $(SIDE_BY_SIDE) --durations=10

bench: .venv/dev,bench
	$(WITH_STACK) $(BIN)/python -m benchmarks $(ONLY)

faults: .venv/dev
	$(BIN)/python -m tests.simulation
	$(BIN)/python -m tests.simulation --product relayed --seeds 1000
	GATEKEEPER_LONG=1 $(BIN)/pytest tests/relay/test_exactness.py
	GATEKEEPER_LONG=1 $(WITH_STACK) $(BIN)/pytest -m repeated
	$(WITH_STACK) $(BIN)/python -m tests.faults
	$(WITH_STACK) $(BIN)/python -m tests.faults --unfenced
	$(WITH_STACK) $(BIN)/python -m tests.faults.replicated --seeds 3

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

# PySpark comes as a source archive of 450 MB, which is slow to make a wheel of.
$(WHEELS)/done: constraints.txt
	$(PYTHON) -m venv --clear $(WHEELS)
	$(WHEELS)/bin/python -m pip wheel $(PINNED) --no-deps --wheel-dir $(WHEELS) pyspark
	@touch $@

.venv/dev,spark: $(WHEELS)/done
.venv/dev,spark: private FROM := --find-links $(WHEELS)

# Each of these files records that the extras in its name are installed.
.venv/dev .venv/dev,spark .venv/dev,bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$(@F)]' $(FROM)
	@$(BIN)/python -m compileall -q gatekeeper
	@touch $@ .venv/dev .venv/plain
