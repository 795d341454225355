# Each target sets up what it needs, in .venv. `make help` lists them.

PYTHON ?= python3
TARGETS ?= gfx942 gfx1100
# EXTRAS=test-extras also installs Triton, PyTorch, tinygrad and Dask, so that their tests run.
EXTRAS ?= test

PLAIN := .venv/plain/bin
FAST := .venv/fast/bin
PACKAGING := pyproject.toml setup.py
SOURCES := $(shell find src/wavesmith -type f -not -name '*.pyc')

.PHONY: help demo test lint fast test-fast released bench sample sweep field suites clean

help: ## list these
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1:\t\2/p' Makefile | expand -t 12

demo: $(PLAIN)/.installed ## compile an example kernel, run it and show the result
	@$(PLAIN)/python examples/saxpy.py

test: $(PLAIN)/.$(EXTRAS) ## run the tests on plain Python
	$(PLAIN)/pytest -q -n auto

lint: $(PLAIN)/.linting ## check style, types and the layers of imports
	$(PLAIN)/ruff check .
	$(PLAIN)/ruff format --check .
	$(PLAIN)/mypy
	$(PLAIN)/lint-imports --no-cache

fast: $(FAST)/.$(EXTRAS) ## install the build that mypyc compiles, in .venv/fast

test-fast: fast ## run the tests on that build, with guard bytes around each object
	PYTHONMALLOC=debug $(FAST)/pytest -q -n auto

# It needs the folder ../shared, which has a program and stored files for each release.
released: fast ## check that what worked with each release still does
	PATH="$(CURDIR)/$(FAST):$$PATH" $(FAST)/pytest -q -p no:cacheprovider ../shared/released

# These three need Debian's llvm-22, clang-22, lld-22 and libclc-22.
bench sample sweep: export PATH := $(CURDIR)/$(FAST):$(PATH)

bench: fast ## compare code and compile time with llc-22 on CLBlast's kernels
	@for target in $(TARGETS); do echo $$target; \
		$(FAST)/python -m benchmarks.score $$target clblast || exit; done
	$(FAST)/python -m benchmarks.base_classes

sample: fast ## check a sample of the corpus against stated answers and LLVM
	$(FAST)/python -m benchmarks.sweep --sample

sweep: fast ## check all of it
	$(FAST)/python -m benchmarks.sweep

field: fast ## compare with LLVM on kernels that people ship; OPTIONS picks some
	$(FAST)/pip install -q --disable-pip-version-check torch==2.13.0 'triton==3.9.*'
	$(FAST)/python -m benchmarks.field gfx942 gfx950 gfx1100 gfx1201 $(OPTIONS)

suites: fast ## run liger-kernel's own tests on the emulator; OPTIONS picks some
	$(FAST)/pip install -q --disable-pip-version-check torch==2.13.0 triton 'transformers>=5,<6'
	$(FAST)/python -m benchmarks.suites $(TARGETS) $(OPTIONS)

clean: ## remove all that the others made
	rm -rf .venv build src/*.egg-info

$(PLAIN)/python $(FAST)/python:
	$(PYTHON) -m venv $(@D:/bin=)

$(PLAIN)/.installed: $(PACKAGING) | $(PLAIN)/python
	$(PLAIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

$(PLAIN)/.$(EXTRAS): $(PLAIN)/.installed
	$(PLAIN)/pip install -q --disable-pip-version-check -e '.[$(EXTRAS)]'
	@touch $@

$(PLAIN)/.linting: $(PLAIN)/.$(EXTRAS)
	$(PLAIN)/pip install -q --disable-pip-version-check -e '.[lint]'
	@touch $@

$(FAST)/.$(EXTRAS): $(PACKAGING) $(SOURCES) | $(FAST)/python
	rm -rf build
	$(FAST)/pip install -q --disable-pip-version-check '.[$(EXTRAS)]'
	$(FAST)/wavesmith --version
	@touch $@
