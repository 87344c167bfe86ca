PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# Where test-lowest keeps uv and its environment, which takes about 6 GB.
ENVS ?= .envs
UV := $(ENVS)/uv/bin/uv
PYTEST_ARGS ?= -n 2
# pip's cache would hold a second copy of several GB of CUDA libraries.
INSTALL := $(BIN)/python -m pip install --quiet --no-cache-dir

.PHONY: run test test-lowest lint bench gpu

run: .venv/installed
	$(BIN)/python -m evolab.study es_dogs

test: .venv/installed-dev
	$(BIN)/python -m pytest -q $(PYTEST_ARGS)

test-lowest: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(ENVS)/lowest
	$(UV) pip install --python $(ENVS)/lowest/bin/python --resolution lowest-direct --upgrade --exact -e ".[dev]"
	$(ENVS)/lowest/bin/python -m pytest -q $(PYTEST_ARGS)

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
	$(INSTALL) -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[$*]"
	touch $@ .venv/installed
