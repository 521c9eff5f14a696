PYTHON ?= python3
BIN := .venv/bin
# Two builds at once would write the same files.
ALONE := $(if $(shell command -v flock),flock .venv/build.lock)
INSTALL := STREAMEVAL_SKIP_COMPILE=1 $(BIN)/python -m pip install --quiet --no-compile --no-build-isolation --editable
# Three workers keep two cores busy while a test waits for a server.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(CURDIR)/$(BIN)/python -m pytest -q -n 3 --dist loadfile

# A copy of the sources, without the compiled modules, in the folder $(1).
copy = rm -rf $(1) && mkdir -p $(1) && tar -c --exclude '*.so' --exclude '*.pyd' --exclude __pycache__ \
	streameval tests benchmarks scripts docs examples README.md LICENSE pyproject.toml setup.py | tar -x -C $(1)

.PHONY: demo test test-interpreted fuzz lint docs bench build clean

demo: build
	$(BIN)/streameval demo --html demo-report.html

test: .venv/dev build
	$(PYTEST)

test-interpreted: .venv/dev
	$(call copy,build/interpreted)
	cd build/interpreted && $(CURDIR)/$(BIN)/python -W ignore -c 'import streameval; assert not streameval.COMPILED'
	cd build/interpreted && $(PYTEST) -m laws --hypothesis-profile brief $(shell grep -rl mark.laws tests --include "*.py")

fuzz: .venv/dev
	$(call copy,build/fuzz)
	cd build/fuzz && STREAMEVAL_BOUNDS_CHECKS=1 STREAMEVAL_MUST_COMPILE=1 $(CURDIR)/$(BIN)/python setup.py --quiet build_ext --inplace
	cd build/fuzz && PYTHONPATH=$(CURDIR)/build/fuzz $(PYTEST) tests/fuzz --hypothesis-profile thorough

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_privates.py
	export DENO_NO_UPDATE_CHECK=1; $(BIN)/deno lint && $(BIN)/deno fmt --check && $(BIN)/deno check streameval/views/_page/assets/main.js

docs: .venv/dev build
	$(BIN)/mkdocs build --strict

bench: .venv/dev build
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/families.py
	$(BIN)/python benchmarks/windows.py
	$(BIN)/python benchmarks/monitor.py
	$(BIN)/python benchmarks/calls.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/join.py
	$(BIN)/python benchmarks/report.py --scale 10

# Rebuilds whatever is stale: an old extension would silently win over its edited source.
build: .venv/base
	@$(ALONE) $(BIN)/python setup.py --quiet build_ext --inplace

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "setuptools>=77" "Cython>=3.1"
	$(INSTALL) .
	touch $@

.venv/dev: .venv/base
	$(INSTALL) ".[dev]"
	touch $@

clean:
	rm -rf .venv build demo-report.html
	find streameval \( -name '*.so' -o -name '*.pyd' \) -delete
