# Needs Go, make and npm. Everything else goes into .tools.
TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/bin/golangci-lint

.PHONY: build chromium dist dist-check soak temporal test-tools tools test lint demo bench crash conformance clients fuzz

build:
	CGO_ENABLED=0 go build -o bin/runclerk ./cmd/runclerk

tools: $(TOOLS)/bin/just

$(TOOLS)/bin/just: ops/scripts/get-tools.sh
	ops/scripts/get-tools.sh $(TOOLS)

$(TOOLS)/runners: ops/scripts/get-runners.sh | tools
	ops/scripts/get-runners.sh $(TOOLS)

$(TOOLS)/%/node_modules: e2e/testdata/%/package-lock.json
	mkdir -p $(@D) && cp $(<D)/package*.json $(@D) && cd $(@D) && npm ci --silent --ignore-scripts && touch node_modules

chromium:
	ops/scripts/get-chromium.sh

$(LINT):
	GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

lint: $(LINT)
	go vet ./...
	$(LINT) run

$(TOOLS)/bin/promtool: | tools
	ops/scripts/get-prometheus.sh $(TOOLS)

$(TOOLS)/docker-compose: | tools
	ops/scripts/get-conda.sh $(TOOLS) docker-compose 5.5.1

$(TOOLS)/git-lfs: | tools
	ops/scripts/get-conda.sh $(TOOLS) git-lfs 3.7.1

$(TOOLS)/rust $(TOOLS)/pip: | tools
	ops/scripts/get-toolchain.sh $(TOOLS) $(@F)

test-tools: $(TOOLS)/git-lfs $(TOOLS)/runners $(TOOLS)/rust $(TOOLS)/pip
test-tools: tools chromium $(TOOLS)/typescript/node_modules $(TOOLS)/bin/promtool $(TOOLS)/docker-compose

test: test-tools lint
	go test -race -timeout 14m ./...
	RUNCLERK_TEST_RUNNERS=oldest go test ./workers/runner

demo: build tools
	go run ./e2e/demo

bench: build tools
	go run ./e2e/bench $(ARGS)

crash: tools
	go test ./e2e -v -timeout 30m -run TestKillingTheDaemon -crash.rounds 200 $(ARGS)

FUZZTIME ?= 20s
FUZZ ?= Fuzz

fuzz: tools
	ops/scripts/fuzz.sh $(FUZZTIME) '$(FUZZ)' $(ARGS)

$(TOOLS)/nodejs: | tools
	ops/scripts/get-conda.sh $(TOOLS) nodejs 22.22.3

conformance: tools $(TOOLS)/nodejs $(TOOLS)/conformance/node_modules
	go test ./e2e -v -count 1 -tags conformance -run TestConformance

# Claude Code's package needs its own script to link the program for this system.
clients: tools $(TOOLS)/clients/node_modules
	cd $(TOOLS)/clients && npm rebuild --silent @anthropic-ai/claude-code
	go test ./e2e -v -count 1 -tags clients -run TestClient $(ARGS)

soak: build tools
	go run ./e2e/bench --soak 10m

# The benchmark includes Temporal once this has been run.
temporal: tools
	ops/scripts/get-conda.sh $(TOOLS) temporalio-cli latest

VERSION ?= $(shell git describe --tags --always --dirty)

dist:
	ops/scripts/dist.sh $(VERSION)

dist-check: dist tools
	ops/scripts/dist-check.sh $(VERSION)
