PYTHON ?= python3
FUZZ_GRAPHS ?= 50000
BIN := .venv/bin

.PHONY: demo test test-slow docs fuzz lint clean

demo: .venv/examples.installed
	$(BIN)/python examples/digits.py

test: .venv/dev.installed
	$(BIN)/python -m pytest -q -n auto

test-slow: .venv/dev.installed
	$(BIN)/python -m pytest -q -m slow

docs: .venv/dev.installed
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/graph.py

fuzz: .venv/dev.installed
	$(BIN)/python -m tests.fuzz.run $(FUZZ_GRAPHS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv* build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that the demo does not wait for the development tools.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q samediff ops autodiff
	touch $@
