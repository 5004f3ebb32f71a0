PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint ui check-install

install: .venv/.installed

# With -qq, pip prints errors alone.
.venv/.installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. With PyTorch, that takes a few minutes."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install -qq --constraint constraints.txt --editable ".[dev]"
	@touch $@

demo: install
	$(BIN)/anollm demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: install
	$(BIN)/anollm ui

check-install:
	$(PYTHON) scripts/check_install.py
