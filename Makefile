PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
HARNESS := PYTHONPATH=tools $(BIN)/python -m harness

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help train interop schemas install demo cluster-demo servers up down test chaos bench bench-plot lint check-wheel constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-14s%s\n", $$1, $$2}' Makefile

install: $(INSTALLED) ## Install Ebbing and its development tools in .venv

demo: $(INSTALLED) ## Six months of conversation, with no key and no server
	$(BIN)/ebbing demo

cluster-demo: $(INSTALLED) ## The same on a throwaway Kafka and Weaviate
	$(HARNESS) -- $(BIN)/ebbing demo

servers: $(INSTALLED) ## Run a throwaway Kafka and Weaviate, and print their settings
	$(HARNESS)

up: .env ## Start the whole stack in Docker
	docker compose up --build --wait

down: ## Stop it, and keep its data
	docker compose down

test: $(INSTALLED) ## Run every test; ARGS goes to pytest
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

chaos: $(INSTALLED) ## 20,000 turns through 50 faults, then check the promises; ARGS=--help for options
	PYTHONPATH=tools $(BIN)/python -P -m chaos $(ARGS)

bench: $(INSTALLED) ## Run the benchmarks, beside mem0; ARGS=--help for options
	PYTHONPATH=tools:benchmarks $(BIN)/python -P -m bench $(ARGS)

bench-plot: $(INSTALLED) ## Draw docs/benchmarks.png from the saved results
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	PYTHONPATH=tools:benchmarks $(BIN)/python -P -m bench.plot $(ARGS)

interop: $(INSTALLED) ## Run the Spring, NestJS and FastStream examples on real servers; needs Maven and Node 20+
	cd examples/spring && mvn -B -q compile
	cd examples/nestjs && npm install --no-audit --no-fund --loglevel=error
	$(BIN)/pytest tests/interop tests/streams/kafka/test_events.py $(ARGS)

train: $(INSTALLED) ## Train the local extractor's networks again; ARGS=--hold-out only scores them
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[train]'
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tools $(BIN)/python -P -m training $(ARGS)

schemas: $(INSTALLED) ## Regenerate docs/asyncapi.json and docs/schemas/
	$(BIN)/python tools/asyncapi.py

lint: $(INSTALLED) ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tools/check_imports.py

check-wheel: $(INSTALLED) ## Build the wheel, then install and run it outside the checkout
	$(BIN)/python tools/check_wheel.py

# One version of each package for every platform and Python. A constraint installs nothing, so markers can go.
constraints: | $(BIN)/pip ## Regenerate constraints.txt; ARGS=--upgrade also moves existing pins
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	cp constraints.txt .venv/pins.txt
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --fork-strategy fewest \
		--no-header --no-annotate --quiet --output-file .venv/pins.txt $(ARGS)
	sed 's/ *;.*//' .venv/pins.txt > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Ebbing needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

.env:
	umask 077 && $(PYTHON) -c 'import secrets, sys; [print(f"{name}={secrets.token_hex(24)}") for name in sys.argv[1:]]' \
		EBBING_API_KEY EBBING_WEAVIATE_API_KEY WEAVIATE_CLUSTER_PASSWORD > $@
