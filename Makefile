GO ?= go
TSC ?= tsc
PREFIX ?= $(HOME)/.local

# Without cgo the binary is static, and starts a millisecond sooner. gRPC's trace
# pages use templates, which would keep every unused method in it.
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -tags grpcnotrace
# The race detector needs a C compiler, which not every machine has.
RACE ?= $(shell test "$$($(GO) env CGO_ENABLED)" = 1 && echo -race)

.PHONY: build install test test-engines lint bench clean

build:
	$(BUILD) -o bin/koloni ./cmd/koloni

install: build
	install -D bin/koloni $(PREFIX)/bin/koloni

test:
	$(GO) test $(RACE) -count=1 -timeout 20m ./...

# As root, with the daemons that docs/engines.md names.
test-engines:
	$(GO) test -count=1 -timeout 60m ./orchestrator/engine/docker ./orchestrator/engine/containerd/...
	$(GO) test -count=1 -timeout 60m -run '^TestEveryEngine$$' ./e2e

lint:
	$(GO) vet ./...
	GOARCH=arm64 $(GO) vet ./orchestrator/engine/native/keeper
	golangci-lint run
	$(TSC) -p api/web

bench: build
	$(BUILD) -o bin/bench ./e2e/bench
	bin/bench $(BENCHFLAGS)

clean:
	rm -rf bin
