# Each target does its own set-up in .venv.
PYTHON ?= python3
DATA ?= ../shared/data
PIP = .venv/bin/pip --quiet --disable-pip-version-check
TORCH = torch==2.13.0

.PHONY: demo set-up tools test coverage lint lowest bench

demo: .venv/has-learn
	.venv/bin/harstream demo

set-up:
	$(MAKE) --jobs=2 .venv/has-dev tools

tools:
	sh tests/get-tools.sh

# Four workers keep two cores busy, because many tests wait for a daemon.
test: set-up
	.venv/bin/pytest -n 4 --dist worksteal $(COVERAGE)

# It includes the daemons, workers and commands that the tests start.
coverage: COVERAGE = --cov
coverage: test

lint: .venv/has-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The oldest versions that pyproject.toml admits.
lowest: .venv/has-dev
	sh tests/lowest.sh .venv/bin

bench: .venv/has-bench .tools/peers
	.venv/bin/python -m benchmarks $(DATA) $(ONLY)

.tools/peers:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet "numpy<2" CSIKit || echo "The decoders will be timed without CSIKit."

.venv/has-%: .venv/with-torch pyproject.toml
	$(PIP) install --editable ".[$*]"
	.venv/bin/python -m compileall -q harstream adapters models common
	touch $@

# PyTorch's own index has the CPU build. PyPI's x86 build brings gigabytes of CUDA, so it is the second choice.
.venv/with-torch:
	$(PYTHON) -m venv .venv
	$(PIP) install --retries 0 --timeout 10 --index-url https://download.pytorch.org/whl/cpu $(TORCH) || $(PIP) install $(TORCH)
	touch $@
