PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/vlashift demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile

test-all: .venv/installed
	$(BIN)/pytest -q -n 2 -m ""

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-input --editable ".[assets,dev]"
	touch $@
