PYTHON ?= python3
WHEEL_PYTHON ?= $(PYTHON)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: help demo test test-wheel lint format peers constraints

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: $(VENV)/has-product $(VENV)/kernels-fresh ## Simulate a market, train, recommend, rank and report
	$(BIN)/tripfit demo

test: $(VENV)/has-test $(VENV)/kernels-fresh ## Run the tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-wheel: ## Install a wheel, with no compiler, in a clean place, and run the demo there
	set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(WHEEL_PYTHON) -m venv "$$place/venv"; \
	"$$place/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$$place" .; \
	"$$place/venv/bin/pip" install --quiet --only-binary :all: -c constraints.txt "$$place"/*.whl; \
	cd "$$place"; venv/bin/tripfit demo; test -s tripfit-demo/report.html

lint: $(VENV)/has-lint ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/has-lint ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

peers: $(VENV)/has-peers $(VENV)/kernels-fresh ## Install what the benchmarks compare with

constraints: ## Pin the newest versions that resolve together (needs uv)
	uv pip compile pyproject.toml --all-extras --universal --python-version $$(cat .python-version) --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Two installs into one environment must not run at once.
$(VENV)/has-lint: | $(VENV)/has-test

$(VENV)/has-product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@

# Numba's cache does not notice a change in a file that a kernel calls into.
$(VENV)/kernels-fresh: $(shell grep -rlE --include='*.py' 'kernels\.(jit|vector)|numba' src) | $(BIN)/python
	@find src -name '*.nb[ic]' -delete
	@touch $@
