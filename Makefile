PYTHON ?= python3
PYTHON_3_12 ?= python3.12
BIN := .venv/bin

.PHONY: demo test test-integration test-lerobot test-floors test-all lint docs

demo: .venv/for-demo
	$(BIN)/vlashift demo

test: .venv/for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not integration and not slow"

test-integration: .venv/for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile -m "integration and not slow"

test-lerobot: .venv-lerobot/for-tests
	.venv-lerobot/bin/pytest -q tests/with_lerobot

test-floors: .venv/for-tests
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-floors
	$(BIN)/uv pip install --python .venv-floors --resolution lowest-direct --editable ".[assets,ray,refine,yolo]"
	$(BIN)/uv pip install --python .venv-floors --editable ".[test]"
	.venv-floors/bin/pytest -q -n 2 --dist loadfile

test-all: .venv/for-tests
	$(BIN)/pytest -q -n 2 -m ""

lint: .venv/for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/for-tests
	$(BIN)/mkdocs build --strict

.venv/for-demo: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-input --editable ".[assets]"
	touch $@

# uv installs these large sets of packages minutes sooner than pip does.
.venv/for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-input uv
	$(BIN)/uv pip install --python .venv --editable ".[assets,dev]"
	touch $@

.venv-lerobot/for-tests: .venv/for-tests
	$(PYTHON_3_12) -m venv .venv-lerobot
	$(BIN)/uv pip install --python .venv-lerobot --editable ".[assets,lerobot,refine,test]" ./lerobot_env_vlashift \
		"lerobot[smolvla,libero]"
	touch $@
