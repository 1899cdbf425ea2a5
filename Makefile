PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: verify test test-long lint

verify: $(INSTALLED)
	$(BIN)/threadproof verify $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

test-long: $(INSTALLED)
	$(BIN)/pytest --long $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
