PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint test-real test-deploy soak bench bench-wait eval

run: .venv/.run  ## the demo, or with UPSTREAM=… SEARCH=… the real thing
ifdef UPSTREAM
	@$(BIN)/sidecar serve --upstream '$(UPSTREAM)' $(foreach name,$(SEARCH),--search '$(name)')
else
	@$(BIN)/sidecar demo
endif

test: .venv/.test
	$(BIN)/pytest -q -n 2 -m 'not slow'

test-slow: .venv/.test  ## the tests that start a sidecar, a process, Chromium or PostgreSQL of their own
	$(BIN)/pytest -q -n 3 -m slow

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: .venv/.test  ## real model servers, search engine and clients; installs them in .parts/
	$(BIN)/pytest -sv --timeout=1800 tests/real

test-deploy: .venv/.test .venv/.deploy  ## deploy/ and grafana/, against real Prometheus and nginx
	$(BIN)/pytest -q tests/deploy

soak: .venv/.test
	$(BIN)/python -m benchmarks.soak

bench: .venv/.test  ## PEERS=1 adds LiteLLM, vllm-router and nginx; BASELINE=PATH adds another checkout
	$(BIN)/python -m benchmarks $(if $(PEERS),--peers) $(if $(BASELINE),--baseline '$(BASELINE)') $(ARGS)
	$(if $(NEWS)$(PAGES),$(MAKE) bench-wait ARGS=)

bench-wait: .venv/.test  ## the wait for the prompt: NEWS=FILE and PAGES='QUESTIONS FOLDER'; PEERS=1 adds Open WebUI
	$(BIN)/python -m benchmarks.page_wait $(if $(NEWS),--news '$(NEWS)') $(if $(PAGES),--pages $(PAGES)) \
		$(if $(PEERS),--peers) $(if $(BASELINE),--baseline '$(BASELINE)') $(ARGS)

eval: .venv/.test  ## DATA=FILE, WCXB=FOLDER or CITED=FILES; UPSTREAM=… MODEL=… asks a real model, and PEERS=1 Open WebUI too
	$(BIN)/python -m evals $(if $(DATA),--data '$(DATA)') $(if $(PAGES),--pages '$(PAGES)') \
		$(if $(CITED),--cited $(CITED)) $(if $(WCXB),--wcxb '$(WCXB)') $(if $(PEERS),--peers) \
		$(if $(UPSTREAM),--upstream '$(UPSTREAM)') $(if $(MODEL),--model '$(MODEL)') $(ARGS)

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.test .venv/.lint .venv/.deploy: .venv/.%: .venv/.run
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@
