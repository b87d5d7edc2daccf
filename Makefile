# Each target installs what it needs into .venv and .servers.
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt
# Tests mostly wait for servers, so more of them run at once than there are cores.
PYTEST_ARGS ?= -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo install dev test test-long lint format clean

demo: install
	@$(BIN)/moorage demo

install: .venv/installed
	@scripts/install-servers run

dev: .venv/installed-dev
	@scripts/install-servers test

# Tests start hundreds of processes, and without cached bytecode each compiles the package again.
test: dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -m 'not long' $(PYTEST_ARGS)

test-long: dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -m long $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf .venv .servers build dist moorage.egg-info

$(BIN)/pip:
	@scripts/create-venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/installed
