PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench gpu

run: .venv/installed
	$(BIN)/python -m evolab.study es_dogs

test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

gpu: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -c "import sys, torch; sys.exit(not torch.cuda.is_available() and 'torch finds no CUDA GPU.')"
	$(BIN)/python -m pytest -q -m cuda
	$(BIN)/python -m benchmarks evolution cnn cifar transfer

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@ .venv/installed
