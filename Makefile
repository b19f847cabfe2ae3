PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo quick test benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[mpich,test]'
	$(BIN)/python -m compileall -q galpipe
	touch $@

demo: install
	$(BIN)/galpipe demo

quick: install
	$(BIN)/ruff check
	$(BIN)/pytest -m 'not slow'

# The Slurm tests need the throw-away cluster. Where it cannot start they are skipped, and pytest says so.
CLUSTER = $(shell hpc/test-cluster.sh --check && echo hpc/test-cluster.sh)

test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(CLUSTER) $(BIN)/pytest

benchmark: install
	$(INSTALL) --editable '.[benchmark]'
	$(CLUSTER) $(BIN)/python -m benchmarks $(TOPICS)
