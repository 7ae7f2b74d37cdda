# Run "make help" for the targets.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

MODULES  := pkg internal services/catalog services/policy deploy/local test
PACKAGES := $(MODULES:%=./%/...)
TOOLS    := $(CURDIR)/bin/tools

# Where "make run" keeps its data, and the first of the 50 ports it uses.
DATA_DIR  ?= .local
PORT_BASE ?= 7400

SEED      ?= 1
LENGTH    ?= 45s
PGBOUNCER ?= $(or $(shell command -v pgbouncer),/usr/sbin/pgbouncer)

.PHONY: help build run test interop conformance chaos test-pgbouncer test-postgres bench lint generate check-generated check-modules tidy clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the two services and the local stack into bin/
	go build -o bin/ ./services/catalog/cmd/... ./services/policy/cmd/... ./deploy/local/cmd/...

run: build $(if $(shell command -v grpcurl),,$(TOOLS)/grpcurl) ## Start the local stack (DATA_DIR, PORT_BASE, RUN_FLAGS)
	exec bin/toolcrib-local --stop-with-parent --data-dir "$(DATA_DIR)" --port-base $(PORT_BASE) $(RUN_FLAGS)

test: ## Run the tests with -race, on a PostgreSQL of their own
	go test -race -count=1 $(TEST_FLAGS) $(PACKAGES)

interop: ## Run the main job against the reference MCP servers (needs Node)
	npm ci --prefix test/interop --ignore-scripts --no-audit --no-fund
	go test -tags interop -count=1 ./test/interop/...

conformance: ## Run the official MCP conformance suite (needs Node 22)
	npm ci --prefix test/conformance --ignore-scripts --no-audit --no-fund --engine-strict
	rm -rf bin/conformance
	go test -tags conformance -count=1 -v ./test/conformance/...

chaos: ## Check the guarantees under faults, and the limits under a memory cap (SEED, LENGTH)
	go test -tags chaos -count=1 -timeout 0 -v ./test/chaos -seed $(SEED) -length $(LENGTH)

test-pgbouncer: ## Run the black-box tests behind PgBouncer in transaction mode
	TOOLCRIB_TEST_PGBOUNCER=$(PGBOUNCER) go test -count=1 ./test/...

test-postgres: ## Run the black-box tests on the PostgreSQL in POSTGRES_BIN
	TOOLCRIB_POSTGRES_BIN=$(or $(POSTGRES_BIN),$(error set POSTGRES_BIN)) go test -count=1 ./test/...

bench: ## Measure speed and memory at scale, into bin/bench.json (Linux; about 6 minutes)
	go test -run '^$$' -bench AtScale -benchtime 1x -timeout 30m -v ./test/bench

lint: $(TOOLS)/golangci-lint $(TOOLS)/buf ## Run golangci-lint, go vet, buf lint and buf format
	$(TOOLS)/golangci-lint run $(PACKAGES)
	go vet -tags interop,conformance,chaos $(PACKAGES)
	$(TOOLS)/buf lint
	$(TOOLS)/buf format --diff --exit-code

generate: $(TOOLS)/buf $(TOOLS)/sqlc $(TOOLS)/protoc-gen-go ## Regenerate code from proto/ and the SQL queries
	$(TOOLS)/printvalidate > third_party/buf/validate/validate.proto
	$(TOOLS)/buf format --write
	$(TOOLS)/buf generate
	$(TOOLS)/buf build proto --exclude-imports --as-file-descriptor-set -o internal/serve/api.binpb
	rm -f services/*/internal/store/*.sql.go
	$(TOOLS)/sqlc generate
	go test ./services/policy/internal/config -run TestSchema -update

check-generated: ## Fail if generating would change anything
	@sum() { git ls-files -zco --exclude-standard | sort -zu | xargs -0 cksum 2>&1 || true; }; \
	before=$$(sum); $(MAKE) --no-print-directory generate; \
	diff <(echo "$$before") <(sum) || { echo 'generated files were out of date: commit what "make generate" wrote'; exit 1; }

check-modules: ## Build each module alone, and fail if its go.mod is untidy
	for m in $(MODULES); do GOWORK=off go -C $$m build ./...; GOWORK=off go -C $$m mod tidy -diff; done

tidy: ## Run go mod tidy in each module
	for m in $(MODULES); do GOWORK=off go -C $$m mod tidy; done

clean: ## Delete what was built; the local stack's data stays
	rm -rf bin test/*/node_modules

# Each tool is pinned by a module of its own, so that none can move another's
# dependencies and "make run" downloads only what it needs.
$(TOOLS)/%: tools/%/go.mod
	GOWORK=off CGO_ENABLED=0 go build -C $(<D) -o $(TOOLS)/ tool
	@touch $@

$(TOOLS)/protoc-gen-go: tools/protoc-gen-go/printvalidate/main.go
