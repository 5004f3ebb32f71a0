BIN := .venv/bin

.PHONY: install demo test lint ui check-install

install: .venv/.dev

# The demo and the UI do without the extras and the developers' tools.
.venv/.package: pyproject.toml .python-version
	@echo "Installing into .venv."
	@scripts/install.sh .venv --editable .
	@touch $@

.venv/.dev: pyproject.toml .python-version
	@echo "Installing into .venv, with the developers' tools."
	@scripts/install.sh .venv --editable ".[dev]"
	@touch .venv/.package $@

demo: .venv/.package
	$(BIN)/anollm demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: .venv/.package
	$(BIN)/anollm ui

check-install:
	@python=$$(scripts/find_python.sh) && "$$python" scripts/check_install.py
