PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: serve test lint pins

# Flags go in ARGS: make serve ARGS="--port 9000"
serve: .venv/.runtime
	$(BIN)/jinyi serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Record the versions now in .venv, after a deliberate upgrade.
pins: .venv/.dev
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' >constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[train,postgres,dev]"
	touch $@
