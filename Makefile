# Every target sets up what it needs in a venv. docs/contributing.md describes them.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
COMPILED := setup.py pyproject.toml $(shell find cext -type f)

.PHONY: demo docs fuzz test test-trainers lint wheel test-wheel sanitize emulate test-avx512 test-pythons test-windows test-aarch64 check-macos bench soak learning-curves

demo: $(VENV)/.widestep
	$(INSTALL) "av>=14"
	$(BIN)/widestep bench
	mkdir -p build
	$(BIN)/widestep train HalfCheetah-v5 --out build/runner.npz
	$(BIN)/widestep play HalfCheetah-v5 --policy build/runner.npz --envs 4 --steps 200 --video build/runner.mp4

test: $(VENV)/.dev $(VENV)/.widestep
	$(BIN)/python -m pytest -q

# In a venv of their own, because RLlib pins an older Gymnasium.
test-trainers:
	$(MAKE) VENV=$(VENV)-trainers $(VENV)-trainers/.widestep
	$(VENV)-trainers/bin/python -m pip install --quiet --requirement tests/trainers/requirements.txt
	$(VENV)-trainers/bin/python -m pytest -q tests/trainers/check_trainers.py

# cython-lint and auditwheel look for their helpers on the PATH.
lint wheel: export PATH := $(abspath $(BIN)):$(PATH)

lint: $(VENV)/.dev $(VENV)/.widestep
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find cext -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build

fuzz: $(VENV)/.dev $(VENV)/.widestep
	$(INSTALL) atheris
	$(BIN)/python tools/fuzz.py load
	$(BIN)/python tools/fuzz.py yaml

wheel: $(VENV)/.release
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(BIN)/auditwheel repair --strip --wheel-dir wheelhouse dist/*.whl

test-wheel: wheel
	PYTHON=$(PYTHON) tools/test_wheel.sh wheelhouse/*.whl

sanitize: $(VENV)/.dev
	tools/sanitize.sh $(BIN)/python

emulate: $(VENV)/.dev $(VENV)/.widestep
	tools/emulate.sh $(BIN)/python

test-avx512: $(VENV)/.dev
	tools/avx512.sh $(BIN)/python

test-pythons:
	tools/pythons.sh 3.14
	tools/pythons.sh 3.14t

test-windows: $(VENV)/.dev
	tools/wine.sh $(BIN)/python

test-aarch64: $(VENV)/.dev
	tools/aarch64.sh $(BIN)/python

check-macos: $(VENV)/.dev
	tools/macos.sh $(BIN)/python

bench:
	PYTHON=$(PYTHON) bench/run $(ARGS)

soak: $(VENV)/.widestep
	$(BIN)/python -m bench.soak

learning-curves: $(VENV)/.dev $(VENV)/.widestep
	$(BIN)/python -m bench.learning_curves

$(VENV)/.made:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade "pip>=25.1"
	touch $@

$(VENV)/.widestep: $(VENV)/.made $(COMPILED)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev $(VENV)/.release: $(VENV)/.%: $(VENV)/.made pyproject.toml
	$(INSTALL) --group $*
	touch $@
