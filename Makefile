PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: run test test-offline lint format docs messages install install-dev

run: install  ## Set everything up and serve
	@$(BIN)/samovar init
	@exec $(BIN)/samovar serve --mcp --port $(PORT)

test: install-dev  ## The whole suite, with the programs it needs
	scripts/install-test-tools
	$(BIN)/pytest -q --numprocesses 3 --dist loadfile $(ARGS)

test-offline: install-dev  ## The webhook and queue regression: no server, no network
	$(BIN)/pytest -q -m offline gitea_agent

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

docs: install-dev  ## Regenerate the command and settings references
	$(BIN)/python scripts/references.py

messages: install-dev  ## Update and compile the Chinese catalogue
	$(BIN)/python scripts/messages.py

install: .venv/installed
install-dev: .venv/installed-dev

.venv/installed: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@touch $@
