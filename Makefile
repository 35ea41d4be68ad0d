# Every target sets up what it needs. Pass options as in `make run ARGS="--port 9000"`.
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python; do \
	$$name $(NEW_ENOUGH) 2>/dev/null && echo $$name && break; done)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --generate-hashes \
	--python-version 3.11 --custom-compile-command "make lock"
# The tests whose subject is in the database. The others are about files, commands and providers.
ON_POSTGRES := $(addprefix tests/,admin pages search sockets subagents_app releases workflows/test_scripts.py \
	$(addprefix acceptance/test_,background.py recovery.py steering.py stream.py webhooks.py) \
	$(addprefix agent/test_,attachments.py money.py settings.py) chaos/test_doubtful_commits.py chaos/test_postgres.py \
	config/test_prune.py limits/test_any_text.py network/test_question_invariants.py network/test_shared_approvals.py \
	commands/test_background_processes.py copies/test_deciding.py operations/test_worker_losses.py workspace_flows)
RUNTIME := $(VENV)/.requirements
TOOLS := $(VENV)/.requirements-dev
# Installs the package $(2) if the program $(1) is missing.
debian = { PATH="$$PATH:/usr/sbin" command -v $(1) >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && \
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(2) >/dev/null; } || { echo "Install $(2) first."; false; }; }

.PHONY: run install test test-postgres lint real-model demo bench bench-coding bench-wide bench-neighbours chaos chaos-workflow fuzz lock browser pgbouncer netfilter

run: install
	@exec $(BIN)/retinue serve $(ARGS)

install: $(RUNTIME)

test: $(TOOLS) browser
	$(PYTEST) $(ARGS)

test-postgres: $(TOOLS) pgbouncer
	$(PYTEST) --postgres -m database $(or $(ARGS),$(ON_POSTGRES))

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@# Both of these load the settings, which must not touch the developer's own data.
	export RETINUE_HOME="$$(mktemp -d)" RETINUE_DATABASE_URL= && trap 'rm -r "$$RETINUE_HOME"' EXIT && \
		$(BIN)/mypy && $(BIN)/retinue makemigrations --check --dry-run

real-model: $(TOOLS)
	$(BIN)/pytest tests/real_model/check_*.py $(ARGS)

demo: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.demo $(ARGS)

bench: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.benchmarks $(ARGS)

bench-coding: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.benchmarks.coding $(ARGS)

bench-wide: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.benchmarks.wide $(ARGS)

chaos: $(TOOLS) netfilter
	PATH="$(BIN):$$PATH" python -m tests.chaos $(ARGS)

chaos-workflow: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.workflows.under_faults $(ARGS)

bench-neighbours: $(TOOLS)
	PATH="$(BIN):$$PATH" python -m tests.benchmarks.neighbours $(ARGS)

fuzz: $(TOOLS)
	$(BIN)/uv pip install --python $(BIN)/python --quiet atheris
	$(BIN)/python -m tests.fuzzing $(ARGS)

lock: $(TOOLS)
	$(COMPILE) --extra dev --output-file requirements-dev.txt $(ARGS)
	$(COMPILE) --constraints requirements-dev.txt --no-annotate --output-file requirements.txt $(ARGS)

browser: $(TOOLS)
	@if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && [ -e /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; \
	else $(BIN)/playwright install chromium; fi >/dev/null

pgbouncer:
	@$(call debian,pgbouncer,pgbouncer)

netfilter:
	@$(call debian,nft,nftables) && $(call debian,ip,iproute2)

$(BIN)/pip:
	$(if $(PYTHON),,$(error Retinue needs Python 3.11 or later))
	$(PYTHON) -m venv $(VENV)

$(RUNTIME) $(TOOLS): $(VENV)/.%: %.txt | $(BIN)/pip
	@echo "Installing $< into $(VENV)"
	@$(PIP) --require-hashes --no-deps --requirement $<
	@$(PIP) --no-deps --editable .
	@touch $@
