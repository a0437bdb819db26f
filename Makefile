PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	@run=runs/demo-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/doomq train defend_the_center --out $$run && $(BIN)/doomq watch $$run --out $$run/demo.mp4

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml constraints.txt src/doomq/network/compiled/kernels.c
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,onnx,ray]'
	touch $@
