PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint

demo: .venv/for-demo
	$(BIN)/vlashift demo

test: .venv/for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile

test-all: .venv/for-tests
	$(BIN)/pytest -q -n 2 -m ""

lint: .venv/for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/for-demo: EXTRAS = assets
.venv/for-tests: EXTRAS = assets,dev
.venv/for-demo .venv/for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-input --editable ".[$(EXTRAS)]"
	touch $@
