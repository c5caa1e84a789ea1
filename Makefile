PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test docs lint gpu-check

demo: .venv/.demo
	$(BIN)/speech-da demo --adapt

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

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
	$(BIN)/python -m pip install -e ".[demo,huggingface,lm,onnx,optuna,dev]"
	touch $@ .venv/.demo
