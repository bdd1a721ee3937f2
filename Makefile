PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
BUILD_INPUTS := pyproject.toml setup.py \
	$(shell find docstore mapreduce -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test test-slow check bench fuzz installs oldest newest

demo: $(VENV)/.base
	$(BIN)/docstore mapreduce examples/quantities.py fixtures/orders.jsonl \
		--query "{ord_date: {\$$gte: ISODate('2020-03-01')}}"

test: $(VENV)/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(VENV)/.dev
	PYTHON=$(abspath $(BIN))/python scripts/fuzz $(ARGS)

installs: $(VENV)/.dev
	PYTHON=$(abspath $(BIN))/python scripts/try-install $(or $(ARGS),wheel)

oldest newest: $(VENV)/.base
	PYTHON=$(abspath $(BIN))/python scripts/try-versions $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# pip finds docstore installed, and adds the extra's packages without compiling again.
$(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet 'docstore[$*]'
	touch $@
