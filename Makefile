PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
PIP = $(BIN)/python -m pip install --quiet

# Without cached bytecode, each of the suite's many processes would compile everything again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo run test test-suite test-postgresql test-offline test-tools lint format docs messages install install-dev

demo: install  ## Watch a mention become a checked pull request, in a throw-away Samovar and Gitea
	@exec $(BIN)/samovar demo

run: install  ## Set everything up and serve
	@$(BIN)/samovar init
	@exec $(BIN)/samovar serve --mcp --port $(PORT)

test: test-suite test-postgresql  ## The whole suite, with the programs it needs

test-suite: install-dev test-tools
	$(BIN)/pytest -q --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-postgresql: install-dev test-tools  ## The in-process tests that use the database, once more on PostgreSQL
	$(BIN)/python -m tests.support.services $(BIN)/pytest -q -m database --numprocesses 2 --dist loadfile -p no:cacheprovider $(ARGS)

test-offline: install-dev  ## The webhook and queue regression: no server, no network
	$(BIN)/pytest -q -m offline gitea_agent

test-tools:
	PYTHON=$(PYTHON) scripts/install-test-tools

lint: export SAMOVAR_HOME := $(CURDIR)/.cache/lint-home
lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/samovar makemigrations --check --dry-run

format: install-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: install-dev  ## Regenerate the command and settings references, and the schema of a repository's file
	$(BIN)/python scripts/references.py
	$(BIN)/python scripts/file_schema.py

messages: install-dev  ## Update and compile the Chinese catalogue
	$(BIN)/python scripts/messages.py

install: .venv/installed
install-dev: .venv/installed-dev

.venv/installed: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) -r requirements.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP) -r requirements-dev.txt
	@touch $@
