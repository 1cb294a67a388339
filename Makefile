PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
SERVICES = iproute2 openssh-server openssh-client slurmctld slurmd slurm-client munge chromium chromium-driver postgresql
export DENO_NO_UPDATE_CHECK = 1
debian = dpkg -s $(1) >/dev/null 2>&1 || { apt-get update -qq && \
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(1); }

.PHONY: demo reference test test-slow test-browser test-install test-services bench-install

demo: $(VENV)/installed
	$(BIN)/bigclust demo --out demo-run --overwrite

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deno lint --quiet
	$(BIN)/deno fmt --quiet --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

test-slow: $(VENV)/installed-test
	$(BIN)/pytest -q -m slow --ignore tests/services --ignore tests/databases \
		--ignore tests/app --ignore tests/report --ignore tests/deploy/test_dashboard_in_a_browser.py \
		--ignore tests/test_install.py

# Drives the review app, the report and the dashboard in Chromium, which it installs if it is root on Debian.
test-browser: $(VENV)/installed-test
	$(call debian,chromium chromium-driver)
	$(BIN)/pytest -q -m slow tests/app tests/report tests/deploy/test_dashboard_in_a_browser.py

# Needs git, unshare, and python3.11 and python3.13 on the PATH, or else their paths in BIGCLUST_PYTHONS=a:b.
test-install: $(VENV)/installed-test
	$(BIN)/pytest -q -rs -m slow tests/test_install.py

# Needs root on Debian. The tests start each service inside network namespaces of their own.
test-services: $(VENV)/installed-test $(VENV)/installed-services
	$(call debian,$(SERVICES))
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/dask-operator dask-kubernetes
	$(BIN)/pytest -q -m slow tests/services tests/databases

reference: $(VENV)/installed
	$(BIN)/python docs/options_table.py

bench-install: $(VENV)/installed-bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
