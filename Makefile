# Each target installs what it needs into .venv. ARGS goes to the program: make bench ARGS='--rows 200000'

PYTHON ?= $(shell for python in python3 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench bench-scheduler bench-console chaos compiled constraints

demo: .venv/installed
	@$(BIN)/tminus demo $(ARGS)

test: compiled
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled
	$(BIN)/python -m tests.bench $(ARGS)

bench-scheduler: compiled
	$(BIN)/python -m tests.bench.scheduler $(ARGS)

bench-console: compiled
	$(BIN)/python -m tests.bench.console $(ARGS)

chaos: compiled
	$(BIN)/python -m tests.chaos $(ARGS)

# Python may be set to keep no bytecode, and each child process would then compile our source again.
compiled: .venv/installed-dev
	@$(BIN)/python -m compileall -q scheduler

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv/fresh
	$(PYTHON) -m venv .venv/fresh
	.venv/fresh/bin/pip install --quiet --no-compile --editable '.[dev]'
	(echo '# The versions that the tests ran with. `make constraints` renews them.'; \
		.venv/fresh/bin/pip freeze --exclude-editable) > constraints.txt
	rm -rf .venv/fresh

# Debian has no MySQL. The tests look for it here.
.servers/mysql:
	micromamba create --yes --quiet --prefix '$(CURDIR)/$@' --override-channels --channel conda-forge \
		'mysql-server=8.4' 'mysql-client=8.4' || { rm -rf $@; exit 1; }

$(BIN)/pip:
	@test -n '$(PYTHON)' || { echo 'tminus needs Python 3.15 or later; name it with PYTHON=...' >&2; exit 1; }
	$(PYTHON) -m venv .venv

# pip compiles what it copies, but an editable install copies nothing of ours.
.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q scheduler
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed
