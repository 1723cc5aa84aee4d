# The short way in, on Debian or Ubuntu: each goal installs what it lacks, and
# says so first. With an MLIR of your own, use CMake directly; see
# docs/building.md.

BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 600
FUZZERS ?= $(notdir $(wildcard test/fuzz/Inputs/*))

LLVM := /usr/lib/llvm-22
VENV := $(abspath $(BUILD))/venv
FUZZ := $(BUILD)/fuzz
RESULTS := $(BUILD)/results
# glibc overwrites freed memory, so that reading it fails on every run.
POISON := MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0
PYTEST := $(POISON) PYTHONPATH=$(abspath $(BUILD))/python $(VENV)/bin/python -m pytest -q
INSTALL := cmake/install-missing.sh
# In this order: PyTorch brings CUDA headers that are too new for the tests' nvcc.
TEST_REQUIREMENTS := python/tests/pytorch/requirements.txt test/requirements.txt

PACKAGES := ccache clang-22 cmake g++ libgtest-dev libmlir-22-dev libzstd-dev \
  lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build python3-dev \
  python3-venv zlib1g-dev
CXX_FILES = $(shell git ls-files '*.c' '*.cpp' '*.h')

# Lets ccache keep what is compiled with a precompiled header.
export CCACHE_SLOPPINESS ?= pch_defines,time_macros,include_file_mtime,include_file_ctime

.PHONY: all demo test test-notebook test-torch test-wheel python lint format fuzz install clean configure
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --target ncd-tools

demo: configure
	cmake --build $(BUILD) --target ncd
	$(BUILD)/bin/ncd run examples/attention.mlir

# An importable package, in $(BUILD)/python.
python: configure
	@$(INSTALL) pip $(VENV) python/requirements.txt
	@grep -q NCD_BUILD_PYTHON:BOOL=ON $(BUILD)/CMakeCache.txt || \
	  cmake $(BUILD) -DNCD_BUILD_PYTHON=ON
	cmake --build $(BUILD) --target ncd-python

test: python
	@$(INSTALL) apt chromium fonts-liberation qemu-user
	@$(INSTALL) pip $(VENV) $(TEST_REQUIREMENTS)
	cmake --build $(BUILD)
	@rm -rf $(RESULTS) && mkdir -p $(RESULTS)
	-$(LLVM)/bin/lit -sv --no-progress-bar --xunit-xml-output $(RESULTS)/lit.xml $(BUILD)/test
	@# PyTorch has a process of its own, where it cannot find the stand-in driver.
	-$(PYTEST) --junitxml $(RESULTS)/pytorch.xml python/tests/pytorch \
	  > $(RESULTS)/pytorch.log 2>&1 & \
	$(PYTEST) --junitxml $(RESULTS)/pytest.xml python/tests \
	  --ignore python/tests/pytorch --ignore python/tests/slow; \
	wait; cat $(RESULTS)/pytorch.log
	@$(VENV)/bin/python .ci/summarize.py $(addprefix $(RESULTS)/,lit.xml pytest.xml pytorch.xml)

# Too slow for `make test`.
test-torch: python
	@$(INSTALL) pip $(VENV) python/tests/slow/requirements.txt $(TEST_REQUIREMENTS)
	cmake --build $(BUILD) --target ncd-tools NCDStandInDriver
	$(PYTEST) python/tests/pytorch python/tests/slow/test_torch_*.py python/tests/slow/test_gpu.py
	NCD_BUILD=$(BUILD) $(PYTEST) bench/tests

test-notebook: python
	$(PYTEST) python/tests/slow/test_notebook.py

test-wheel: python
	CMAKE_CXX_COMPILER_LAUNCHER=ccache $(PYTEST) python/tests/slow/test_wheel.py

lint: python
	@$(INSTALL) apt clang-format-22 clang-tidy-22 git
	@$(INSTALL) pip $(VENV) test/requirements.txt
	@$(INSTALL) pip $(VENV) .ci/requirements.txt
	@echo clang-format && clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	cmake --build $(BUILD)
	$(VENV)/bin/python .ci/tidy.py $(BUILD)

format: configure
	@$(INSTALL) apt clang-format-22 git
	@$(INSTALL) pip $(VENV) .ci/requirements.txt
	@clang-format-22 -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

# In a build tree of its own, since every library is instrumented.
fuzz:
	@$(INSTALL) apt libclang-rt-22-dev
	$(MAKE) configure BUILD=$(FUZZ) VENV=$(VENV) CMAKE_FLAGS="$(CMAKE_FLAGS) \
	  -DNCD_FUZZ=ON -DNCD_DEBUG_SIMULATOR=ON \
	  -DCMAKE_CXX_FLAGS_RELEASE='-O1 -gline-tables-only'"
	cmake --build $(FUZZ) --target $(FUZZERS:%=fuzz-%)
	set -e; for name in $(FUZZERS); do \
	  corpus=$(FUZZ)/corpus/$$name; mkdir -p $$corpus; \
	  $(FUZZ)/test/fuzz/fuzz-$$name -max_total_time=$(FUZZ_SECONDS) -timeout=300 \
	    -print_funcs=0 -artifact_prefix=$$corpus- $$corpus test/fuzz/Inputs/$$name; \
	done

install: all
	cmake --build $(BUILD)
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	cmake --build $(BUILD) --target clean

configure:
	@$(INSTALL) apt $(PACKAGES)
	@test -x $(VENV)/bin/pip || /usr/bin/python3 -m venv $(VENV)
	@test -f $${CUDA_HOME:-/usr/local/cuda}/nvvm/libdevice/libdevice.10.bc || \
	  $(INSTALL) pip $(VENV) cmake/cuda-requirements.txt
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja \
	  -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld-22) \
	  -DMLIR_DIR=$(LLVM)/lib/cmake/mlir -DPython3_EXECUTABLE=$(VENV)/bin/python \
	  $(CMAKE_FLAGS)
