PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadgroup

.PHONY: bench test test-slow test-cuda lint schema

bench: .venv/installed
	$(BIN)/bench-ci run matrices/quickstart.yaml --store .bench-ci/store

test: .venv/installed
	$(PYTEST) -m "not slow and not xla and not docker and not cuda"

# The tiers that `test` leaves out, except for Docker and CUDA.
test-slow: .venv/installed
	$(PYTEST) -m "(slow or xla) and not docker and not cuda"

test-cuda: .venv/installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'there is no GPU'"
	$(BIN)/pytest -m cuda

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema: .venv/installed
	$(BIN)/python -c "from bench_ci.plan.matrix import json_schema; print(json_schema(), end='')" > matrices/schema.json

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[torch,dev]'
	touch $@
