PYTHON ?= python3
# .venv has gapline as users install it, compiled. .venv-dev has it editable, and so interpreted.
BIN := .venv/bin
DEV := .venv-dev/bin
NODE_APP := tests/interop/apps
SOURCE := pyproject.toml hatch_build.py $(shell find processor exporters audit app config -type f -not -name '*.pyc')

.PHONY: demo test test-compiled lint interop bench collector jaeger phoenix

demo: .venv/installed
	@$(BIN)/gapline demo

test: .venv-dev/installed-test
	$(DEV)/pytest --numprocesses=auto

test-compiled: .venv/installed .venv/tools-test
	$(BIN)/gapline --version | grep '(compiled)'
	$(BIN)/pytest --numprocesses=auto

lint: .venv-dev/installed-lint
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy --strict
	$(DEV)/lint-imports --no-cache

# Needs Go, Node.js, Docker Compose (no engine), micromamba, promtool, Chromium and Firefox.
interop: .venv/installed .venv/tools-test .venv/tools-interop $(NODE_APP)/node_modules build/otelcol build/jaeger build/phoenix/installed build/seaweedfs/bin/weed
	$(BIN)/pytest -m interop

# CAPTURES=FOLDER adds the rows that replay captures. BENCH='--quick plain-grpc' picks
# side-by-side rows and options, and leaves out the other benchmarks.
bench: .venv/installed .venv/tools-test build/otelcol
	$(BIN)/python -m benchmarks.side_by_side $(if $(CAPTURES),--captures $(CAPTURES)) $(BENCH)
ifndef BENCH
	$(BIN)/python -m benchmarks.sdk_overhead
	$(BIN)/python -m benchmarks.file_commands $(if $(CAPTURES),$(foreach name,codex_cli pydantic_ai openllmetry,$(CAPTURES)/$(name)-long.otlp.jsonl.gz))
	$(BIN)/python -m benchmarks.audit_event_log
	$(BIN)/python -m benchmarks.audit_many_runs
	$(BIN)/python -m benchmarks.archive_cost
	$(BIN)/python -m benchmarks.archive_lookup
	$(BIN)/python -m benchmarks.gateway
endif

collector: build/otelcol
jaeger: build/jaeger
phoenix: build/phoenix/installed

build/phoenix/installed: tests/interop/phoenix-requirements.txt
	$(PYTHON) -m venv build/phoenix
	build/phoenix/bin/python -m pip install --quiet --requirement $<
	@touch $@

build/seaweedfs/bin/weed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/seaweedfs" --channel conda-forge seaweedfs=4.18

# As the official releases are built, less the debug information, which only slows the build.
GO_BUILD := CGO_ENABLED=0 go build -tags grpcnotrace -gcflags=all=-dwarf=false -ldflags='-s -w'

build/otelcol: $(wildcard tools/otelcol/*)
	cd tools/otelcol && $(GO_BUILD) -o ../../$@ .
	@touch $@

build/jaeger: $(wildcard tools/jaeger/*)
	cd tools/jaeger && $(GO_BUILD) -o ../../$@ github.com/jaegertracing/jaeger/cmd/jaeger
	@touch $@

$(NODE_APP)/node_modules: $(NODE_APP)/package.json
	cd $(NODE_APP) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@

.venv/bin/python .venv-dev/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/installed: $(SOURCE) | $(BIN)/python
	@echo 'Compiling gapline, which takes two or three minutes.'
	@$(BIN)/python -m pip install --quiet .
	@touch $@

.venv/tools-test: pyproject.toml | .venv/installed
	$(BIN)/python -m pip install --quiet $$($(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['test'])")
	@touch $@

.venv/tools-interop: tests/interop/requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --requirement $<
	@touch $@

.venv-dev/installed-%: pyproject.toml | $(DEV)/python
	$(DEV)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
