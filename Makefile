PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint translations

demo: $(VENV)/.core
	$(BIN)/forestock demo

# uv leaves the libraries uncompiled. Unless Python may keep their bytecode, each command that a test starts compiles them anew.
unexport PYTHONDONTWRITEBYTECODE

test: $(VENV)/.dev
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

translations: $(VENV)/.core
	$(BIN)/pybabel -q extract -F pyproject.toml --no-default-keywords -k Text -k t -k _ --no-location --sort-output \
		--project forestock -o $(VENV)/messages.pot .
	$(BIN)/pybabel -q update -i $(VENV)/messages.pot -l zh_CN -o src/forestock/language/zh/messages.po \
		--no-fuzzy-matching --ignore-obsolete --no-wrap

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

# torch is several gigabytes, which uv installs many times faster than pip does.
$(VENV)/.dev: $(VENV)/.core
	$(BIN)/pip install -q uv
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt -e '.[dev]'
	touch $@
