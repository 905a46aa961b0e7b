# The tests need Ray and cypari, which have no build for a later Python than .python-version names.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint lock

demo: .venv/lab.stamp
	$(BIN)/vfefl simulate

test: .venv/dev.stamp
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lock: .venv/dev.stamp
	sed -i.old '2,$$d' constraints.txt && rm constraints.txt.old
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' >> constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 14) and sys.exit("vfefl needs Python 3.14 or later: run make PYTHON=/path/to/it")'
	$(PYTHON) -m venv .venv

.venv/lab.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[lab]'
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[lab,flower,dev]'
	touch $@ .venv/lab.stamp
