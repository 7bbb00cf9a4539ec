# Every target sets up a fresh Debian or Ubuntu machine by itself, and redoes only what is stale.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)

# % stands for the version of LLVM.
BUILD_PACKAGES = llvm-%-dev clang-% lld-% g++ libprotozero-dev libfmt-dev libcli11-dev \
  nlohmann-json3-dev libgtest-dev zlib1g-dev libzstd-dev libucx-dev cmake ninja-build python3-venv
LINT_PACKAGES = clang-format-22 clang-tidy-22
SANITIZER_PACKAGES = libclang-rt-%-dev

PROCESSORS ?= x86_64 aarch64
FUZZERS ?= bytecode text compile_options executable npy
FUZZ_SECONDS ?= 900

BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip --disable-pip-version-check
# A second environment, for the newest JAX: the machine's own Python may be too old for that.
NEWEST = $(BUILD)/newest
# A third, for the races against PyTorch: transformers needs an older tokenizers than the demo.
NETWORKS = $(BUILD)/networks
MANYLINUX = $(BUILD)/manylinux
ARM = $(abspath $(MANYLINUX))/aarch64
PRODUCT_FILES := CMakeLists.txt pyproject.toml \
  $(shell find cmake src python -type f -not -name '*.pyc')
C_FILES := $(shell find src tests examples bench -name '*.cc' -o -name '*.h' -o -name '*.c' 2>/dev/null)

.PHONY: venv deps test test-newest test-arm lint demo train bench hosts wheel asan tsan fuzz clean

venv: $(VENV)/nybble.stamp

deps:
	@tools/install_packages.sh $(BUILD_PACKAGES)

$(VENV)/created.stamp: | deps
	$(PYTHON) -m venv $(VENV)
	$(PIP) install -q 'scikit-build-core>=0.10'
	@touch $@

# The wheel is built in the folder that the C++ tests and clang-tidy use, so nothing compiles twice.
$(VENV)/nybble.stamp: $(VENV)/created.stamp $(PRODUCT_FILES) | deps
	@echo "Building Nybble. The first time takes some minutes."
	rm -rf $(BUILD)/wheel
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(BIN)/python -c 'import sys, scikit_build_core.build as b; \
	  b.build_wheel(sys.argv[1] + "/wheel", \
	                {"build-dir": sys.argv[1], "cmake.define.NYBBLE_TESTS": "ON"})' $(BUILD)
	$(PIP) install -q --force-reinstall --no-deps $(BUILD)/wheel/*.whl
	$(PIP) install -q $(BUILD)/wheel/*.whl
	@touch $@

# One of the extras in pyproject.toml.
.PRECIOUS: $(VENV)/extra-%.stamp
$(VENV)/extra-%.stamp: pyproject.toml | venv
	$(PIP) install -q "$$(echo $(BUILD)/wheel/*.whl)[$*]"
	@touch $@

test: venv $(VENV)/extra-tests.stamp
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	NYBBLE_BUILD=$(abspath $(BUILD)) $(BIN)/python -m pytest -q

# $(call with_newest_jax,FOLDER,EXTRA) brings such an environment up to date.
define with_newest_jax
	$(BIN)/python tools/environments.py $(1)
	$(PIP) --python $(1)/bin/python install -q --force-reinstall --no-deps $(BUILD)/wheel/*.whl
	$(PIP) --python $(1)/bin/python install -q --upgrade jax jaxlib \
	  "$$(echo $(BUILD)/wheel/*.whl)[$(2)]"
	@$(1)/bin/python -c 'import jax; print("JAX", jax.__version__)'
endef

test-newest: venv
	$(call with_newest_jax,$(NEWEST),tests)
	cmake --build $(BUILD) --parallel $(JOBS)
	NYBBLE_BUILD=$(abspath $(BUILD)) $(NEWEST)/bin/python -m pytest -q

lint: venv $(VENV)/extra-lint.stamp
	@tools/install_packages.sh $(LINT_PACKAGES)
	@echo clang-format; clang-format-22 --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	cmake --build $(BUILD) --parallel $(JOBS) # clang-tidy reads the precompiled headers.
	$(BIN)/python tools/tidy.py --jobs $(JOBS) $(BUILD)

demo: venv $(VENV)/extra-demo.stamp
	$(BIN)/python examples/llm/demo.py $(ARGS)

train: venv
	$(BIN)/python examples/processes/train.py $(ARGS)

bench: venv
	$(call with_newest_jax,$(NEWEST),bench)
	$(call with_newest_jax,$(NETWORKS),networks)
	@echo "Installing llama.cpp as a peer. The first time takes some minutes."
	@$(PIP) --python $(NEWEST)/bin/python install -q "$$(echo $(BUILD)/wheel/*.whl)[peers]" || \
	  echo "It did not build, so its figures are left out."
	cmake --build $(BUILD) --parallel $(JOBS)
	@status=0; for script in bench/bench_*.py; do echo "== $$script"; \
	  case $$script in *_layers.py|*_models.py) env=$(NETWORKS) ;; *) env=$(NEWEST) ;; esac; \
	  NYBBLE_BUILD=$(abspath $(BUILD)) $$env/bin/python $$script || status=1; done; \
	  exit $$status

# Real hosts, each in an environment of its own. HOSTS names some; the default is all.
hosts: venv
	$(BIN)/python tools/hosts.py --wheel $(BUILD)/wheel/*.whl --folder $(BUILD)/hosts $(HOSTS)

.PRECIOUS: $(MANYLINUX)/%/libraries/fetched.stamp
$(MANYLINUX)/%/libraries/fetched.stamp: tools/manylinux_libraries.py | deps
	rm -rf $(MANYLINUX)/$*/objects
	$(PYTHON) tools/manylinux_libraries.py $* $(@D)
	@touch $@

$(MANYLINUX)/tools/created.stamp: | deps
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check 'scikit-build-core>=0.10' 'auditwheel>=6' \
	  build patchelf wheel
	@touch $@

# For each processor, the wheel for any Linux with glibc 2.28 and the same without Python. Then
# the sources.
wheel: $(PROCESSORS:%=$(MANYLINUX)/%/libraries/fetched.stamp) $(MANYLINUX)/tools/created.stamp
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(MANYLINUX)/tools/bin/python tools/distribute.py \
	  $(MANYLINUX) dist $(PROCESSORS)

# The Arm wheel's own objects, under emulation.
test-arm: $(MANYLINUX)/aarch64/libraries/fetched.stamp $(VENV)/extra-tests.stamp
	@tools/install_packages.sh qemu-user
	cmake -S . -B $(ARM)/objects -G Ninja -DNYBBLE_MANYLINUX=$(ARM)/libraries -DNYBBLE_TESTS=ON
	cmake --build $(ARM)/objects --parallel $(JOBS) --target products cpp_tests
	ctest --test-dir $(ARM)/objects --parallel $(JOBS) --output-on-failure
	NYBBLE_TESTED_COMMAND='qemu-aarch64 -L $(ARM)/libraries/debian $(ARM)/objects/bin/nybble' \
	  $(BIN)/python -m pytest -q tests/python/test_corpus.py

# $(call sanitized,KIND,TARGET) builds in a folder of its own.
define sanitized
	@tools/install_packages.sh $(BUILD_PACKAGES) $(SANITIZER_PACKAGES)
	cmake -S . -B $(BUILD)/$(1) -G Ninja -DNYBBLE_TESTS=ON -DNYBBLE_SANITIZE=$(1)
	cmake --build $(BUILD)/$(1) --parallel $(JOBS) --target $(2)
endef

asan:
	$(call sanitized,address,cpp_tests)
	ctest --test-dir $(BUILD)/address --parallel $(JOBS) --output-on-failure

tsan:
	$(call sanitized,thread,base_test threads_test)
	ctest --test-dir $(BUILD)/thread --output-on-failure --tests-regex '^(base|threads)$$'

# Leaks are looked for at the end. A search after each input would take most of the time.
fuzz: venv $(VENV)/extra-tests.stamp
	$(call sanitized,fuzzer,fuzzers)
	$(BIN)/python tests/fuzz/seeds.py $(BUILD)/fuzzer/inputs
	cd $(BUILD)/fuzzer && mkdir -p findings && for name in $(FUZZERS); do \
	  fuzzers/$${name}_fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=6000 -timeout=60 \
	    -detect_leaks=0 -artifact_prefix=findings/$$name- inputs/$$name || exit 1; done

clean:
	rm -rf $(BUILD) $(VENV)
