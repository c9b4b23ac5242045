# `make bench`, `make test` and `make lab` each set up what they need in .venv first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ARGS ?=

# The driver's CUDA version picks the extras. PyCUDA is built from source, which needs the toolkit.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
FLAVOUR := $(if $(filter 12,$(CUDA)),12,13)
BASE := $(VENV)/.base $(if $(CUDA),$(VENV)/.cuda$(FLAVOUR))
export PATH := $(PATH):$(or $(CUDA_HOME),/usr/local/cuda)/bin

.PHONY: bench verify lab notebooks test lint clean

bench: $(BASE)
	$(BIN)/kernellab bench $(ARGS)

verify: $(BASE)
	$(BIN)/kernellab verify $(ARGS)

lab: $(VENV)/.notebooks $(BASE)
	$(BIN)/jupyter lab notebooks $(ARGS)

# Runs every notebook and saves its outputs. With a GPU, they are what gets committed.
notebooks: $(VENV)/.notebooks $(VENV)/.peers $(BASE)
	$(BIN)/python notebooks/regenerate.py $(ARGS)

# PyTorch is installed too, since the operators are tested against it.
test: lint $(VENV)/.notebooks $(VENV)/.peers $(BASE)
	$(BIN)/kernellab verify --arch sm_75 --arch sm_80 --arch sm_90
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf .venv build dist .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[nvrtc$(FLAVOUR)]"
	touch $@

# A stamp for each extra of pyproject.toml.
$(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
