BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadgroup

.PHONY: reports test test-slow lint bench schema lock

reports: .venv/installed
	$(BIN)/snakemake --cores 4

test: .venv/installed
	$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

lint: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint
	npx eslint workflow/slopewise/report/static

bench: .venv/installed
	$(BIN)/python tests/benchmarks/bench.py $(CASES)

schema: .venv/installed
	$(BIN)/python -c "import json; from slopewise.config.json_schema import build_json_schema; \
	print(json.dumps(build_json_schema(), indent=2))" > workflow/schemas/config.schema.json

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.13 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

# `make PYTHON=...` overrides the choice of interpreter.
.venv/installed: requirements.lock pyproject.toml .python-version
	@python="$(PYTHON)"; python=$${python:-$$(.ci/find-python)} && "$$python" -m venv --clear .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q workflow/slopewise
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund
