PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadgroup

.PHONY: bench test test-slow test-xla test-cuda lint schema

bench: .venv/installed
	$(BIN)/bench-ci run matrices/quickstart.yaml --store .bench-ci/store

test: .venv/installed
	$(PYTEST) --skip-tiers

# With the XLA tests too, where BENCH_CI_XLA_PYTHON names an interpreter for them.
test-slow: .venv/installed
	$(PYTEST) -m "(slow or xla) and not docker and not cuda and not act and not browser and not install"

test-xla: .venv/installed .venv-xla/installed
	BENCH_CI_XLA_PYTHON="$(CURDIR)/.venv-xla/bin/python" $(PYTEST) -m "xla and not docker"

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

# torch_xla ends at 2.9, and timm needs a torchvision that matches torch.
.venv-xla/installed:
	$(PYTHON) -m venv .venv-xla
	.venv-xla/bin/pip install --quiet torch==2.9.0 torch_xla==2.9.0 torchvision==0.24.0 numpy timm
	touch $@
