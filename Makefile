PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test lavapipe mac lint clean

# Compiles a small model, runs it, and shows a piece of each dump.
demo: $(VENV)/installed
	@mkdir -p $(DEMO)
	$(BIN)/python examples/make_model.py $(DEMO)
	$(BIN)/occ compile $(DEMO)/shapes.onnx -o $(DEMO)/shapes.so
	$(BIN)/occ run $(DEMO)/shapes.so --input $(DEMO)/cross.npy
	$(BIN)/occ bench $(DEMO)/shapes.so --seconds 0.5
	@for dump in $(DEMO)/shapes.steps/*.mlir; do \
		printf '\n%s (%d lines)\n' $$dump $$(wc -l < $$dump); \
		grep -m 1 -B 2 -A 9 -E 'onnx.Conv|global_load|fma|fmuladd' $$dump | sed 's/^ */  /' | cut -c 1-110; \
	done

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2

# Vulkan on the CPU, for the tests of GPU code. Debian 12's is too old: it cuts long loops short.
lavapipe: build/lavapipe/installed

build/lavapipe/installed:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels -c conda-forge \
		'mesa-lavapipe>=26.2' libvulkan-loader libvulkan-headers vulkan-validation-layers spirv-tools
	@touch $@

# Checks and times whole models on a Mac's CPU, GPU and Neural Engine.
mac: $(VENV)/installed-test
	$(BIN)/python -m benchmarks.mac

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf build dist $(VENV)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
