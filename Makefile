# The tests need onnxruntime, which has no build for a later Python.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
FUZZ_GRAPHS ?= 50000
BIN := .venv/bin
PEERS := .venv-peers/bin/python
NEWER_PEERS := .venv-newer-peers/bin/python

.PHONY: demo test test-slow test-ci test-targets docs fuzz bench lint clean

demo: .venv/examples.installed
	$(BIN)/python examples/digits.py

test: .venv/dev.installed
	$(BIN)/python -m pytest -q -n auto

test-slow: .venv/dev.installed
	$(BIN)/python -m pytest -q -m slow

# The slow checks of correctness that fit in a few minutes, and need no download.
test-ci: .venv/dev.installed
	$(BIN)/python -m pytest -q -n auto -m slow tests/runtime tests/training tests/formats \
	-k "not (ten_thousand_graphs or sends_a_tenth or minilm or corpora or (test_all and native))"
	$(BIN)/python -m tests.fuzz.run 500 1000

# 128-bit vectors without FMA, and 512-bit vector types, whatever this processor has.
test-targets: .venv/dev.installed
	$(BIN)/python -m pytest -q -n auto --target=sse2
	$(BIN)/python -m pytest -q -n auto --target=wide

docs: .venv/dev.installed
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/graph.py

fuzz: .venv/dev.installed
	$(BIN)/python -m tests.fuzz.run $(FUZZ_GRAPHS)

# The peers get environments of their own: two, since neither JAX is the faster one everywhere.
bench: .venv/dev.installed .venv-peers/installed .venv-newer-peers/installed
	mkdir -p build
	$(BIN)/python benchmarks/compare.py --json build/speed.json --frameworks \
	samediff,jax@$(PEERS),torch@$(PEERS),torch.compile@$(PEERS),jax@$(NEWER_PEERS),pytensor@$(NEWER_PEERS)
	$(BIN)/python benchmarks/chart.py build/speed.json build/speed.svg
	$(BIN)/python benchmarks/open_axes.py

.venv-peers/installed:
	$(PYTHON) -m venv $(@D)
	$(PEERS) -m pip install --quiet "jax==0.10.*" torch==2.13.0
	touch $@

.venv-newer-peers/installed:
	$(PYTHON) -m venv $(@D)
	$(NEWER_PEERS) -m pip install --quiet "jax==0.12.*" "pytensor==3.4.*" numba
	touch $@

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
