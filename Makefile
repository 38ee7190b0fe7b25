# Needs Rust, Python 3.11 or later, and make. Everything else is installed, and all but web/node_modules
# outside the checkout.

PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tablemill
VENV ?= $(CACHE)/venv-$(shell pwd | cksum | cut -d' ' -f1)
BIN = $(VENV)/bin

export CARGO_TARGET_DIR ?= $(CACHE)/target
export PATH := $(CACHE)/bin:$(PATH)
export VIRTUAL_ENV = $(VENV)
# So that cargo and maturin agree on how PyO3 is built, and do not rebuild each other's work.
export PYO3_BUILD_EXTENSION_MODULE = 1
export PYO3_PYTHON = $(BIN)/python

export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING = 1

.PHONY: runtimes page build demo test lint format wheel bench env

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install --quiet uv
	"$(BIN)/uv" pip install --quiet --compile-bytecode --all-extras -r pyproject.toml \
		--group build --group test --group lint
	touch "$@"

web/node_modules/installed: web/package-lock.json
	scripts/install-runtimes.sh "$(CACHE)" node
	cd web && npm ci --silent
	touch "$@"

# The web page, in the Python package. A server that is running gives it on the next reload.
page: web/node_modules/installed
	cd web && npm run --silent build

# A debug build, installed so that changes to Python files take effect at once.
build: $(VENV)/installed page
	PATH="$(BIN):$$PATH" maturin develop --quiet --uv

# For the tests.
runtimes:
	scripts/install-runtimes.sh "$(CACHE)" micromamba r java node chromium

demo: build
	"$(BIN)/tablemill" -C examples/shop run
	"$(BIN)/tablemill" -C examples/shop sql "from sales.report"

test: build runtimes
	cargo test --quiet --workspace --exclude tablemill-cli
	"$(BIN)/pytest" --quiet --numprocesses auto --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/installed web/node_modules/installed
	cargo fmt --check
	cargo clippy --quiet --workspace --all-targets -- --deny warnings
	"$(BIN)/ruff" format --check --no-cache
	"$(BIN)/ruff" check --no-cache
	"$(BIN)/mypy" --cache-dir "$(VENV)/mypy"
	cd web && npm run --silent lint

format: $(VENV)/installed web/node_modules/installed
	cargo fmt
	"$(BIN)/ruff" check --no-cache --fix-only --quiet
	"$(BIN)/ruff" format --no-cache --quiet
	cd web && npm run --silent format

wheel: $(VENV)/installed page
	"$(BIN)/maturin" build --release --out dist

bench: $(VENV)/installed page
	"$(BIN)/python" bench/run.py --cache "$(CACHE)" $(BENCH_ARGS)

# For a shell that has the development build: eval "$(make -s env)"
env:
	@echo 'export PATH="$(BIN):$(CACHE)/bin:$$PATH" VIRTUAL_ENV="$(VENV)" CARGO_TARGET_DIR="$(CARGO_TARGET_DIR)"'
	@echo 'export PYO3_BUILD_EXTENSION_MODULE=1 PYO3_PYTHON="$(BIN)/python"'
