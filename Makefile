# Every target creates the virtual environment that it needs. PYTHON=python3.12 picks the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# But the GPU's targets install nothing, as its host may be offline. Without that environment they take PYTHON's own.
AS_IT_IS := $(or $(wildcard $(BIN)/python),$(PYTHON))

.PHONY: install quickstart test lint test-cluster test-gpu test-install docs reproduce leaderboard figures bench bench-gpu

install: $(VENV)/.installed

quickstart: $(VENV)/.installed
	$(BIN)/fedqv-cli fit --config configs/quickstart.yaml --out runs/quickstart
	$(BIN)/fedqv-cli report runs/quickstart

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-cluster: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m cluster

test-gpu:
	$(AS_IT_IS) -m pytest -q -m gpu tests/local/test_cuda.py

test-install: $(VENV)/.installed
	scripts/check_install.sh $(BIN)/python

docs: $(VENV)/.installed-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# For part of it: make reproduce ARGS="table1_mnist --seeds 0"
reproduce: $(VENV)/.installed
	$(BIN)/python -m reproduce.run $(ARGS)

leaderboard: $(VENV)/.installed
	$(BIN)/python -m reproduce.leaderboard $(ARGS)

figures: $(VENV)/.installed
	$(BIN)/python -m paper_figures.scripts

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.runs
	$(BIN)/python -m benchmarks.parts
	$(BIN)/python -m benchmarks.rival --rounds 10

bench-gpu:
	$(AS_IT_IS) -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev,docs,secure,flower,ray,dashboard,pretrained]"
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[bench,secure]"
	touch $@ $(VENV)/.installed
