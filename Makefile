# Each target creates the environment that it needs in .venv.
PYTHON_VERSION := $(shell cat .python-version)
IS_SUPPORTED := import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")
# `make PYTHON=PATH` names an interpreter that is not on PATH.
CANDIDATES := $(or $(PYTHON),python$(PYTHON_VERSION) python3 python $$(uv python find 2>/dev/null))
INTERPRETER = $(shell for candidate in $(CANDIDATES); do \
	"$$candidate" -c '$(IS_SUPPORTED)' 2>/dev/null && echo "$$candidate" && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint

demo: .venv/has-goant
	$(BIN)/goant demo

# Without bytecode, as under PYTHONDONTWRITEBYTECODE, each process of a test compiles the sources.
test: .venv/has-test
	$(BIN)/python -m compileall -q goant archive workers queen services
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/has-lint node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

.venv/has-python: .python-version
	$(or $(INTERPRETER),$(error GoAnt needs Python $(PYTHON_VERSION), which was not found. \
	Install it (python.org, `uv python install $(PYTHON_VERSION)` or your package manager), \
	or run `make PYTHON=/path/to/python$(PYTHON_VERSION)`)) -m venv --clear .venv
	touch $@

.venv/has-goant: .venv/has-python pyproject.toml constraints.txt
	$(INSTALL) -e .
	touch $@

.venv/has-%: .venv/has-goant
	$(INSTALL) -e ".[$*]"
	touch $@
