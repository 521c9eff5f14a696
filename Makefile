PYTHON ?= python3
BIN := .venv/bin
# Two builds at once would write the same files.
ALONE := $(if $(shell command -v flock),flock .venv/build.lock)

.PHONY: build
build:
	@$(ALONE) $(BIN)/python setup.py --quiet build_ext --inplace
