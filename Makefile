PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gate test-newest test-lowest docs lint gpu-check

demo: .venv/.demo
	$(BIN)/speech-da demo --adapt

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

# Slow: default `adapt` on Granite must help unseen voices. Run it after any change to adaptation.
gate: .venv/.dev
	$(BIN)/pytest -m gate -s

# A fresh install, as a user gets today. Give the newest Python: make test-newest PYTHON=python3.14
test-newest:
	$(PYTHON) -m venv --clear .venv/newest
	.venv/newest/bin/python -m pip install uv
	.venv/newest/bin/uv pip install --compile-bytecode -p .venv/newest -e . -r pyproject.toml --all-extras
	.venv/newest/bin/pytest -n 2 --dist loadfile

# The lowest bounds in pyproject.toml, on Python 3.11. The tools of the dev extra are the newest.
test-lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	.venv/lowest/bin/python -m pip install uv
	.venv/lowest/bin/uv pip compile -p .venv/lowest pyproject.toml --extra demo --extra onnx --extra optuna \
		--resolution lowest-direct --no-deps -o .venv/lowest/pins.txt
	.venv/lowest/bin/uv pip install --compile-bytecode -p .venv/lowest -e . -r pyproject.toml --all-extras -c .venv/lowest/pins.txt
	.venv/lowest/bin/pytest -n 2 --dist loadfile

docs: .venv/.dev
	$(BIN)/python docs/generate.py

gpu-check: .venv/.demo
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[demo]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[demo,onnx,optuna,dev]"
	touch $@ .venv/.demo
