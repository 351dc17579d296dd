PYTHON ?= python3
PYTEST_FLAGS ?= --numprocesses=2
BIN := .venv/bin
# Little of what is installed is ever imported, so Python compiles modules as it needs them, and keeps them.
PIP_INSTALL := pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench test test-slow test-xla test-cuda gpu-wheels gpu-check test-install test-act test-browser test-docker lint lint-workflows schema

bench: .venv/installed
	$(BIN)/bench-ci run matrices/quickstart.yaml --store .bench-ci/store

test: .venv/installed
	$(BIN)/pytest --tier=quick $(PYTEST_FLAGS)

test-slow: .venv/installed
	$(BIN)/pytest --tier=slow $(PYTEST_FLAGS)

test-xla: .venv/installed .venv-xla/installed
	BENCH_CI_XLA_PYTHON="$(CURDIR)/.venv-xla/bin/python" $(BIN)/pytest --tier=xla $(PYTEST_FLAGS)

test-cuda: .venv/installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'there is no GPU'"
	$(BIN)/pytest --tier=cuda $(PYTEST_FLAGS) --numprocesses=0

# What gpu-check needs besides torch and Triton, for the Python of the machine with the GPU.
GPU_PYTHON ?= $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
GPU_EXTRAS ?= transformers
gpu-wheels:
	rm -rf .gpu-wheels
	$(PYTHON) -m pip download --quiet --dest .gpu-wheels --only-binary=:all: --python-version $(GPU_PYTHON) \
		numpy nvidia-ml-py packaging pydantic pytest pytest-xdist pyyaml rich ruamel.yaml scipy tenacity typer $(GPU_EXTRAS)

gpu-check:
	$(PYTHON) benchmarks/gpu_check.py $(GPU_CHECK_FLAGS)

test-install: .venv/installed
	.ci/install-tier $(PYTEST_FLAGS)

test-act: .venv/installed
	.ci/act-tier $(PYTEST_FLAGS)

test-browser: .venv/installed
	.ci/browser-tier $(PYTEST_FLAGS) --numprocesses=0

test-docker: .venv/installed
	.ci/docker-tier $(PYTEST_FLAGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-workflows:
	.ci/lint-workflows

schema: .venv/installed
	$(BIN)/python -c "from bench_ci.plan.matrix import json_schema; print(json_schema(), end='')" > matrices/schema.json

# One test holds our case ids against those of the real pytest-benchmark.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/$(PIP_INSTALL) --constraint constraints.txt --editable '.[torch,dev]' pytest-benchmark
	touch $@

# torch_xla ends at 2.9, and timm needs a torchvision that matches torch.
.venv-xla/installed: Makefile
	$(PYTHON) -m venv .venv-xla
	.venv-xla/bin/$(PIP_INSTALL) --no-cache-dir torch==2.9.0 torch_xla==2.9.0 torchvision==0.24.0 numpy timm transformers
	touch $@
