# Needs Go, make and npm. Everything else goes into .tools.
TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/bin/golangci-lint

.PHONY: build tools test lint demo bench

build:
	CGO_ENABLED=0 go build -o bin/runclerk ./cmd/runclerk

tools: $(TOOLS)/bin/just

$(TOOLS)/bin/just: ops/scripts/get-tools.sh
	ops/scripts/get-tools.sh $(TOOLS)

$(LINT):
	GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

lint: $(LINT)
	go vet ./...
	$(LINT) run

test: tools lint
	go test -race -timeout 14m ./...

demo: build tools
	go run ./e2e/demo

bench: build tools
	go run ./e2e/bench $(ARGS)
