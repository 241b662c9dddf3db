PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint stubs

demo: .venv/installed
	$(BIN)/masklight demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/buf lint
	scripts/generate-stubs --check

stubs:
	scripts/generate-stubs

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[test,lint]"
	touch $@
