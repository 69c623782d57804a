PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint interop bench collector jaeger

demo: .venv/installed
	@$(BIN)/gapline demo

test: .venv/installed-test
	$(BIN)/pytest

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# Options go in BENCH, as in `make bench BENCH='--quick plain-grpc'`.
bench: .venv/installed-test build/otelcol
	$(BIN)/python -m benchmarks.side_by_side $(BENCH)

collector: build/otelcol
jaeger: build/jaeger

# As the official releases are built, less the debug information, which only slows the build.
GO_BUILD := CGO_ENABLED=0 go build -tags grpcnotrace -gcflags=all=-dwarf=false -ldflags='-s -w'

build/otelcol: $(wildcard tools/otelcol/*)
	cd tools/otelcol && $(GO_BUILD) -o ../../$@ .
	@touch $@

build/jaeger: $(wildcard tools/jaeger/*)
	cd tools/jaeger && $(GO_BUILD) -o ../../$@ github.com/jaegertracing/jaeger/cmd/jaeger
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
