PYTHON ?= python3
BIN := .venv/bin

# Where test-newest and test-lowest keep uv and their environments, which take about 6 GB each.
ENVS ?= .envs
UV := $(ENVS)/uv/bin/uv
PYTEST_ARGS ?= -n 2
# pyenv puts only its selected version on PATH, and uv lists the newest Python first.
PYENV_ROOT ?= $(HOME)/.pyenv
FIND_PYTHONS = PATH="$$(printf '%s:' $(PYENV_ROOT)/versions/*/bin)$$PATH" $(UV) python list --only-installed cpython
NEWEST_PYTHON ?= $(shell $(FIND_PYTHONS) 2>/dev/null | awk 'NR == 1 { print $$2 }')
LOWEST_PYTHON ?= 3.11

.PHONY: run test test-newest test-lowest lint bench gpu

run: .venv/installed
	$(BIN)/python -m evolab.study es_dogs

test: .venv/installed-dev
	$(BIN)/python -m pytest -q $(PYTEST_ARGS)

test-newest: ENV_PYTHON = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-lowest: ENV_PYTHON = $(LOWEST_PYTHON)
test-lowest: RESOLUTION = lowest-direct
test-newest test-lowest: test-%: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(ENV_PYTHON) $(ENVS)/$*
	$(UV) pip install --python $(ENVS)/$*/bin/python --resolution $(RESOLUTION) --upgrade --exact -e ".[dev]"
	$(ENVS)/$*/bin/python -m pytest -q $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/evolab check --strict

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

gpu: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -c "import sys, torch; sys.exit(not torch.cuda.is_available() and 'torch finds no CUDA GPU.')"
	$(BIN)/python -m pytest -q -m cuda
	$(BIN)/python -m benchmarks evolution cnn cifar transfer

$(UV):
	$(PYTHON) -m venv $(ENVS)/uv
	$(ENVS)/uv/bin/python -m pip install --quiet uv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@ .venv/installed
