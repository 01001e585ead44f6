# Every target installs what it needs into .venv. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS = $(basename $(notdir $(shell grep -l '__name__ == "__main__"' benchmarks/*.py)))

.PHONY: serve test lint openapi lock clients benchmarks

serve: .venv/.installed
	$(BIN)/kbb serve $(ARGS)

test: .venv/.installed-test
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

openapi: .venv/.installed
	$(BIN)/kbb openapi --output docs/openapi.json

# The image's versions. Those that still fit are kept, unless ARGS=--upgrade.
lock: .venv/.installed-test
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock' \
		--extra dask --output-file requirements.lock $(ARGS) pyproject.toml

clients: .venv/.installed-test
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/generate-clients python clients
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/generate-clients typescript clients

benchmarks: .venv/.installed-bench
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kbb needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@ .venv/.installed
