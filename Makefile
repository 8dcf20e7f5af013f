PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: dist installs demo quick test lint live bench faults fuzz lock hosts

demo: .venv/.product
	@$(BIN)/outrider demo

# tests/quick.py has the rule that chooses them.
quick: lint
	$(BIN)/pytest --quiet --numprocesses 2 -m quick

test: lint
	$(BIN)/pytest --numprocesses 3

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About 25 minutes, on a quiet machine. Needs npm, Chromium and the recordings; see docs/performance.md.
BENCHMARKS ?= interfaces ingest streams reading snapshots undo_apply workspace guard_hook guard_rescue guarded_run guard_rules record tools pair pipeline console history acp sandbox sandbox_git sandbox_hook sandbox_proxy
bench: .venv/.dev
	@for name in $(BENCHMARKS); do echo "## $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

# The long set; see docs/reliability.md.
faults: .venv/.dev
	OUTRIDER_FAULTS=long $(BIN)/pytest tests/faults

# A minute of CPU for each parser; see CONTRIBUTING.md.
fuzz: .venv/.dev
	$(BIN)/python -m tests.stress.fuzz

# Spends real tokens; see docs/testing.md.
live: .venv/.dev
	$(BIN)/pytest tests/live/test_live.py

# Real Claude Code and Codex, offline. Needs npm, tmux and about 1 GB; see docs/mcp.md.
hosts: .venv/.dev
	npm install --prefix .tools/hosts --no-audit --no-fund --silent @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
	$(BIN)/pytest tests/third_party/real_mcp_hosts.py

# Every installer with every source; `make test` tries some. See docs/install.md.
installs: .venv/.dev
	OUTRIDER_INSTALLS=all $(BIN)/pytest tests/release

dist: .venv/.dev
	$(BIN)/uv build --clear --no-create-gitignore --python $(BIN)/python

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.product
