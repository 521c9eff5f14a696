PYTHON ?= python3
BIN := .venv/bin
# Two builds at once would write the same files.
ALONE := $(if $(shell command -v flock),flock .venv/build.lock)
INSTALL := STREAMEVAL_SKIP_COMPILE=1 $(BIN)/python -m pip install --quiet --no-build-isolation --editable
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(CURDIR)/$(BIN)/python -m pytest -q -n 2 --dist loadfile

.PHONY: demo test test-interpreted lint bench build clean

demo: build
	$(BIN)/streameval demo --html demo-report.html

test: .venv/dev build
	$(PYTEST)

# The law tests on a copy of the sources, which has no compiled modules.
test-interpreted: .venv/dev
	rm -rf build/interpreted && mkdir -p build/interpreted
	tar -c --exclude '*.so' --exclude '*.pyd' streameval tests benchmarks docs examples README.md pyproject.toml | tar -x -C build/interpreted
	cd build/interpreted && $(CURDIR)/$(BIN)/python -W ignore -c 'import streameval; assert not streameval.COMPILED'
	cd build/interpreted && $(PYTEST) -m laws

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev build
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/windows.py
	$(BIN)/python benchmarks/monitor.py update join waiting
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
