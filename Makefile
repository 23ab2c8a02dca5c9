# Each target makes and fills a virtual environment on first use.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Passed through the environment, so that no character of a path means anything to make or the shell.
override MATRIX := $(value MATRIX)
unexport MATRIX
export TCGEN_DEMO_MATRIX := $(MATRIX)

.PHONY: demo test lint bench bench-peers generate check-c sanitize clean

demo: $(VENV)/has-core
	$(BIN)/python examples/demo.py $${TCGEN_DEMO_MATRIX:+"$$TCGEN_DEMO_MATRIX"}

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# BENCH names the parts to run; `make bench BENCH=--help` lists them.
bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(BENCH)

bench-peers: $(VENV)/has-peers bench

generate: $(VENV)/has-core
	$(BIN)/python generated/generate.py

check-c: $(VENV)/has-core
	$(BIN)/python generated/check.py

sanitize: $(VENV)/has-test
	$(BIN)/python -m tests.sanitize $(KERNELS)

clean:
	rm -rf $(VENV) build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Most modules of the large packages are never imported, so each is compiled at its first import, and that is kept.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/has-core: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

$(VENV)/has-%: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[$*]"
	touch $@
