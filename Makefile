PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench test-live test-stacks

demo: .venv/.oryx
	$(BIN)/oryx sweep --yes

# The tests start hundreds of processes, which should not each compile the source.
test: .venv/.dev
	$(BIN)/python -m compileall -q oryxeval oryxstore
	$(BIN)/pytest -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python tests/benchmarks/peers.py
	$(BIN)/python tests/benchmarks/pace.py
	$(BIN)/python tests/benchmarks/memory.py
	$(BIN)/python tests/benchmarks/history_growth.py

test-live: .venv/.dev .bench/live/.ready
	$(BIN)/pytest --capture=no tests/live/real_model.py

.bench/live/.ready:
	$(PYTHON) -m venv .bench/live
	.bench/live/bin/pip install --quiet torch==2.13.0 'transformers[serving]>=5.27'
	touch $@

# The frameworks report home by default, so they run where only loopback exists (Linux).
test-stacks: .bench/stacks/.ready
	unshare -rn sh -c 'ip link set lo up && .bench/stacks/bin/pytest tests/stacks/*.py'

.bench/stacks/.ready: pyproject.toml tests/stacks/requirements.txt
	$(PYTHON) -m venv .bench/stacks
	.bench/stacks/bin/pip install --quiet --editable . --requirement tests/stacks/requirements.txt
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.oryx: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.oryx
