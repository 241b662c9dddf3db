PYTHON ?= python$(shell cat .python-version)
# Two of the other explainers hold SciPy and TensorFlow to releases for this one.
PEERS_PYTHON ?= python3.11
BIN := .venv/bin

.PHONY: demo test lint torch stubs maps gpu-check

demo: .venv/installed
	$(BIN)/masklight demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/buf lint
	scripts/generate-stubs --check

# It installs nothing, so it runs offline: in .venv if there is one, or else in the Python at hand.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.gpu_check $(OPTIONS)

stubs: .venv/installed
	scripts/generate-stubs

maps: torch .venv-peers/installed .venv-torch/installed
	.venv-torch/bin/python -m benchmarks.crosschecks.export
	.venv-torch/bin/python -m benchmarks.maps.train
	$(BIN)/python -m benchmarks.maps $(OPTIONS)

.venv-torch/installed: benchmarks/crosschecks/requirements.txt
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/pip install --quiet --editable . --requirement $<
	touch $@

.venv-peers/installed: benchmarks/maps/requirements.txt
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

# The tests of PyTorch modules and of a real inference server are skipped without these two.
torch: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[torch]"

# An environment of its own, since MLServer holds protobuf and gRPC to older versions. It runs on a newer Python
# than it claims.
.venv-mlserver/installed: tests/mlserver-requirements.txt
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet --no-deps --ignore-requires-python --requirement tests/mlserver-requirements.txt
	touch $@

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[test,lint]"
	touch $@
