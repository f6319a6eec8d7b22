# Every target sets up what it needs in $(VENV), which takes Python 3.14 and a C compiler.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = setup.py csrc/flags.mk $(wildcard csrc/*.h csrc/*/*.[ch] pysrc/foveal/kernels/*.pyx pysrc/foveal/kernels/*.pxi)

.PHONY: demo test lint bench bench-training

demo: $(VENV)/installed
	$(BIN)/python examples/digits.py

test: $(VENV)/developing
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/developing
	$(BIN)/python bench/speed.py
	$(BIN)/python bench/two_threads.py

bench-training: $(VENV)/developing
	$(BIN)/python bench/train_signs.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[all]'
	touch $@

$(VENV)/developing: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed
